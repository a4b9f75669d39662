//! Runs each sample by the command that a newcomer types.

#![cfg(target_os = "linux")]

use std::process::Command;

use anyhow::Result;
use weavec_tests::process::Run;
use weavec_tests::tool::Tool;
use weavec_tests::{packages, workspace};

/// Checks that the sample stops with a report of `kind`, whose stacks pass through `functions`.
fn check_report(sample: &str, kind: &str, functions: &[&str]) -> Result<()> {
    packages::install(&["make", "gcc", "g++"])?;
    // A first build may outlast the time that `make` is given.
    Tool::build()?;
    let outcome = Command::new("make")
        .args(["-C", "samples", sample])
        .current_dir(workspace::root())
        .succeed()?;
    let stderr = outcome.stderr_text();
    let Some((_, report)) = stderr.split_once(&format!("ERROR: WeaveC: {kind} on address")) else {
        panic!("no {kind} was reported\n{outcome}");
    };
    let frames = report.split("SUMMARY:").next().unwrap_or(report);
    let stacks: Vec<_> = frames.split("#0 ").skip(1).collect();
    assert_eq!(stacks.len(), functions.len(), "{outcome}");
    for (stack, function) in stacks.iter().zip(functions) {
        assert!(
            stack.contains(&format!(" in {function}")) && stack.contains(&format!("{sample}.c")),
            "a stack lacks {function} or its source file\n{outcome}"
        );
    }
    Ok(())
}

#[test]
fn string_view() -> Result<()> {
    let functions = ["count_words", "greeting", "greeting"];
    check_report("string_view", "heap-use-after-free", &functions)
}

#[test]
fn heap_overflow() -> Result<()> {
    check_report("heap_overflow", "heap-buffer-overflow", &["shout", "shout"])
}

#[test]
fn double_free() -> Result<()> {
    check_report("double_free", "double-free", &["main", "apply", "main"])
}

#[test]
fn late_use_after_free() -> Result<()> {
    // `close_account` ends in a tail call, so it has no frame at the release.
    let functions = ["main", "main", "open_account"];
    check_report("late_use_after_free", "heap-use-after-free", &functions)
}

#[test]
fn compiler_asan_misses_the_late_use_after_free() -> Result<()> {
    packages::install(&["gcc"])?;
    let program = workspace::scratch_dir("samples")?.join("late_use_after_free.asan");
    Command::new("gcc")
        .args(["-O2", "-fsanitize=address", "-o"])
        .arg(&program)
        .arg(workspace::root().join("samples/late_use_after_free.c"))
        .succeed()?;
    let outcome = Command::new(program).succeed()?;
    assert_eq!(outcome.stdout_text(), "balance: 999\n", "{outcome}");
    Ok(())
}
