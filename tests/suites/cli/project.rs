//! A folder in which several files are built, guarded and run. Commands are split at spaces.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use weavec_tests::process::Run;
use weavec_tests::workspace;

use crate::{Sandbox, names_in};

pub struct Project(Sandbox);

impl Project {
    pub fn new(name: &str) -> Result<Self> {
        let project = Self(Sandbox::new(name)?);
        fs::create_dir(project.path("in"))?;
        Ok(project)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.dir.join(name)
    }

    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        names_in(&self.path(folder))
    }

    /// `$C` is the folder of this suite.
    pub fn gcc(&self, arguments: &str) -> Result<()> {
        let sources = workspace::root().join("tests/suites/cli");
        let locate =
            |word: &str| (word.strip_prefix("$C/")).map_or(word.into(), |it| sources.join(it));
        Command::new("gcc")
            .args(["-O2", "-Wall", "-Wextra", "-Werror"])
            .args(arguments.split_whitespace().map(locate))
            .current_dir(&self.0.dir)
            .succeed()?;
        Ok(())
    }

    /// Builds `chain.c` as a library.
    pub fn link(&self, library: &str, flags: &str) -> Result<()> {
        fs::create_dir_all(self.path(library).with_file_name(""))?;
        self.gcc(&format!("$C/chain.c -shared -fPIC -o {library} {flags}"))
    }

    pub fn tool(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.0.tool.path());
        command.args(arguments.split_whitespace());
        command.env_clear().current_dir(&self.0.dir);
        command
    }

    /// The summary.
    pub fn guard(&self, arguments: &str) -> Result<String> {
        Ok(self.tool(arguments).succeed()?.stderr_text())
    }

    /// `line` may start with variables.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("env");
        command.arg("-i").args(line.split_whitespace());
        command.current_dir(&self.0.dir);
        command
    }

    /// What a clean run prints.
    pub fn output(&self, line: &str) -> Result<String> {
        let outcome = self.command(line).succeed()?;
        ensure!(outcome.stderr.is_empty(), "{outcome}");
        Ok(outcome.stdout_text())
    }

    pub fn ensure_stopped(&self, line: &str) -> Result<()> {
        let outcome = self.command(line).run()?;
        let is_reported = outcome.stderr_text().contains("heap-buffer-overflow");
        ensure!(is_reported && !outcome.status.success(), "{outcome}");
        Ok(())
    }
}
