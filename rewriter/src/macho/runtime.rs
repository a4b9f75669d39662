//! The runtimes for macOS.

use std::path::Path;

use weavec_loader::descriptor::VERSION;

use super::{File, universal};
use crate::error::Result;
use crate::program::InstructionSet;
use crate::runtime::{Platform, Runtime, version_symbol};

const X86_64: Platform = Platform {
    name: "x86-64 macOS",
    extension: "dylib",
    build_command: "pip install ziglang && rustup target add x86_64-apple-darwin && \
                    cargo build --release",
    carried: include_bytes!(env!("X86_64_DARWIN_RUNTIME")),
};

const AARCH64: Platform = Platform {
    name: "arm64 macOS",
    extension: "dylib",
    build_command: "pip install ziglang && rustup target add aarch64-apple-darwin && \
                    cargo build --release",
    carried: include_bytes!(env!("AARCH64_DARWIN_RUNTIME")),
};

/// What the user has `given` may be universal.
pub fn choose(wanted: InstructionSet, given: Option<&Path>) -> Result<Runtime> {
    let platform = match wanted {
        InstructionSet::X86_64 => X86_64,
        InstructionSet::Aarch64 => AARCH64,
    };
    let is_wanted = |file: &File| {
        let version = file
            .export(&version_symbol())
            .and_then(|at| file.segments.read(at));
        file.instruction_set == wanted && version == Some(VERSION.to_le_bytes())
    };
    platform.runtime(given, |bytes| {
        Some(universal::images(bytes).find(is_wanted)?.data)
    })
}
