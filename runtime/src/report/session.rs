//! Gives a report what it needs wherever the error happened: a stack, and no interruptions.

use core::ffi::c_void;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::machine;
use super::system;
use crate::os::{self, signal::Mask};

/// Demangling recurses deeply.
const STACK_SIZE: usize = 2 << 20;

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

    /// Runs `work` on a large stack, if there is memory for one.
    pub fn run(&self, mut work: &mut dyn FnMut()) {
        unsafe extern "C" fn call(work: *mut c_void) {
            // SAFETY: `run` passes a pointer to its `work`.
            system::without_signal_stack(unsafe { &mut *work.cast::<&mut dyn FnMut()>() });
        }
        let Some(stack) = os::map(STACK_SIZE) else {
            return work();
        };
        // SAFETY: the stack is fresh, and unused once the call returns.
        unsafe {
            let top = stack.as_ptr().add(STACK_SIZE);
            machine::call_on_stack((&raw mut work).cast(), call, top);
            os::unmap(stack, STACK_SIZE);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        REPORTING.store(0, Release);
        os::wake(&REPORTING, 1);
        self.displaced_mask.apply(libc::SIG_SETMASK);
    }
}
