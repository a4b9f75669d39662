//! Runs a command under a time limit, and keeps what it printed and what it cost.

use std::ffi::OsString;
use std::fmt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use weavec_compare::process::Running;

/// Long enough that only a hang reaches it, even on a busy machine.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(120);

/// How many lines of each stream a failure shows.
const LINES_SHOWN: usize = 60;

/// A command that has ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The command line, as a shell would take it.
    pub command: String,
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub wall_time: Duration,
    /// User and system time, with that of the children that it waited for.
    pub cpu_time: Duration,
    /// The peak resident size.
    pub peak_bytes: u64,
}

impl Outcome {
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    /// Fails unless this run ended as `native` did, having printed the same.
    pub fn ensure_same_as(&self, native: &Self) -> Result<()> {
        ensure!(
            (self.status, &self.stdout, &self.stderr)
                == (native.status, &native.stdout, &native.stderr),
            "the guarded run differs from the native one\n{self}{native}"
        );
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "$ {}\n{}", self.command, self.status)?;
        for (name, text) in [("out", self.stdout_text()), ("err", self.stderr_text())] {
            for line in text.lines().take(LINES_SHOWN) {
                writeln!(f, "  {name}| {:.200}", line.replace(char::is_control, " "))?;
            }
        }
        Ok(())
    }
}

/// Ways to run a [`Command`] to its end. Standard input is the caller's to set.
pub trait Run {
    /// Fails only if the command cannot start, or outlasts `limit`; then its process group is killed.
    fn run_within(&mut self, limit: Duration) -> Result<Outcome>;

    /// Also fails if the command does.
    fn succeed_within(&mut self, limit: Duration) -> Result<Outcome> {
        let outcome = self.run_within(limit)?;
        ensure!(outcome.status.success(), "a command failed\n{outcome}");
        Ok(outcome)
    }

    fn run(&mut self) -> Result<Outcome> {
        self.run_within(DEFAULT_LIMIT)
    }

    fn succeed(&mut self) -> Result<Outcome> {
        self.succeed_within(DEFAULT_LIMIT)
    }
}

impl Run for Command {
    fn run_within(&mut self, limit: Duration) -> Result<Outcome> {
        let command = format!("{self:?}");
        let running = Running::start(self).with_context(|| format!("cannot start {command}"))?;
        let ended = running.finish(limit)?;
        let outcome = Outcome {
            command,
            status: ended.status,
            stdout: ended.stdout.part(0, u64::MAX)?,
            stderr: ended.stderr.part(0, u64::MAX)?,
            wall_time: ended.wall_time,
            cpu_time: ended.cpu_time,
            peak_bytes: ended.peak_bytes,
        };
        ensure!(!ended.was_late, "still running after {limit:?}\n{outcome}");
        Ok(outcome)
    }
}

/// A command's program and arguments, for another command to run.
pub fn words(command: &Command) -> Vec<OsString> {
    let program = [command.get_program()].into_iter();
    program.chain(command.get_args()).map(Into::into).collect()
}

/// Keeps this process's children from writing core files when they abort.
pub fn forbid_core_dumps() {
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is to a local of the right type.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &none) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_a_command_that_outlasts_its_limit() {
        let limit = Duration::from_millis(50);
        let error = Command::new("sleep").arg("600").run_within(limit);
        assert!(error.unwrap_err().to_string().contains("still running"));
    }
}
