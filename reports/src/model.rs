//! What a report holds. Its fields are the JSON format, which users keep: add, but never change.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};
use weavec_loader::pattern::file_name;

use crate::Printable;

/// It grows only when a field changes its meaning. Readers ignore fields that they do not know.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    /// Such as `heap-use-after-free`.
    pub kind: String,
    /// How many reports this one stands for.
    pub count: u64,
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<u32>,
    /// The first bad byte, or the pointer that was released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<Leak>,
    /// The lines above the stack, from the kind onward.
    pub heading: Vec<String>,
    /// Innermost first. For a leak, where its blocks were allocated.
    pub stack: Vec<Frame>,
    /// The index in `stack` of the frame to blame.
    pub site: usize,
    /// The lines that say where the address lies.
    pub position: Vec<String>,
    /// What was done to the block, the latest first.
    pub history: Vec<Event>,
    /// A line of a suppression file that would hide this report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suppression: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub write: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leak {
    /// `false` if another leaked block points to these.
    pub direct: bool,
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// `allocated`, `freed` or `previously allocated`.
    pub action: String,
    pub thread: u32,
    pub stack: Vec<Frame>,
}

/// One function that is active at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Inside the instruction in progress, in the program's own code as it was loaded.
    pub address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// The link-time address in the module's original file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<Address>,
    /// The module's build id or UUID, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Whether the function was inlined into the next frame's, which has the same address.
    #[serde(default, skip_serializing_if = "core::ops::Not::not")]
    pub inlined: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
}

/// In JSON it is text such as `"0x1f"`, since many readers round large numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Address(pub u64);

impl Report {
    pub fn new(kind: &str, pid: u32) -> Self {
        Self {
            version: VERSION,
            kind: kind.into(),
            count: 1,
            pid,
            ..Self::default()
        }
    }

    /// The frame to blame, unless the stack is empty.
    pub fn site(&self) -> Option<&Frame> {
        self.stack.get(self.site)
    }

    /// The error's own stack, then those of the block's history.
    pub fn stacks(&self) -> impl Iterator<Item = &[Frame]> {
        let past = self.history.iter().map(|event| &event.stack[..]);
        [&self.stack[..]].into_iter().chain(past)
    }

    /// The kind and the site on one line: `double-free /src/a.c:6:18 in main`.
    pub fn summary(&self) -> impl Display {
        fmt::from_fn(|out| {
            write!(out, "{}", Printable(&self.kind))?;
            (self.site()).map_or(Ok(()), |site| write!(out, " {}", site.place()))
        })
    }
}

impl Frame {
    /// `/src/a.c:6:18 in main`, with the module and offset where there is no source.
    pub fn place(&self) -> impl Display {
        fmt::from_fn(|out| {
            match &self.source {
                Some(source) => write!(out, "{source}")?,
                None => write!(out, "{}", self.in_module())?,
            }
            write!(out, "{}", self.in_function())
        })
    }

    /// ` in main`, or nothing.
    pub fn in_function(&self) -> impl Display {
        fmt::from_fn(|out| {
            (self.function.iter()).try_for_each(|name| write!(out, " in {}", Printable(name)))
        })
    }

    /// `(/bin/prog+0x1174)`.
    pub fn in_module(&self) -> impl Display {
        fmt::from_fn(|out| match (&self.module, self.offset) {
            (Some(path), Some(offset)) => write!(out, "({}+{offset})", Printable(path)),
            _ => write!(out, "(<unknown module>)"),
        })
    }

    pub fn module_name(&self) -> Option<&str> {
        self.module.as_deref().map(file_name)
    }
}

impl Display for Source {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}", Printable(&self.file))?;
        let mut numbers = [self.line, self.column].into_iter().map_while(|it| it);
        numbers.try_for_each(|number| write!(out, ":{number}"))
    }
}

impl Display for Leak {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { bytes, blocks, .. } = self;
        let how = if self.direct { "Direct" } else { "Indirect" };
        write!(
            out,
            "{how} leak of {bytes} byte(s) in {blocks} object(s) allocated from:"
        )
    }
}

impl Display for Address {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        alloc::format!("{address}")
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(text.trim_start_matches("0x"), 16)
            .map(Self)
            .map_err(|_| alloc::format!("`{text}` is no hexadecimal address"))
    }
}
