//! Passes an interrupt on to the child, whose own process group hears nothing from the terminal.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

/// The signal that arrived, or 0.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The process group that is being waited for, or 0.
static GROUP: AtomicI32 = AtomicI32::new(0);

/// From now on, a signal that would end this process kills the child instead, and is remembered.
pub fn catch() {
    extern "C" fn handle(signal: libc::c_int) {
        SIGNAL.store(signal, SeqCst);
        kill_group();
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler uses only atomics and kill.
        unsafe {
            // What `nohup` ignores stays ignored.
            if libc::signal(signal, handle as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub fn signal() -> Option<libc::c_int> {
    Some(SIGNAL.load(SeqCst)).filter(|signal| *signal != 0)
}

/// Runs `wait`, during which an interrupt, also an earlier one, kills `group`.
pub fn while_waiting<T>(group: libc::pid_t, wait: impl FnOnce() -> T) -> T {
    GROUP.store(group, SeqCst);
    if signal().is_some() {
        kill_group();
    }
    let result = wait();
    GROUP.store(0, SeqCst);
    result
}

fn kill_group() {
    let group = GROUP.load(SeqCst);
    if group != 0 {
        // SAFETY: kill takes no pointers, and the group is a child's own.
        unsafe { libc::kill(-group, libc::SIGKILL) };
    }
}
