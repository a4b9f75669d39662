//! Measures single library calls, with and without their guards.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use weavec_tests::process::Run;

use crate::compile::DRIVERS;
use crate::variant::Setup;

const LIMIT: Duration = Duration::from_secs(300);

pub fn measure(setup: &Setup) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let [native, guarded] = ["native", "guarded"].map(|name| folder.path().join(name));
    Command::new("gcc")
        .args(["-O2", "-fno-builtin", "-s", "-o"])
        .arg(&native)
        .arg(Path::new(DRIVERS).join("calls.c"))
        .succeed_within(LIMIT)?;
    setup.guard(&native, &guarded)?;
    let [before, after] = [native, guarded].map(|path| Command::new(path).succeed_within(LIMIT));
    let (before, after) = (before?.stdout_text(), after?.stdout_text());

    let mut table = String::from("| Call | Native, ns | Guarded, ns |\n|---|--:|--:|\n");
    for (before, after) in before.lines().zip(after.lines()) {
        let times = before.split_once('\t').zip(after.split_once('\t'));
        let ((call, native), (_, guarded)) = times.context("a line has no time")?;
        table += &format!("| {call} | {native} | {guarded} |\n");
    }
    Ok(table)
}
