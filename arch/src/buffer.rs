//! Collects one function's code, and sizes its branches.
//!
//! The problem: a branch's length depends on how far it goes, and that on the branches between.
//! The method: branches and alignments take no bytes at first, and every position is a byte
//! count plus a count of those *flexible* items. [`Buffer::finish`] grows branches until all
//! reach, and then turns positions into offsets.
//!
//! Invariants: a branch never shrinks, so the loop ends. The result is position-independent
//! given [`FUNCTION_ALIGNMENT`], and every reference out of it is a [`Fixup`].

use weavec_loader::abi::Entry;
use weavec_loader::address_map::{Run, RunKind};

use crate::{Address, Shape, aarch64};

/// Where every function's copy starts; the most that code within it can be aligned to.
pub const FUNCTION_ALIGNMENT: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{to:?} is out of reach from {from:?}")]
pub struct OutOfRange {
    pub from: Address,
    pub to: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// Something whose address may be known only once the whole image is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Label(Label),
    /// This very address.
    Original(Address),
    /// The copy of the instruction at this address, or the original if it has none.
    Copy(Address),
    /// One of this function's [`Assembled::stubs`].
    Stub(u32),
    /// One of this function's jump tables.
    Table(u32),
    /// A word that holds this address once the image is loaded.
    PointerTo(Address),
    /// A word that holds the address of this runtime function.
    Import(Entry),
    Translator {
        keeps_flags: bool,
    },
    TranslationTable,
    Descriptor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixupKind {
    /// A signed 32-bit `target + addend - field`.
    Relative32,
    /// A signed 32-bit `target + addend`.
    Absolute32,
    /// The rest are fields of an arm64 instruction. This is a relative branch's.
    Branch,
    /// The distance to the target.
    Near,
    /// The distance to the target's 4 KiB page.
    Page,
    /// The target's offset in that page, in bytes and in words.
    InPage,
    WordInPage,
}

#[derive(Clone, Copy, Debug)]
pub struct Fixup {
    pub offset: u32,
    pub kind: FixupKind,
    pub target: Target,
    pub addend: i64,
}

impl FixupKind {
    /// Fills in the field that starts `code` and lies at `from`.
    pub fn apply(self, code: &mut [u8], from: Address, to: Address) -> Result<(), OutOfRange> {
        let value = match self {
            Self::Relative32 => i32::try_from(to - from).ok(),
            Self::Absolute32 => i32::try_from(to.0 as i64).ok(),
            _ => (code.first_chunk())
                .and_then(|word| aarch64::retarget(self, u32::from_le_bytes(*word), from, to))
                .map(u32::cast_signed),
        };
        let value = value.ok_or(OutOfRange { from, to })?;
        code[..4].copy_from_slice(&value.to_le_bytes());
        Ok(())
    }
}

/// From `offset` on, the frame is as it was at `original`, but with the stack pointer lower.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameMark {
    pub offset: u32,
    pub original: Address,
    /// By the frame's redzones.
    pub grown: i32,
    /// By what a check has put aside.
    pub spilled: i32,
    /// How much of that lies above the link register's value, if that has been put aside too.
    pub link_depth: Option<i32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Stub {
    pub shape: Shape,
    pub resume: Label,
}

/// A function's finished code.
#[derive(Debug, Default)]
pub struct Assembled {
    pub code: Vec<u8>,
    pub fixups: Vec<Fixup>,
    pub stubs: Vec<Stub>,
    /// Cover `code` without gaps.
    pub runs: Vec<Run>,
    pub frame_marks: Vec<FrameMark>,
    labels: Vec<u32>,
}

impl Assembled {
    pub fn offset_of(&self, label: Label) -> u32 {
        self.labels[label.0 as usize]
    }
}

/// An architecture's branches and padding. `kind` is its own number for a form of branch.
pub(crate) trait Branches {
    /// The least size of a branch whose target is `distance` from its start.
    fn size(kind: u32, distance: i64) -> u32;
    fn write(code: &mut Vec<u8>, kind: u32, size: u32, distance: i64);
    fn pad(code: &mut Vec<u8>, length: u32);
}

#[derive(Clone, Copy, Default)]
struct Position {
    bytes: u32,
    flexible: u32,
}

enum Flexible {
    Branch { kind: u32, target: Label },
    Align { most_padding: u32 },
}

/// Until `finish`, each `offset` in here is unset, and its position lies beside it.
#[derive(Default)]
pub struct Buffer {
    pub(crate) bytes: Vec<u8>,
    flexible: Vec<(u32, Flexible)>,
    labels: Vec<Position>,
    fixups: Vec<(Position, Fixup)>,
    stubs: Vec<Stub>,
    runs: Vec<(Position, Address, RunKind)>,
    frame_marks: Vec<(Position, FrameMark)>,
}

impl Buffer {
    pub fn new_label(&mut self) -> Label {
        self.labels.push(Position::default());
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.position();
    }

    /// Pads to [`FUNCTION_ALIGNMENT`], unless that takes more than `most_padding` bytes.
    pub fn align(&mut self, most_padding: u32) {
        self.flexible
            .push((self.bytes.len() as u32, Flexible::Align { most_padding }));
    }

    /// What follows stands for the code at `original`, in reports.
    pub fn start_run(&mut self, original: Address, kind: RunKind) {
        self.runs.push((self.position(), original, kind));
    }

    /// What follows runs in the frame that the program has on reaching `original`.
    pub fn mark_frame(&mut self, original: Address, grown: i32) {
        self.set_frame(FrameMark {
            original,
            grown,
            ..FrameMark::default()
        });
    }

    pub fn frame(&self) -> FrameMark {
        self.frame_marks
            .last()
            .map(|(_, mark)| *mark)
            .unwrap_or_default()
    }

    /// The instruction just emitted moved the stack pointer down by `bytes`, for a while.
    pub(crate) fn spilled(&mut self, bytes: i32) {
        let frame = self.frame();
        self.set_frame(FrameMark {
            spilled: frame.spilled + bytes,
            ..frame
        });
    }

    /// The instruction just emitted made the frame `bytes` larger.
    pub(crate) fn grew(&mut self, bytes: i32) {
        let frame = self.frame();
        self.set_frame(FrameMark {
            grown: frame.grown + bytes,
            ..frame
        });
    }

    pub(crate) fn set_frame(&mut self, mark: FrameMark) {
        self.frame_marks.push((self.position(), mark));
    }

    pub(crate) fn branch(&mut self, kind: u32, target: Label) {
        self.flexible
            .push((self.bytes.len() as u32, Flexible::Branch { kind, target }));
    }

    /// Records a field that starts `back` bytes before the current position.
    pub(crate) fn fixup(&mut self, back: u32, kind: FixupKind, target: Target, addend: i64) {
        let mut position = self.position();
        position.bytes -= back;
        self.fixups.push((
            position,
            Fixup {
                offset: 0,
                kind,
                target,
                addend,
            },
        ));
    }

    pub(crate) fn add_stub(&mut self, stub: Stub) -> Target {
        self.stubs.push(stub);
        Target::Stub(self.stubs.len() as u32 - 1)
    }

    fn position(&self) -> Position {
        Position {
            bytes: self.bytes.len() as u32,
            flexible: self.flexible.len() as u32,
        }
    }

    /// For each flexible item and for the end, the bytes that the items before it take.
    fn relax<B: Branches>(&self) -> Vec<u32> {
        let mut sizes = vec![0; self.flexible.len()];
        let mut before = vec![0; self.flexible.len() + 1];
        loop {
            for (index, (bytes, item)) in self.flexible.iter().enumerate() {
                if let Flexible::Align { most_padding } = *item {
                    let padding = (bytes + before[index]).wrapping_neg() % FUNCTION_ALIGNMENT;
                    sizes[index] = if padding <= most_padding { padding } else { 0 };
                }
                before[index + 1] = before[index] + sizes[index];
            }
            let mut grew = false;
            for (index, (bytes, item)) in self.flexible.iter().enumerate() {
                if let Flexible::Branch { kind, target } = *item {
                    let target = self.labels[target.0 as usize];
                    let to = target.bytes + before[target.flexible as usize];
                    let size = B::size(kind, i64::from(to) - i64::from(bytes + before[index]));
                    grew |= size > sizes[index];
                    sizes[index] = sizes[index].max(size);
                }
            }
            if !grew {
                return before;
            }
        }
    }

    pub(crate) fn finish<B: Branches>(self) -> Assembled {
        let before = self.relax::<B>();
        let offset = |position: Position| position.bytes + before[position.flexible as usize];
        let labels: Vec<u32> = self.labels.iter().copied().map(offset).collect();

        let mut code = Vec::with_capacity(offset(self.position()) as usize);
        let mut copied = 0;
        for (index, (bytes, item)) in self.flexible.iter().enumerate() {
            code.extend_from_slice(&self.bytes[copied..*bytes as usize]);
            copied = *bytes as usize;
            let size = before[index + 1] - before[index];
            match *item {
                Flexible::Align { .. } => B::pad(&mut code, size),
                Flexible::Branch { kind, target } => {
                    let distance = i64::from(labels[target.0 as usize]) - code.len() as i64;
                    B::write(&mut code, kind, size, distance);
                }
            }
        }
        code.extend_from_slice(&self.bytes[copied..]);

        let starts = self
            .runs
            .iter()
            .map(|&(at, original, kind)| (offset(at), original, kind));
        let fixups = self.fixups.iter();
        let marks = self.frame_marks.iter();
        Assembled {
            runs: join_runs(starts, code.len() as u32),
            fixups: fixups
                .map(|&(at, fixup)| Fixup {
                    offset: offset(at),
                    ..fixup
                })
                .collect(),
            frame_marks: marks
                .map(|&(at, mark)| FrameMark {
                    offset: offset(at),
                    ..mark
                })
                .collect(),
            stubs: self.stubs,
            code,
            labels,
        }
    }
}

/// Drops empty runs, and joins each copied run to one that it continues.
fn join_runs(starts: impl Iterator<Item = (u32, Address, RunKind)>, end: u32) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut starts = starts.peekable();
    while let Some((offset, Address(original), kind)) = starts.next() {
        let length = starts.peek().map_or(end, |next| next.0) - offset;
        match runs.last_mut() {
            _ if length == 0 => {}
            Some(last)
                if !kind.is_probe()
                    && last.kind == kind
                    && last.original_at(offset) == original =>
            {
                last.length += length;
            }
            _ => runs.push(Run {
                offset,
                length,
                original,
                kind,
            }),
        }
    }
    runs.shrink_to_fit();
    runs
}
