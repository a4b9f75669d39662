//! Building the runtime for macOS, on any host.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::process::Run;
use crate::zig::Zig;
use crate::{rust, workspace};

pub const LIMIT: Duration = Duration::from_secs(30 * 60);

/// Installs what is missing, and brings the runtime for `x86_64` or `aarch64` up to date.
pub fn runtime(architecture: &str) -> Result<PathBuf> {
    let mut build = cargo("runtime", architecture)?;
    build
        .args(["--", "--deny=warnings"])
        .succeed_within(LIMIT)?;
    let library = format!("{architecture}-apple-darwin/runtime/libweavec_runtime.dylib");
    Ok(build_dir().join(library))
}

/// A Cargo command that builds for macOS, from the toolchain that has Rust's library for it.
pub fn cargo(subcommand: &str, architecture: &str) -> Result<Command> {
    let target = format!("{architecture}-apple-darwin");
    let rustc = rust::compiler_for(&target)?;
    let mut cargo = Command::new(rustc.with_file_name("cargo"));
    cargo
        .args([subcommand, "--target", &target, "--target-dir"])
        .arg(build_dir())
        .env("RUSTC", &rustc)
        .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc")
        .current_dir(workspace::root());
    // Cargo looks there for Clippy.
    if let Some(tools) = rustc.parent().filter(|_| rustc.is_absolute()) {
        let usual = env::var_os("PATH").unwrap_or_default();
        let path = [tools.into()].into_iter().chain(env::split_paths(&usual));
        cargo.env("PATH", env::join_paths(path)?);
    }
    if !cfg!(target_os = "macos") {
        let linker = format!("CARGO_TARGET_{architecture}_APPLE_DARWIN_LINKER").to_uppercase();
        cargo
            .env(linker, "rust-lld")
            .env("SDKROOT", Zig::prepare()?.stubs());
    }
    Ok(cargo)
}

fn build_dir() -> PathBuf {
    workspace::target_dir().join("darwin")
}
