//! Signal masks, and ending by a signal.

use std::ffi::c_int;
use std::{mem, process, ptr, thread};

pub fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: a set is plain data, and the pointers are to a local.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Changes this thread's mask, and returns the one before.
pub fn mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = set_of([]);
    // SAFETY: both pointers are to sets.
    unsafe { libc::pthread_sigmask(how, set, &mut before) };
    before
}

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: an action is plain data, and this call only reads one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ends the process as `signal` would, but leaves no core file.
pub fn die_by(signal: c_int) -> ! {
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the one pointer is to a local, and no handler is installed.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &none);
        libc::signal(signal, libc::SIG_DFL);
        mask(libc::SIG_UNBLOCK, &set_of([signal]));
        libc::raise(signal);
    }
    process::exit(128 + signal)
}

/// Has `clean_up` run before an interrupt ends the process. Call it before any thread is started.
pub fn on_interrupt(clean_up: fn()) {
    let interrupts = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
    let interrupts = set_of(interrupts.into_iter().filter(|&it| !is_ignored(it)));
    mask(libc::SIG_BLOCK, &interrupts);
    // A write past `ulimit -f` then fails like any other.
    mask(libc::SIG_BLOCK, &set_of([libc::SIGXFSZ]));
    thread::spawn(move || {
        let mut signal = 0;
        // SAFETY: both pointers are to locals.
        if unsafe { libc::sigwait(&interrupts, &mut signal) } == 0 {
            clean_up();
            die_by(signal);
        }
    });
}
