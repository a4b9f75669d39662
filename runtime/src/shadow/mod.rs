//! Which bytes are addressable.
//!
//! The heap's records serve as its shadow: a range of any length is tested in constant time, and
//! allocating writes no second copy of the block's bounds. Other kinds of unaddressable memory
//! belong behind the same two entries, [`first_bad`] and `test_access!`.

#[cfg(feature = "shared")]
mod x86_64;

/// The operand of `test_access!`.
pub use crate::heap::HEAP as VIEW;
#[cfg(feature = "shared")]
pub(crate) use x86_64::test_access;

/// The first byte of a range that is not addressable. Memory outside the heap is addressable.
#[inline]
pub fn first_bad(address: usize, len: usize) -> Option<usize> {
    VIEW.first_bad(address, len)
}
