//! The runtimes for Linux.

use std::path::Path;

use object::read::elf::Sym;
use weavec_arch::Address;
use weavec_loader::descriptor::VERSION;

use super::{File, LE};
use crate::error::Result;
use crate::program::InstructionSet;
use crate::runtime::{Platform, Runtime, version_symbol};

const X86_64: Platform = Platform {
    name: "x86-64",
    extension: "so",
    build_command: "sudo apt-get install gcc-x86-64-linux-gnu libc6-dev-amd64-cross && \
                    rustup target add x86_64-unknown-linux-gnu && cargo build --release",
    carried: include_bytes!(env!("X86_64_RUNTIME")),
};

const AARCH64: Platform = Platform {
    name: "arm64",
    extension: "so",
    build_command: "sudo apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross && \
                    rustup target add aarch64-unknown-linux-gnu && cargo build --release",
    carried: include_bytes!(env!("AARCH64_RUNTIME")),
};

pub fn choose(wanted: InstructionSet, given: Option<&Path>) -> Result<Runtime> {
    let platform = match wanted {
        InstructionSet::X86_64 => X86_64,
        InstructionSet::Aarch64 => AARCH64,
    };
    platform.runtime(given, |bytes| {
        let file = File::parse(bytes).ok()?;
        let symbol = file.dynamic_symbol(version_symbol().as_bytes());
        let address = symbol.filter(|it| !it.is_undefined(LE))?.st_value(LE);
        let version = u32::from_le_bytes(file.segments.read(Address(address))?);
        (file.machine.instruction_set == wanted && version == VERSION).then_some(bytes)
    })
}
