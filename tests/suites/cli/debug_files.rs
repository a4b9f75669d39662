//! Symbols and DWARF that a distribution installs apart from its binaries.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use weavec_tests::packages;
use weavec_tests::process::Run;

use crate::Sandbox;

/// Stripped, and it exports no variable. Its debug link names no file in any folder that is searched.
const MODULE: &str = "/usr/lib/x86_64-linux-gnu/gconv/UTF-7.so";

#[test]
fn they_are_found_by_build_id() -> Result<()> {
    packages::install(&["libc6-dbg"])?;
    let sandbox = Sandbox::new("build-id")?;
    let bounded_globals = || -> Result<u32> {
        let summary = sandbox.guard()?.outcome.stderr_text();
        let mut words = summary.split_whitespace().skip_while(|&it| it != "globals");
        Ok(words.nth(1).context("no line about globals")?.parse()?)
    };
    fs::copy(MODULE, &sandbox.input)?;
    assert!(bounded_globals()? > 0);

    let mut objcopy = Command::new("objcopy");
    objcopy.args(["--remove-section=.note.gnu.build-id", MODULE]);
    objcopy.arg(&sandbox.input).succeed()?;
    assert_eq!(bounded_globals()?, 0);
    Ok(())
}
