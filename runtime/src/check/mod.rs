//! The entry points that guarded code calls when a probe finds poison.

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

use crate::{images, os, shadow};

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

/// If a probe faulted, moves on to its access, so that the fault is the program's own.
pub fn skip_faulting_probe(context: &mut libc::ucontext_t) -> bool {
    let pc = &mut os::registers_mut(context).pc;
    let resume = images::at(*pc).and_then(|image| image.after_probe(*pc));
    resume.inspect(|resume| *pc = *resume).is_some()
}
