//! The numbers that the shadow tests in assembly rely on.

use core::mem::offset_of;

use super::marks::{DIRECTORY_SHIFT, LEAF_SHIFT, WORD_BYTES};
use crate::heap::Heap;
use crate::heap::record::{Record, State};
use crate::heap::space::{UNIT, View};
use crate::heap::span::{RECIPROCAL_SHIFT, Span};

const _: () = {
    assert!(offset_of!(Heap, marks) == 24 && WORD_BYTES == 1 << 5);
    assert!(DIRECTORY_SHIFT == 32 && LEAF_SHIFT == 16);
    assert!(offset_of!(View, base) == 0 && offset_of!(View, len) == 8);
    assert!(offset_of!(View, table) == 16 && UNIT == 1 << 14);
    assert!(offset_of!(Span, first) == 0 && offset_of!(Span, extent) == 8);
    assert!(offset_of!(Span, reciprocal) == 16 && offset_of!(Span, stride) == 24);
    assert!(RECIPROCAL_SHIFT == 40 && size_of::<Span>() == 192 && size_of::<Record>() == 12);
    assert!(State::LIVE == 0x10_0000 && State::SIZE_MASK == 0x3_ffff);
};
