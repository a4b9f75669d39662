//! Puts poison back after a bad store that was allowed to go on, so that later errors still show.
//!
//! The store happens after the runtime has returned. So the thread single-steps through it, with
//! `SIGTRAP` borrowed for that moment.

use core::ffi::{c_int, c_void};
use core::ops::Range;

use libc::SIGTRAP;
use weavec_loader::abi::POISON;

use crate::os::signal::{Disposition, Mask, Quiet};
use crate::{os, report, shadow};

/// The instructions that may run after the site, since one probe can stand for several stores.
pub const STEPS_PAST_SITE: u32 = 16;

/// The poison with which `bytes` start, in a live frame.
pub fn poison_run(bytes: Range<usize>) -> Range<usize> {
    // SAFETY: a stack is mapped from any frame up to more than poison.
    let is_poison = |&byte: &usize| unsafe { (byte as *const u8).read_volatile() } == POISON;
    bytes.start..bytes.start + bytes.take_while(is_poison).count()
}

pub struct Repair {
    bytes: Range<usize>,
    /// They are a frame's redzone, of which the shadow knows nothing.
    is_on_stack: bool,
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
            is_on_stack: shadow::first_bad(bytes.start, 1).is_none(),
            bytes,
            displaced: Disposition::handler(on_trap).install(SIGTRAP),
            was_blocked: Mask::of(SIGTRAP).apply(libc::SIG_UNBLOCK).contains(SIGTRAP),
        }
    }

    /// Whether the store has happened.
    pub fn is_needed(&self) -> bool {
        if self.is_on_stack {
            return poison_run(self.bytes.clone()) != self.bytes;
        }
        let mut damaged = true;
        let _quiet = Quiet::new();
        os::catch_fault(|| damaged = report::damaged(self.bytes.clone()).next().is_some());
        damaged
    }

    /// Restores the poison and gives `SIGTRAP` back, in the handler that was given `context`.
    pub fn finish(self, context: &mut libc::ucontext_t) {
        match self.is_on_stack {
            // SAFETY: the frame that the store was made to is still there.
            true => unsafe { (self.bytes.start as *mut u8).write_bytes(POISON, self.bytes.len()) },
            false => report::restore_poison(self.bytes),
        }
        let mask = Mask::from_set(&context.uc_sigmask).with(SIGTRAP, self.was_blocked);
        mask.store_in(&mut context.uc_sigmask);
        self.displaced.install(SIGTRAP);
    }
}
