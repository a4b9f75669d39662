//! Builds the runtime as shared libraries, for the rewriter to carry inside itself.
//!
//! Each is a build of its own because it needs another profile and no `std`, which Cargo cannot
//! give to one dependency. The tool's own system and architecture always get one, and the others
//! if their tools are installed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The variable that gives each runtime's path, and its target.
const RUNTIMES: [(&str, &str); 4] = [
    ("X86_64_RUNTIME", "x86_64-unknown-linux-gnu"),
    ("AARCH64_RUNTIME", "aarch64-unknown-linux-gnu"),
    ("X86_64_DARWIN_RUNTIME", "x86_64-apple-darwin"),
    ("AARCH64_DARWIN_RUNTIME", "aarch64-apple-darwin"),
];

fn main() {
    for input in ["runtime", "loader", "reports", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let build_dir = PathBuf::from(variable("OUT_DIR"));
    for (name, target) in RUNTIMES {
        let library = build(target, &build_dir).unwrap_or_else(|| {
            let empty = build_dir.join("no-runtime");
            fs::write(&empty, []).expect("the build folder is writable");
            empty
        });
        println!("cargo::rustc-env={name}={}", library.display());
    }
}

fn is_darwin(target: &str) -> bool {
    target.ends_with("-apple-darwin")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

/// `None` if the tools for it are missing.
fn build(target: &str, build_dir: &Path) -> Option<PathBuf> {
    let (mut cargo, host) = (Command::new(variable("CARGO")), variable("HOST"));
    (target == host || has_library(target)).then_some(())?;
    let setting = format!("CARGO_TARGET_{}_LINKER", target.replace('-', "_")).to_uppercase();
    println!("cargo::rerun-if-env-changed={setting}");
    // A Mac's own tools link for either architecture.
    if is_darwin(target) && !is_darwin(&host) {
        cargo.env("SDKROOT", darwin_sdk(target)?);
        cargo.env(&setting, env::var_os(&setting).unwrap_or("rust-lld".into()));
    } else if !is_darwin(target)
        && ![host, variable("TARGET")].contains(&target.into())
        && env::var_os(&setting).is_none()
    {
        cargo.env(setting, cross_linker(target)?);
    }
    let status = cargo
        .args(["runtime", "--target", target])
        .arg("--target-dir")
        .arg(build_dir)
        // Flags and lints meant for the tool must not reach code that runs in other programs.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the runtime for {target} did not build");
    let library = build_dir.join(target).join("runtime/libweavec_runtime");
    Some(library.with_extension(if is_darwin(target) { "dylib" } else { "so" }))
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

fn cross_linker(target: &str) -> Option<String> {
    let linker = format!("{}-gcc", target.replace("-unknown", ""));
    let is_installed = Command::new(&linker).arg("--version").output().is_ok();
    is_installed
        .then(|| linker.clone())
        .or_else(|| leave_out(target, &linker))
}

/// Apple's SDK, or else the folder in which Zig's Python package has libSystem's stub.
fn darwin_sdk(target: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed=SDKROOT");
    let from_zig = || {
        let script = "import ziglang; print(ziglang.__path__[0])";
        let output = Command::new("python3").args(["-c", script]).output().ok()?;
        let package = String::from_utf8(output.stdout).ok()?;
        (output.status.success()).then(|| Path::new(package.trim()).join("lib/libc/darwin"))
    };
    (env::var_os("SDKROOT").map(PathBuf::from))
        .or_else(from_zig)
        .or_else(|| leave_out(target, "ziglang"))
}

fn leave_out<T>(target: &str, tool: &str) -> Option<T> {
    println!("cargo::warning=without {tool}, the runtime for {target} is left out");
    // Cargo takes a missing file for a changed one, so the next build looks again.
    println!("cargo::rerun-if-changed={tool}");
    None
}
