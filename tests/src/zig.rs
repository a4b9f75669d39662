//! Zig, which carries what building for macOS needs: Apple's headers and libSystem's stub.

use std::path::PathBuf;

use anyhow::Result;

use crate::wheels;

/// Its C++ headers are those of LLVM 19, like the tests' Clang.
const REQUIREMENT: &str = "ziglang==0.14.1";

#[derive(Clone, Debug)]
pub struct Zig {
    /// The command, as in `zig cc -target aarch64-macos`.
    pub program: PathBuf,
    /// Its `lib` folder.
    pub library: PathBuf,
}

impl Zig {
    /// Downloads it if it is missing.
    pub fn prepare() -> Result<Self> {
        let home = wheels::unpack(REQUIREMENT, None)?.join("ziglang");
        Ok(Self {
            program: home.join("zig"),
            library: home.join("lib"),
        })
    }

    /// The folder that holds `libSystem.tbd`.
    pub fn stubs(&self) -> PathBuf {
        self.library.join("libc/darwin")
    }
}
