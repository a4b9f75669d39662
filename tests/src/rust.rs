//! Rust's compiler for other targets than the host's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::workspace;

const LIMIT: Duration = Duration::from_secs(30 * 60);

/// The usual `rustc` if it has the library. Otherwise one of the oldest version that is supported
/// goes in the build folder, from conda-forge; without `micromamba`, rustup adds the library.
pub fn compiler_for(target: &str) -> Result<PathBuf> {
    let usual = PathBuf::from("rustc");
    let prefix = workspace::target_dir().join("rust-arm64");
    let private = prefix.join("bin/rustc");
    fs::create_dir_all(workspace::target_dir())?;
    let lock = fs::File::create(prefix.with_extension("lock"))?;
    lock.lock()?;
    if let Some(rustc) = [&usual, &private]
        .into_iter()
        .find(|it| has_library(it, target))
    {
        return Ok(rustc.clone());
    }
    eprintln!("installing Rust's library for {target}");
    if Command::new("micromamba")
        .arg("--version")
        .succeed()
        .is_err()
    {
        Command::new("rustup")
            .args(["target", "add", target])
            .succeed_within(LIMIT)
            .with_context(|| format!("the tests for {target} need rustup or micromamba"))?;
        return Ok(usual);
    }
    let version = env!("CARGO_PKG_RUST_VERSION");
    Command::new("micromamba")
        .arg(if private.exists() {
            "install"
        } else {
            "create"
        })
        .args(["--yes", "--channel=conda-forge", "--prefix"])
        .arg(&prefix)
        .args([
            format!("rust={version}"),
            format!("rust-std-{target}={version}"),
        ])
        .succeed_within(LIMIT)?;
    Ok(private)
}

fn has_library(rustc: &Path, target: &str) -> bool {
    let mut ask = Command::new(rustc);
    ask.args(["--print=target-libdir", "--target", target]);
    (ask.succeed()).is_ok_and(|outcome| Path::new(outcome.stdout_text().trim()).is_dir())
}
