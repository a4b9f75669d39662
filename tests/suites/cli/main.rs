//! The `weavec-rewrite` command as a user meets it.

#![cfg(target_os = "linux")]

mod checks;
mod damage;
mod debug_files;
mod libraries;
mod output;
mod project;
mod refusals;
mod runtime;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use weavec_tests::process::{self, Outcome, Run};
use weavec_tests::tool::{Summary, Tool};
use weavec_tests::{packages, workspace};

static TOOL: LazyLock<Tool> = LazyLock::new(|| {
    let needed = ["g++", "binutils", "clang-19", "lld-19", "fzf", "shfmt"];
    packages::install(&needed).expect("the packages install");
    process::forbid_core_dumps();
    Tool::build().expect("the tool builds")
});

/// One test's folder, with paths for an input and an output in folders of their own.
struct Sandbox {
    tool: &'static Tool,
    dir: PathBuf,
    input: PathBuf,
    output: PathBuf,
}

impl Sandbox {
    fn new(name: &str) -> Result<Self> {
        let dir = workspace::scratch_dir(&format!("cli/{name}"))?;
        fs::create_dir(dir.join("out"))?;
        Ok(Self {
            tool: &TOOL,
            input: dir.join("input"),
            output: dir.join("out/output"),
            dir,
        })
    }

    /// The input is `program.c`, compiled with `flags`.
    fn with_program(name: &str, flags: &[&str]) -> Result<Self> {
        let sandbox = Self::new(name)?;
        Command::new("gcc")
            .args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"])
            .arg(&sandbox.input)
            .arg(workspace::root().join("tests/suites/cli/program.c"))
            .args(flags)
            .succeed()?;
        Ok(sandbox)
    }

    fn command(&self) -> Command {
        self.tool.command(&self.input, &self.output)
    }

    fn guard(&self) -> Result<Summary> {
        self.tool.guard(&self.input, &self.output, &[])
    }

    /// The sorted names in the output's folder.
    fn files_written(&self) -> Result<Vec<String>> {
        names_in(&self.dir.join("out"))
    }
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.push(entry?.file_name().display().to_string());
    }
    names.sort();
    Ok(names)
}

/// Fails unless `program`, a guarded `program.c`, runs cleanly and stops at its bug.
fn ensure_guarded(program: &Path) -> Result<()> {
    let run = |arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().current_dir("/").run()
    };
    let (correct, faulty) = (run(&[])?, run(&["bug"])?);
    let is_clean = correct.status.success() && correct.stderr.is_empty();
    ensure!(is_clean && correct.stdout == b"0\n", "{correct}");
    ensure!(
        faulty.stderr_text().contains("heap-buffer-overflow"),
        "{faulty}"
    );
    Ok(())
}

/// Fails unless the tool gave up with one line that holds `reason`.
fn ensure_one_message(outcome: &Outcome, reason: &str) -> Result<()> {
    let message = outcome.stderr_text();
    ensure!(
        outcome.status.code() == Some(1) && outcome.stdout.is_empty(),
        "expected exit status 1\n{outcome}"
    );
    ensure!(
        message.lines().count() == 1 && message.contains(reason),
        "expected one line with `{reason}`\n{outcome}"
    );
    Ok(())
}
