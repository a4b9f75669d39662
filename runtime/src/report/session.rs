//! Gives a report what it needs wherever the error happened: a stack, and no interruptions.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::system;
use crate::os::{self, signal::Mask};
use crate::side_stack;

/// The process in which a report is being written, or 0. A child of `fork` may inherit its
/// parent's id here, without the thread that would have cleared it.
static REPORTING: AtomicU32 = AtomicU32::new(0);

/// The right to report, which one thread has at a time. No signal handler runs meanwhile.
pub struct Session {
    displaced_mask: Mask,
}

impl Session {
    pub fn begin() -> Self {
        let displaced_mask = Mask::ALL.apply(libc::SIG_SETMASK);
        let pid = os::pid();
        while REPORTING.swap(pid, Acquire) == pid {
            os::wait(&REPORTING, pid, None);
        }
        Self { displaced_mask }
    }

    /// Whether a thread of this process is reporting.
    pub fn is_open() -> bool {
        let reporting = REPORTING.load(Relaxed);
        reporting != 0 && reporting == os::pid()
    }

    /// Runs `work` on a large stack, where it may read memory that faults.
    pub fn run(&self, work: &mut dyn FnMut()) {
        side_stack::run(&mut || system::without_signal_stack(&mut *work));
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        REPORTING.store(0, Release);
        os::wake(&REPORTING, 1);
        self.displaced_mask.apply(libc::SIG_SETMASK);
    }
}
