//! Puts poison back after a bad store that was allowed to go on, so that later errors still show.
//!
//! The store happens after the runtime has returned. So the thread single-steps through it, with
//! `SIGTRAP` borrowed for that moment.

use core::ffi::{c_int, c_void};
use core::ops::Range;

use libc::SIGTRAP;

use crate::os::signal::{Disposition, Mask, Quiet};
use crate::{os, report};

/// The instructions that may run after the site, since one probe can stand for several stores.
pub const STEPS_PAST_SITE: u32 = 16;

pub struct Repair {
    bytes: Range<usize>,
    displaced: Disposition,
    pub was_blocked: bool,
}

impl Repair {
    /// Borrows `SIGTRAP` for `on_trap`.
    pub fn begin(
        bytes: Range<usize>,
        on_trap: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void),
    ) -> Self {
        Self {
            bytes,
            displaced: Disposition::handler(on_trap).install(SIGTRAP),
            was_blocked: Mask::of(SIGTRAP).apply(libc::SIG_UNBLOCK).contains(SIGTRAP),
        }
    }

    /// Whether the store has happened.
    pub fn is_needed(&self) -> bool {
        let mut damaged = true;
        let _quiet = Quiet::new();
        os::catch_fault(|| damaged = report::damaged(self.bytes.clone()).next().is_some());
        damaged
    }

    /// Restores the poison and gives `SIGTRAP` back, in the handler that was given `context`.
    pub fn finish(self, context: &mut libc::ucontext_t) {
        report::restore_poison(self.bytes);
        let mask = Mask::from_set(&context.uc_sigmask).with(SIGTRAP, self.was_blocked);
        mask.store_in(&mut context.uc_sigmask);
        self.displaced.install(SIGTRAP);
    }
}
