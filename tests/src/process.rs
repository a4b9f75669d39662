//! Runs a command under a time limit, and keeps what it printed and what it cost.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use anyhow::{Context, Result, ensure};

/// Long enough that only a hang reaches it, even on a busy machine.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(120);

/// How many lines of each stream a failure shows.
const LINES_SHOWN: usize = 60;

/// The bytes in a unit of `ru_maxrss`.
const RESIDENT_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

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
        // Files never fill up, and a surviving grandchild cannot keep them from ending.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let start = Instant::now();
        let child = self.process_group(0).spawn();
        let pid = child
            .with_context(|| format!("cannot start {command}"))?
            .id() as libc::pid_t;

        let (ended, has_ended) = mpsc::channel::<()>();
        let watchdog = thread::spawn(move || {
            let is_late = has_ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
            if is_late {
                // SAFETY: kill takes no pointers, and the group is the one made for this child.
                unsafe { libc::kill(-pid, libc::SIGKILL) };
            }
            is_late
        });
        let (status, usage) = wait(pid)?;
        let wall_time = start.elapsed();
        drop(ended);
        let was_late = watchdog.join().expect("the watchdog does not panic");

        let outcome = Outcome {
            command,
            status,
            stdout: contents(stdout)?,
            stderr: contents(stderr)?,
            wall_time,
            cpu_time: duration(usage.ru_utime) + duration(usage.ru_stime),
            peak_bytes: usage.ru_maxrss as u64 * RESIDENT_UNIT,
        };
        ensure!(!was_late, "still running after {limit:?}\n{outcome}");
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

fn wait(pid: libc::pid_t) -> io::Result<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: rusage holds only integers.
    let mut usage = unsafe { mem::zeroed() };
    // SAFETY: both pointers are to locals of the right types.
    if unsafe { libc::wait4(pid, &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), usage))
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_both_streams_and_the_status() {
        let script = "echo out; echo err >&2; exit 3";
        let outcome = Command::new("sh").args(["-c", script]).run().unwrap();
        assert_eq!(outcome.stdout, b"out\n");
        assert_eq!(outcome.stderr, b"err\n");
        assert_eq!(outcome.status.code(), Some(3));
    }

    #[test]
    fn ends_a_command_that_outlasts_its_limit() {
        let limit = Duration::from_millis(50);
        let error = Command::new("sleep").arg("600").run_within(limit);
        assert!(error.unwrap_err().to_string().contains("still running"));
    }
}
