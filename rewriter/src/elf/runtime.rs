//! The runtime that goes beside a guarded file: the one that the tool carries, or the user's.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use object::elf;
use object::read::elf::{FileHeader, Sym};
use weavec_arch::Address;
use weavec_loader::descriptor::VERSION;

use super::{File, LE};
use crate::RUNTIME_PREFIX;
use crate::error::{Error, Result, shown};
use crate::files::Input;

const TOOL_VERSION: &str = env!("CARGO_PKG_VERSION");

struct Platform {
    name: &'static str,
    target: &'static str,
    linker_package: &'static str,
    /// Empty if the tool was built without it.
    carried: &'static [u8],
}

const X86_64: Platform = Platform {
    name: "x86-64",
    target: "x86_64-unknown-linux-gnu",
    linker_package: "gcc-x86-64-linux-gnu libc6-dev-amd64-cross",
    carried: include_bytes!(env!("X86_64_RUNTIME")),
};

const AARCH64: Platform = Platform {
    name: "arm64",
    target: "aarch64-unknown-linux-gnu",
    linker_package: "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    carried: include_bytes!(env!("AARCH64_RUNTIME")),
};

pub struct Runtime {
    pub bytes: Cow<'static, [u8]>,
    /// The name under which it is written beside guarded files.
    pub name: String,
}

impl Runtime {
    /// The one for `file`'s architecture. If the user has `given` one, it must be that.
    pub fn for_file(file: &File, given: Option<&Path>) -> Result<Self> {
        let machine = file.header.e_machine(LE);
        let platform = if machine == elf::EM_AARCH64 {
            &AARCH64
        } else {
            &X86_64
        };
        let bytes = match given {
            Some(path) => {
                let bytes = match Input::at(path).and_then(|input| input.read()) {
                    Err(error @ Error::Io { .. }) => return Err(error),
                    other => other.unwrap_or_default(),
                };
                if !is_runtime(&bytes, machine) {
                    return Err(Error::unsupported(format!(
                        "--runtime {} is not the {} runtime of weavec-rewrite {TOOL_VERSION}",
                        shown(path),
                        platform.name,
                    )));
                }
                Cow::Owned(bytes)
            }
            None if platform.carried.is_empty() => return Err(platform.missing()),
            None => Cow::Borrowed(platform.carried),
        };
        let mut digest = DefaultHasher::new();
        digest.write(&bytes);
        let digest = digest.finish() as u32;
        let name = format!("{RUNTIME_PREFIX}{TOOL_VERSION}-{digest:08x}.so");
        Ok(Self { bytes, name })
    }
}

impl Platform {
    fn missing(&self) -> Error {
        Error::unsupported(format!(
            "this build has no runtime for {}. Give one with --runtime FILE, or run this in \
             weavec-rewrite's source folder:\n  \
             sudo apt-get install {} && rustup target add {} && cargo build --release",
            self.name, self.linker_package, self.target,
        ))
    }
}

/// A runtime exports its descriptor format under a name that holds its version.
fn is_runtime(bytes: &[u8], machine: elf::Machine) -> bool {
    let name = format!("__weavec_runtime_{}", TOOL_VERSION.replace('.', "_"));
    let format = |file: &File| {
        let symbol = (file.dynamic_symbol(name.as_bytes())).filter(|it| !it.is_undefined(LE))?;
        let bytes = file.table::<u8>(Address(symbol.st_value(LE)), 4).ok()?;
        Some(u32::from_le_bytes(bytes.try_into().ok()?))
    };
    File::parse(bytes)
        .is_ok_and(|file| file.header.e_machine(LE) == machine && format(&file) == Some(VERSION))
}
