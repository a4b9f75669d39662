//! The entry points that guarded code calls when a probe finds poison.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/context.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/context.rs")]
mod context;
#[cfg(feature = "shared")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/entry.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/entry.rs")]
mod entry;
#[cfg(feature = "shared")]
mod kinds;
#[cfg(feature = "shared")]
mod repair;
#[cfg(feature = "shared")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/step.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/step.rs")]
mod step;

pub use context::skip_faulting_probe;

use crate::shadow;

/// The narrowest load that may reach past an object, if it is naturally aligned. Prebuilt code
/// reads whole words past a string's end on purpose.
const WORD_LOAD: usize = 4;

/// One instruction's use of memory.
#[derive(Clone, Copy)]
pub struct Access {
    pub address: usize,
    pub size: usize,
    pub store: bool,
}

impl Access {
    /// The first byte that makes this an error. Only a plain load `may_over_read`.
    pub fn first_bad(self, may_over_read: bool) -> Option<usize> {
        let bad = shadow::first_bad(self.address, self.size)?;
        let is_bad = |byte| shadow::first_bad(byte, 1).is_some();
        (!(may_over_read && self.over_reads(is_bad))).then_some(bad)
    }

    /// Whether, as a load, it is a whole aligned word of which some byte is good.
    pub fn over_reads(self, is_bad: impl Fn(usize) -> bool) -> bool {
        let Self { address, size, .. } = self;
        size >= WORD_LOAD && address.is_multiple_of(size) && !(address..address + size).all(is_bad)
    }
}
