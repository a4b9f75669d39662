//! Runs the program as a child that is treated, and ends, as if it were this process.

use std::ffi::{OsStr, c_int, c_void};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::{io, mem, ptr};

use weavec::signals::{is_ignored, mask, set_of};

use crate::launch::Launch;

static CHILD: AtomicI32 = AtomicI32::new(0);
/// A signal that came before there was a child.
static EARLY: AtomicI32 = AtomicI32::new(0);
static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust ignores `SIGPIPE` before `main` runs.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), SeqCst);
    }
    note
};

fn forwarded_signals() -> Vec<c_int> {
    use libc::*;
    let usual = [
        SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGCONT, SIGURG,
        SIGVTALRM, SIGPROF, SIGWINCH, SIGIO,
    ];
    #[cfg(target_os = "linux")]
    let usual = usual.into_iter().chain(SIGRTMIN()..=SIGRTMAX());
    Vec::from_iter(usual)
}

extern "C" fn forward(signal: c_int, details: &libc::siginfo_t, _: *mut c_void) {
    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGWINCH};
    const FROM_KERNEL: c_int = 0x80;
    let child = CHILD.load(SeqCst);
    // SAFETY: these calls take only numbers, and are safe in a handler.
    unsafe {
        // A terminal signals the whole group, but tells only a session's leader of a hang-up.
        let is_for_group = matches!(signal, SIGINT | SIGQUIT | SIGWINCH)
            || signal == SIGHUP && libc::getsid(0) != libc::getpid();
        if child == 0 {
            EARLY.store(signal, SeqCst);
        } else if !(details.si_code == FROM_KERNEL && is_for_group) && details.si_pid() != child {
            libc::kill(child, signal);
        }
    }
}

/// The descriptors that this process was given, but for standard error. Call it before opening any.
pub fn inherited_descriptors() -> Vec<c_int> {
    let names = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let mut all = Vec::from_iter(names.filter_map(|it| it.file_name().to_str()?.parse().ok()));
    // SAFETY: it only asks whether one is open, as the listing's own no longer is.
    all.retain(|&it| it != libc::STDERR_FILENO && unsafe { libc::fcntl(it, libc::F_GETFD) } >= 0);
    all
}

/// Lets go of descriptors, so that the other end sees it when the program closes them.
pub fn let_go(descriptors: &[c_int]) -> io::Result<()> {
    let null = File::open("/dev/null")?;
    for &descriptor in descriptors {
        // SAFETY: nothing in this process uses it, and it stays open.
        unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
    }
    Ok(())
}

pub fn spawn(launch: &Launch) -> io::Result<Child> {
    let forwarded = forwarded_signals();
    let changed = forwarded.iter().copied().chain([libc::SIGCHLD]);
    let mut dispositions = Vec::from_iter(changed.map(|signal| (signal, is_ignored(signal))));
    dispositions.push((libc::SIGPIPE, PIPE_WAS_IGNORED.load(SeqCst)));
    let all = set_of(forwarded.iter().copied());
    let first_mask = mask(libc::SIG_BLOCK, &all);

    let mut command = Command::new(&launch.program);
    command
        .arg0(&launch.arguments[0])
        .args(&launch.arguments[1..]);
    command
        .env_clear()
        .envs(launch.variables.iter().filter_map(|variable| {
            let mut parts = variable.as_bytes().splitn(2, |&byte| byte == b'=');
            Some([parts.next()?, parts.next()?].map(OsStr::from_bytes).into())
        }));
    // SAFETY: the handler and the closure make only calls that are safe where they run.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = forward as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        for signal in forwarded {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            for &(signal, was_ignored) in &dispositions {
                libc::signal(
                    signal,
                    [libc::SIG_DFL, libc::SIG_IGN][usize::from(was_ignored)],
                );
            }
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            mask(libc::SIG_SETMASK, &first_mask);
            Ok(())
        });
    }
    let child = command.spawn()?;
    CHILD.store(child.id() as i32, SeqCst);
    mask(libc::SIG_UNBLOCK, &all);
    // SAFETY: it takes only numbers, and signal 0 does nothing.
    unsafe { libc::kill(child.id() as i32, EARLY.load(SeqCst)) };
    Ok(child)
}
