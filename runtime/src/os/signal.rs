//! Signal masks, and the rest of what the system says of signals.

use core::ffi::c_int;

pub use super::system::signal::*;

/// The signals that a thread blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mask(pub u64);

impl Mask {
    pub const ALL: Self = Self(!0);

    pub const fn of(signal: c_int) -> Self {
        Self(1 << (signal - 1))
    }

    pub fn contains(self, signal: c_int) -> bool {
        self.0 & Self::of(signal).0 != 0
    }

    pub const fn with(self, signal: c_int, blocked: bool) -> Self {
        let bit = Self::of(signal).0;
        Self(if blocked { self.0 | bit } else { self.0 & !bit })
    }
}

/// While it lives, no handler runs on this thread but the one for faults.
pub struct Quiet(Mask);

impl Quiet {
    #[expect(clippy::new_without_default, reason = "making one has an effect")]
    pub fn new() -> Self {
        let all_but_faults = Mask::ALL
            .with(libc::SIGSEGV, false)
            .with(libc::SIGBUS, false);
        Self(all_but_faults.apply(libc::SIG_SETMASK))
    }
}

impl Drop for Quiet {
    fn drop(&mut self) {
        self.0.apply(libc::SIG_SETMASK);
    }
}
