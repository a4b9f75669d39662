//! The tools that build and run arm64 programs on x86-64.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::process::Run;
use crate::{packages, rust, workspace};

/// The prefix of the GNU cross tools, and Clang's name for the target.
pub const GNU_TARGET: &str = "aarch64-linux-gnu";
pub const RUST_TARGET: &str = "aarch64-unknown-linux-gnu";
/// Holds the cross compiler's C and C++ libraries.
pub const SYSROOT: &str = "/usr/aarch64-linux-gnu";

const PACKAGES: &[&str] = &["g++-aarch64-linux-gnu", "qemu-user"];
const LIMIT: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug)]
pub struct Arm64 {
    /// A compiler that has Rust's arm64 library.
    pub rustc: PathBuf,
    pub runtime: PathBuf,
}

impl Arm64 {
    /// Installs what is missing, and brings the arm64 runtime up to date.
    pub fn prepare() -> Result<Self> {
        packages::install(PACKAGES)?;
        let mut tools = Self {
            rustc: rust::compiler_for(RUST_TARGET)?,
            runtime: PathBuf::new(),
        };
        let mut build = Command::new(env!("CARGO"));
        tools.runtime = (tools.aim(build.arg("runtime"))).join("runtime/libweavec_runtime.so");
        build
            .args(["--", "--deny=warnings"])
            .current_dir(workspace::root())
            .succeed_within(LIMIT)?;
        Ok(tools)
    }

    /// Makes a Cargo command build for arm64, and gives the folder that will hold its profiles.
    pub fn aim(&self, cargo: &mut Command) -> PathBuf {
        let build_dir = workspace::target_dir().join("arm64");
        cargo
            .args(["--target", RUST_TARGET, "--target-dir"])
            .arg(&build_dir)
            .env("RUSTC", &self.rustc)
            .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc")
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", tool("gcc"));
        build_dir.join(RUST_TARGET)
    }

    /// Gives the runtime to a `weavec-rewrite` that may carry none.
    pub fn runtime_option(&self) -> String {
        format!("--runtime={}", self.runtime.display())
    }
}

/// The name of a GNU cross tool, such as `gcc` or `strip`.
pub fn tool(name: &str) -> String {
    format!("{GNU_TARGET}-{name}")
}

/// The emulator, to which its own options, a program and its arguments are yet to be added.
pub fn emulator() -> Command {
    let mut command = Command::new("qemu-aarch64");
    command.args(["-L", SYSROOT]);
    command
}
