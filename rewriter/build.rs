//! Builds the runtime as a shared library, for the rewriter to carry inside itself.
//!
//! It is a build of its own because it needs another profile and no `std`, which Cargo cannot
//! give to one dependency.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() {
    for input in ["runtime", "loader", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let build_dir = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let status = Command::new(env::var_os("CARGO").expect("Cargo sets CARGO"))
        .args(["rustc", "--package=weavec-runtime", "--features=shared"])
        .args([
            "--crate-type=cdylib",
            "--profile=runtime",
            "--target",
            TARGET,
        ])
        .arg("--target-dir")
        .arg(&build_dir)
        // Flags and lints meant for the tool must not reach code that runs in other programs.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the runtime did not build");

    let library = build_dir.join(TARGET).join("runtime/libweavec_runtime.so");
    let mut digest = DefaultHasher::new();
    digest.write(&fs::read(&library).expect("the runtime was just built"));
    println!("cargo::rustc-env=RUNTIME_PATH={}", library.display());
    println!(
        "cargo::rustc-env=RUNTIME_DIGEST={:08x}",
        digest.finish() as u32
    );
}
