//! Remembers where a check may pass, so that a loop does not unwind at each step.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use super::frame::Witness;
use crate::os;

/// Lets one check, made at one depth of the stack, pass in `start..end` without unwinding again.
#[repr(C)]
pub struct Clearance {
    pub(super) site: Cell<usize>,
    pub(super) depth: Cell<usize>,
    pub(super) start: Cell<usize>,
    pub(super) end: Cell<usize>,
    /// A word that holds `testimony` while the same frame owns those bytes.
    pub(super) witness: Cell<usize>,
    pub(super) testimony: Cell<usize>,
}

impl Clearance {
    /// Each thread has this many.
    pub const COUNT: usize = 4;
    pub(super) const SITE_SPACING: usize = 16;

    /// `name` is the word that names the check, in its place on the stack.
    pub(super) fn grant(name: &usize, range: Range<usize>, witness: Option<Witness>) {
        let (site, depth) = (*name, &raw const *name as usize);
        let (witness, testimony) = witness.unwrap_or((depth, site));
        let entry = &os::local().clearances[site / Self::SITE_SPACING % Self::COUNT];
        // A signal handler may use the entry meanwhile.
        entry.site.set(0);
        compiler_fence(SeqCst);
        entry.depth.set(depth);
        entry.start.set(range.start);
        entry.end.set(range.end);
        entry.witness.set(witness);
        entry.testimony.set(testimony);
        compiler_fence(SeqCst);
        entry.site.set(site);
    }
}

/// The body of a machine's `test_access`, with the operands that every machine's needs.
macro_rules! with_clearances {
    ($($line:expr),*; $($operands:tt)*) => {
        core::arch::naked_asm!(
            $($line,)*
            reach_bits = const super::REACH_BITS,
            foreign_reach = const super::FOREIGN_REACH,
            longest = const super::LONGEST_SEARCH,
            run = const weavec_loader::frames::MIN_POISON_RUN,
            stack_start = const core::mem::offset_of!($crate::os::Local, stack_start),
            stack_end = const core::mem::offset_of!($crate::os::Local, stack_end),
            clearances = const core::mem::offset_of!($crate::os::Local, clearances),
            clearance_size = const size_of::<super::Clearance>(),
            spacing = const super::Clearance::SITE_SPACING,
            count = const super::Clearance::COUNT,
            site = const core::mem::offset_of!(super::Clearance, site),
            depth = const core::mem::offset_of!(super::Clearance, depth),
            start = const core::mem::offset_of!(super::Clearance, start),
            end = const core::mem::offset_of!(super::Clearance, end),
            witness = const core::mem::offset_of!(super::Clearance, witness),
            testimony = const core::mem::offset_of!(super::Clearance, testimony),
            page = const $crate::os::PAGE,
            any_unprobed = sym super::ANY_UNPROBED,
            any_frames = sym super::ANY_FRAMES,
            $($operands)*
        )
    };
}
pub(super) use with_clearances;
