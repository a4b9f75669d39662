//! The calls that a signal would cut short even under `SA_RESTART`, and those in which idle
//! threads wait. A thread inside one is parked, and a sweep does not signal it.
//!
//! Those that also have a call guard are in the guards' table instead, as `parked`.

use core::ffi::c_int;

use super::machine::{CONDITION_VERSION, parked_call};
use crate::next::Symbol;
use crate::{process, thread};

macro_rules! blocking_calls {
    ($($enter:ident { $($name:ident $(@ $version:ident)?,)* })*) => {
        #[expect(non_upper_case_globals, reason = "named after their functions")]
        mod symbols {
            use super::*;
            $($(pub static $name: Symbol = Symbol::new(concat!(stringify!($name), "\0"), blocking_calls!(@version $($version)?));)*)*
        }
        static ALL: &[&Symbol] = &[$($(&symbols::$name,)*)*];
        $($(parked_call!($name, symbols::$name, $enter);)*)*
    };
    (@version) => { None };
    (@version $version:ident) => { $version };
}

blocking_calls! {
    enter {
        // Transfers, which come up short, or fail on a socket with a timeout.
        recvmmsg, sendmmsg, sendfile, sendfile64, splice, tee, vmsplice, copy_file_range, tcdrain,
        // Waiting for descriptors.
        select, pselect, aio_suspend, aio_suspend64,
        // Waiting for time or signals.
        sleep, usleep, clock_nanosleep, thrd_sleep,
        pause, sigsuspend, sigwait, sigwaitinfo, sigtimedwait,
        // Waiting for other threads and processes.
        sem_wait, sem_timedwait, sem_clockwait, semop, semtimedop, msgrcv, msgsnd,
        pthread_cond_wait @ CONDITION_VERSION, pthread_cond_timedwait @ CONDITION_VERSION,
        pthread_cond_clockwait,
        // Any of the above, and futexes.
        syscall,
    }
    // A sweep signal that was pending would kill the new program.
    enter_exec {
        execve, execveat, fexecve, execv, execvp, execvpe,
    }
}

pub fn resolve() {
    for symbol in ALL {
        symbol.address();
    }
}

/// Gives the function to call.
pub extern "C" fn enter(symbol: &Symbol, sp: usize) -> usize {
    let function = symbol.address();
    thread::park(sp);
    function
}

/// A child of `vfork` would leave its parent's thread parked.
extern "C" fn enter_exec(symbol: &Symbol, sp: usize) -> usize {
    if process::is_borrowed() {
        symbol.address()
    } else {
        enter(symbol, sp)
    }
}

pub(super) extern "C" fn leave() {
    thread::unpark();
}

/// The unwinder calls this when a thread is cancelled in a blocking call.
pub(super) extern "C" fn personality() -> c_int {
    const URC_CONTINUE_UNWIND: c_int = 8;
    leave();
    URC_CONTINUE_UNWIND
}
