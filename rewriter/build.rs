//! Builds the runtime as a shared library, for the rewriter to carry inside itself.
//!
//! It is a build of its own because it needs another profile and no `std`, which Cargo cannot
//! give to one dependency. The tool's own architecture always gets one, and the other if its
//! tools are installed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    for input in ["runtime", "loader", "reports", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let build_dir = PathBuf::from(variable("OUT_DIR"));
    for architecture in ["x86_64", "aarch64"] {
        let library = build(architecture, &build_dir).unwrap_or_else(|| {
            let empty = build_dir.join("no-runtime");
            fs::write(&empty, []).expect("the build folder is writable");
            empty
        });
        let name = architecture.to_uppercase();
        println!("cargo::rustc-env={name}_RUNTIME={}", library.display());
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

/// `None` if the tools for it are missing.
fn build(architecture: &str, build_dir: &Path) -> Option<PathBuf> {
    let target = format!("{architecture}-unknown-linux-gnu");
    let mut cargo = Command::new(variable("CARGO"));
    if target != variable("TARGET") && target != variable("HOST") {
        has_library(&target).then_some(())?;
        let setting =
            format!("CARGO_TARGET_{architecture}_UNKNOWN_LINUX_GNU_LINKER").to_uppercase();
        println!("cargo::rerun-if-env-changed={setting}");
        if env::var_os(&setting).is_none() {
            cargo.env(setting, cross_linker(architecture)?);
        }
    }
    let status = cargo
        .args(["runtime", "--target", &target])
        .arg("--target-dir")
        .arg(build_dir)
        // Flags and lints meant for the tool must not reach code that runs in other programs.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the runtime for {target} did not build");
    Some(build_dir.join(target).join("runtime/libweavec_runtime.so"))
}

/// Whether Rust's library for `target` is installed.
fn has_library(target: &str) -> bool {
    let rustc = Command::new(variable("RUSTC"))
        .arg("--print=sysroot")
        .output();
    let sysroot = String::from_utf8(rustc.expect("rustc starts").stdout);
    let targets = Path::new(sysroot.expect("a path in UTF-8").trim()).join("lib/rustlib");
    println!("cargo::rerun-if-changed={}", targets.display());
    targets.join(target).is_dir()
}

fn cross_linker(architecture: &str) -> Option<String> {
    let linker = format!("{architecture}-linux-gnu-gcc");
    if Command::new(&linker).arg("--version").output().is_ok() {
        return Some(linker);
    }
    println!("cargo::warning=without {linker}, the runtime for {architecture} is left out");
    // Cargo takes a missing file for a changed one, so the next build looks again.
    println!("cargo::rerun-if-changed={linker}");
    None
}
