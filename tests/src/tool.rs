//! Builds and runs `weavec-rewrite`.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::{Outcome, Run};
use crate::workspace;

pub const COMMANDS: [&str; 4] = [
    "weavec-rewrite",
    "weavec-run",
    "weavec-compare",
    "weavec-symbolize",
];

const BUILD_LIMIT: Duration = Duration::from_secs(30 * 60);

/// The release build of `weavec-rewrite`.
#[derive(Clone, Debug)]
pub struct Tool {
    path: PathBuf,
}

impl Tool {
    /// Brings `target/release/weavec-rewrite` up to date, unless `WEAVEC_REWRITE` names another
    /// build to use.
    pub fn build() -> Result<Self> {
        Self::build_with(&[])
    }

    /// The same, with these other commands beside it.
    pub fn build_with(commands: &[&str]) -> Result<Self> {
        if let Some(path) = env::var_os("WEAVEC_REWRITE") {
            let path = path::absolute(path)?;
            return Ok(Self { path });
        }
        Command::new(env!("CARGO"))
            .args(["build", "--release", "--workspace", "--bin=weavec-rewrite"])
            .args(commands.iter().map(|name| format!("--bin={name}")))
            .current_dir(workspace::root())
            .succeed_within(BUILD_LIMIT)?;
        let path = workspace::target_dir().join("release/weavec-rewrite");
        Ok(Self { path })
    }

    /// Where the commands are.
    pub fn folder(&self) -> &Path {
        self.path.parent().expect("the path is absolute")
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `weavec-rewrite INPUT -o OUTPUT`, not yet run.
    pub fn command(&self, input: &Path, output: &Path) -> Command {
        let mut command = Command::new(&self.path);
        command.arg(input).arg("-o").arg(output);
        command
    }

    /// Guards `input`, which must succeed.
    pub fn guard(&self, input: &Path, output: &Path, options: &[String]) -> Result<Summary> {
        Summary::parse(self.command(input, output).args(options).succeed()?)
    }
}

/// What the tool says when it has guarded a file.
#[derive(Clone, Debug)]
pub struct Summary {
    pub percent_guarded: f64,
    pub accesses_checked: u64,
    pub outcome: Outcome,
}

impl Summary {
    /// How many frames have redzones, and how many have address-taken locals.
    pub fn frames(&self) -> Option<(u64, u64)> {
        let text = self.outcome.stderr_text();
        let line = text
            .lines()
            .find_map(|line| line.trim().strip_prefix("frames "))?;
        let mut numbers = line.split_whitespace().filter_map(|word| word.parse().ok());
        numbers.next().zip(numbers.next())
    }

    /// The share of code that is guarded in each image of a universal file.
    pub fn percentages(&self) -> Vec<f64> {
        let text = self.outcome.stderr_text();
        let lines = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("code "));
        (lines.filter_map(|line| line.split_once('%')?.0.trim().parse().ok())).collect()
    }

    pub fn parse(outcome: Outcome) -> Result<Self> {
        let text = outcome.stderr_text();
        let figure = |label| {
            text.lines()
                .find_map(|line| {
                    let mut words = line.split_whitespace();
                    (words.next()? == label).then(|| words.next())?
                })
                .with_context(|| format!("the summary has no `{label}` line\n{outcome}"))
        };
        Ok(Self {
            percent_guarded: figure("code")?.trim_end_matches('%').parse()?,
            accesses_checked: figure("accesses")?.replace(',', "").parse()?,
            outcome,
        })
    }
}
