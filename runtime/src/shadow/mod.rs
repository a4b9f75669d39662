//! Which bytes are addressable.
//!
//! The heap's records serve as its shadow: a range of any length is tested in constant time, and
//! allocating writes no second copy of the block's bounds. Any other byte is addressable unless it
//! has been marked. Both lie behind the same two entries, [`first_bad`] and `test_access!`.

mod layout;
#[cfg(feature = "shared")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
mod marks;

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The operand of `test_access!`.
pub use crate::heap::HEAP as VIEW;
#[cfg(feature = "shared")]
pub(crate) use machine::test_access;
pub use marks::{Marks, Reason};

static HEAP_IS_MARKED: AtomicBool = AtomicBool::new(false);
static PROGRAM_HAS_MARKED: AtomicBool = AtomicBool::new(false);

/// The first byte of a range that is not addressable.
#[inline]
pub fn first_bad(address: usize, len: usize) -> Option<usize> {
    let bad = VIEW.first_bad(address, len);
    if !VIEW.marks.were_used() || VIEW.contains(address) && !HEAP_IS_MARKED.load(Relaxed) {
        return bad;
    }
    let marked = (VIEW.marks).first(address..bad.unwrap_or(address.saturating_add(len)));
    marked.map(|(address, _)| address).or(bad)
}

/// `None` unless the byte is marked.
pub fn reason(address: usize) -> Option<Reason> {
    let (_, reason) = VIEW.marks.first(address..address.saturating_add(1))?;
    Some(reason)
}

/// Whether a byte should hold the poison byte, as against the program's data.
pub fn holds_poison(address: usize) -> bool {
    first_bad(address, 1).is_some()
        && reason(address).is_none_or(|reason| reason == Reason::GlobalRedzone)
}

/// Makes bytes unaddressable, without touching them. In the heap it stops at the block's end.
pub fn mark(mut range: Range<usize>, reason: Reason) {
    if reason != Reason::GlobalRedzone {
        PROGRAM_HAS_MARKED.store(true, Relaxed);
    }
    if VIEW.contains(range.start) {
        HEAP_IS_MARKED.store(true, Relaxed);
    }
    range.end = (VIEW.first_bad(range.start, range.len())).unwrap_or(range.end);
    VIEW.marks.set(range, reason);
}

/// Whether any part of the heap has ever been marked.
#[inline(always)]
pub fn heap_is_marked() -> bool {
    HEAP_IS_MARKED.load(Relaxed)
}

/// Whether anything but globals' redzones has ever been marked.
#[inline(always)]
pub fn program_has_marked() -> bool {
    PROGRAM_HAS_MARKED.load(Relaxed)
}

/// Undoes [`mark`], whatever its reason.
pub fn unmark(range: Range<usize>) {
    VIEW.marks.clear(range);
}

/// Unmarks a block that is about to be released or resized.
#[inline(always)]
pub fn unmark_block(start: usize) {
    #[cold]
    fn unmark_live(start: usize) {
        unmark(start..VIEW.live_end(start).unwrap_or(start));
    }
    if HEAP_IS_MARKED.load(Relaxed) {
        unmark_live(start);
    }
}
