//! Puts poison back after a bad store that was allowed to go on, so that later errors still show.
//!
//! The store happens after the runtime has returned. So the thread single-steps through it, with
//! `SIGTRAP` borrowed for that moment.

use core::ffi::{c_int, c_void};
use core::ops::Range;

use libc::SIGTRAP;
use weavec_loader::abi::POISON;

use crate::os::signal::{Mask, Quiet};
use crate::report::system::Disposition;
use crate::{os, shadow};

/// The most bytes that are repaired after one store.
pub const MAX_BYTES: usize = 4096;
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
            bytes: bytes.start..bytes.end.min(bytes.start + MAX_BYTES),
            displaced: Disposition::handler(on_trap).install(SIGTRAP),
            was_blocked: Mask::of(SIGTRAP).apply(libc::SIG_UNBLOCK).contains(SIGTRAP),
        }
    }

    /// Whether the store has happened.
    pub fn is_needed(&self) -> bool {
        let mut damaged = true;
        let _quiet = Quiet::new();
        os::catch_fault(|| damaged = self.damaged().next().is_some());
        damaged
    }

    /// Restores the poison and gives `SIGTRAP` back, in the handler that was given `context`.
    pub fn finish(self, context: &mut libc::ucontext_t) {
        let _quiet = Quiet::new();
        // Large released blocks cannot be written, and need no poison.
        os::catch_fault(|| {
            // SAFETY: the bytes are the heap's own, and a fault is caught.
            (self.damaged()).for_each(|byte| unsafe { (byte as *mut u8).write_volatile(POISON) });
        });
        let mask = Mask::from_set(&context.uc_sigmask).with(SIGTRAP, self.was_blocked);
        mask.store_in(&mut context.uc_sigmask);
        self.displaced.install(SIGTRAP);
    }

    /// It may fault.
    fn damaged(&self) -> impl Iterator<Item = usize> {
        self.bytes.clone().filter(|&address| {
            // SAFETY: callers catch the fault.
            shadow::holds_poison(address)
                && unsafe { (address as *const u8).read_volatile() } != POISON
        })
    }
}
