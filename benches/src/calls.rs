//! Measures single library calls, with and without their guards.

use std::process::Command;

use anyhow::{Context, Result};
use weavec_tests::process::Run;

use crate::driver::{Driver, LIMIT};
use crate::variant::Setup;

pub fn measure(setup: &Setup) -> Result<String> {
    let calls = Driver::build(setup, "calls.c")?;
    let [before, after] =
        [&calls.native, &calls.guarded].map(|path| Command::new(path).succeed_within(LIMIT));
    let (before, after) = (before?.stdout_text(), after?.stdout_text());

    let mut table = String::from("| Call | Native, ns | Guarded, ns |\n|---|--:|--:|\n");
    for (before, after) in before.lines().zip(after.lines()) {
        let times = before.split_once('\t').zip(after.split_once('\t'));
        let ((call, native), (_, guarded)) = times.context("a line has no time")?;
        table += &format!("| {call} | {native} | {guarded} |\n");
    }
    Ok(table)
}
