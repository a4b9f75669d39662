//! The scanning loop. NEON tests the words' upper halves, without their tags.

use core::arch::aarch64::*;
use core::ops::Range;

use crate::heap::Marker;
use crate::os::untagged;

const WORD: usize = size_of::<usize>();
const BATCH: usize = 8 * WORD;

/// Shows the marker every aligned word of a range that may point into the heap.
///
/// # Safety
/// The range is readable, or a fault in it is caught.
pub unsafe fn mark_words(range: Range<usize>, marker: Marker) {
    let heap = marker.addresses();
    let (lowest, highest) = ((heap.start >> 32) as u32, (heap.end >> 32) as u32);
    let mut at = range.start.next_multiple_of(WORD);
    // SAFETY: every read lies in the range, and every AArch64 Linux system has NEON.
    unsafe {
        let mark_each = |start: usize, count: usize| {
            for word in (0..count).map(|index| (start as *const usize).add(index)) {
                marker.mark(untagged(word.read_volatile()));
            }
        };
        // Shifting drops the tags.
        let distances = |address: usize| {
            let upper = vld2q_u32(address as *const u32).1;
            vshlq_n_u32::<8>(vsubq_u32(upper, vdupq_n_u32(lowest)))
        };
        while at + BATCH <= range.end {
            let nearest = vminvq_u32(vminq_u32(distances(at), distances(at + BATCH / 2)));
            if nearest >> 8 <= highest - lowest {
                mark_each(at, BATCH / WORD);
            }
            at += BATCH;
        }
        mark_each(at, range.end.saturating_sub(at) / WORD);
    }
}
