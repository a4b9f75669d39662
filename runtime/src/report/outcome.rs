//! How a process that has reported an error ends.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::control;
use super::session::Session;
use crate::{leaks, os, side_stack};

const DEFAULT_EXIT_CODE: c_int = 1;
/// LeakSanitizer's.
const LEAK_EXIT_CODE: c_int = 23;

/// The last process to report an error. A child of `fork` does not inherit the blame.
static FAILED: AtomicU32 = AtomicU32::new(0);

pub fn init() {
    extern "C" fn at_exit() {
        let leaked = leaks::check_once().then(leak_status);
        if let Some(status) = failure().or(leaked) {
            // SAFETY: this handler may.
            unsafe { libc::exit(status) }
        }
    }
    os::at_exit(at_exit);
}

/// Ends the process now.
pub fn stop() -> ! {
    super::hooks::before_death();
    // A signal stack may have no room to format even this.
    side_stack::run(&mut || control::write(format_args!("=={}==ABORTING\n", os::pid())));
    match control::get().exit_code {
        Some(status) => os::exit(status),
        None => os::die_by(libc::SIGABRT),
    }
}

/// Ends the process now, with the status that it would have had at exit.
pub fn stop_for_leaks() -> ! {
    super::hooks::before_death();
    os::exit(failure().unwrap_or_else(leak_status))
}

fn leak_status() -> c_int {
    control::get().exit_code.unwrap_or(LEAK_EXIT_CODE)
}

pub fn fail_at_exit() {
    FAILED.store(os::pid(), Relaxed);
}

/// The status that replaces the program's own. It lets another thread finish its report first.
pub fn failure() -> Option<c_int> {
    if Session::is_open() {
        drop(Session::begin());
    }
    let failed = FAILED.load(Relaxed);
    (failed != 0 && failed == os::pid())
        .then(|| control::get().exit_code.unwrap_or(DEFAULT_EXIT_CODE))
}
