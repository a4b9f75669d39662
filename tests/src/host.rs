//! Shows the tests that do not apply to this machine, so that none is skipped silently.

use std::fmt::Display;
use std::fs;

use anyhow::Result;
use libtest_mimic::{Arguments, Completion, Trial};

use crate::workspace;

pub const IS_A_MAC: bool = cfg!(target_os = "macos");

const NEEDS_LINUX: &str = "this suite needs Linux";

/// On a Mac, ends a suite that has a `main` of its own.
pub fn leave_unless_linux() {
    if IS_A_MAC {
        libtest_mimic::run(
            &Arguments::from_args(),
            vec![not_applicable("all", NEEDS_LINUX)],
        )
        .exit();
    }
}

/// On a Mac, a test for each suite that is compiled to nothing there.
pub fn suites_left_out() -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for entry in fs::read_dir(workspace::root().join("tests/suites"))? {
        let path = entry?.path();
        let main = if path.is_dir() {
            path.join("main.rs")
        } else {
            path.clone()
        };
        if IS_A_MAC && fs::read_to_string(main)?.contains(r#"#![cfg(target_os = "linux")]"#) {
            let name = path.file_stem().unwrap_or_default().display();
            trials.push(not_applicable(format!("suite::{name}"), NEEDS_LINUX));
        }
    }
    Ok(trials)
}

pub fn not_applicable(name: impl Display, reason: &'static str) -> Trial {
    let ignored = move || {
        Ok(Completion::ignored_with(format!(
            "not applicable: {reason}"
        )))
    };
    Trial::ignorable_test(name.to_string(), ignored)
}
