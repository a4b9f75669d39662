//! A child process under a time limit, and what it printed and cost.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use crate::capture::Capture;
use crate::interrupt;

/// The unit of `ru_maxrss`.
const RESIDENT_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

/// A child that leads its own process group. Dropping it kills the group.
pub struct Running {
    child: Child,
    start: Instant,
    stdout: Capture,
    stderr: Capture,
}

/// A child that has ended.
pub struct Ended {
    pub status: ExitStatus,
    /// Whether it was killed for outlasting its limit.
    pub was_late: bool,
    pub stdout: Capture,
    pub stderr: Capture,
    pub wall_time: Duration,
    /// User and system time, with that of the children that it waited for.
    pub cpu_time: Duration,
    /// The peak resident size of the largest of those processes.
    pub peak_bytes: u64,
}

impl Running {
    /// Standard input is the caller's to set.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let (stdout, stderr) = (Capture::new()?, Capture::new()?);
        command.stdout(stdout.stream()?).stderr(stderr.stream()?);
        let start = Instant::now();
        let child = Child(command.process_group(0).spawn()?.id() as libc::pid_t);
        Ok(Self {
            child,
            start,
            stdout,
            stderr,
        })
    }

    /// Asks the child to end, as one stops a server.
    pub fn terminate(&self) {
        self.child.signal(libc::SIGTERM);
    }

    /// Waits for the child, and kills its group if that takes longer than `limit`.
    pub fn finish(self, limit: Duration) -> io::Result<Ended> {
        let (ended, has_ended) = mpsc::channel::<()>();
        let child = &self.child;
        let (reaped, wall_time, was_late) = thread::scope(|scope| {
            let watchdog = scope.spawn(move || {
                let is_late = has_ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
                if is_late {
                    child.signal(libc::SIGKILL);
                }
                is_late
            });
            let (reaped, wall_time) = (
                interrupt::while_waiting(child.0, || child.reap()),
                self.start.elapsed(),
            );
            drop(ended);
            let was_late = watchdog.join().expect("the watchdog does not panic");
            (reaped, wall_time, was_late)
        });
        let (status, usage) = reaped?;
        mem::forget(self.child);
        if interrupt::signal().is_some() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(Ended {
            status,
            was_late,
            stdout: self.stdout,
            stderr: self.stderr,
            wall_time,
            cpu_time: duration(usage.ru_utime) + duration(usage.ru_stime),
            peak_bytes: usage.ru_maxrss as u64 * RESIDENT_UNIT,
        })
    }
}

/// A process that has not been waited for.
struct Child(libc::pid_t);

impl Child {
    fn signal(&self, signal: libc::c_int) {
        // SAFETY: kill takes no pointers, and the group is the one made for this child.
        unsafe { libc::kill(-self.0, signal) };
    }

    fn reap(&self) -> io::Result<(ExitStatus, libc::rusage)> {
        let mut status = 0;
        // SAFETY: rusage holds only integers.
        let mut usage = unsafe { mem::zeroed() };
        // SAFETY: both pointers are to locals of the right types.
        if unsafe { libc::wait4(self.0, &mut status, 0, &mut usage) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((ExitStatus::from_raw(status), usage))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        let _ = self.reap();
    }
}

/// Keeps the child from writing a core file, and this process's peak size out of the child's.
///
/// A child's peak starts at that of the address space which it leaves at `exec`. A hook makes
/// `Command` fork, so that this is a copy of what we hold now, and not the most that we ever held.
pub fn isolate(command: &mut Command) {
    #[cfg(target_env = "gnu")]
    // SAFETY: malloc_trim takes no pointers, and gives back only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the hook makes one system call, with a pointer to a value that it owns.
    unsafe {
        command.pre_exec(move || {
            libc::setrlimit(libc::RLIMIT_CORE, &none);
            Ok(())
        })
    };
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> Ended {
        let mut command = Command::new("sh");
        isolate(command.args(["-c", script]));
        Running::start(&mut command).unwrap().finish(limit).unwrap()
    }

    #[test]
    fn keeps_both_streams_and_the_status() {
        let ended = shell("echo out; echo err >&2; exit 3", Duration::MAX);
        assert_eq!(ended.stdout.part(0, 9).unwrap(), b"out\n");
        assert_eq!(ended.stderr.part(0, 9).unwrap(), b"err\n");
        assert_eq!((ended.status.code(), ended.was_late), (Some(3), false));
    }

    #[test]
    fn ends_a_command_that_outlasts_its_limit() {
        assert!(shell("sleep 600", Duration::from_millis(50)).was_late);
    }

    #[test]
    fn peak_memory_is_the_commands_own() {
        const SIZE: u64 = 64 << 20;
        drop(std::hint::black_box(vec![1u8; SIZE as usize]));
        assert!(shell("true", Duration::MAX).peak_bytes < SIZE);
        let script = format!("dd if=/dev/zero of=/dev/null bs={SIZE} count=1");
        assert!(shell(&script, Duration::MAX).peak_bytes > SIZE);
    }
}
