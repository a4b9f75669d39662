//! The scanning loop. SSE2 keeps up with memory, since only the words' upper halves are tested.

use core::arch::x86_64::*;
use core::ops::Range;

use crate::heap::Marker;

const WORD: usize = size_of::<usize>();
const BATCH: usize = 16 * WORD;
const PREFETCH_DISTANCE: usize = 2048;

/// Shows the marker every aligned word of a range that may point into the heap.
///
/// # Safety
/// The range is readable, or a fault in it is caught.
pub unsafe fn mark_words(range: Range<usize>, marker: Marker) {
    let heap = marker.addresses();
    let (lowest, highest) = ((heap.start >> 32) as i32, (heap.end >> 32) as i32);
    let mut at = range.start.next_multiple_of(WORD);
    // SAFETY: every read lies in the range, and every x86-64 processor has SSE2.
    unsafe {
        let mark = |address: usize| marker.mark((address as *const usize).read_volatile());
        // Adding this takes the heap's upper halves to the bottom of the signed range.
        let bias = _mm_set1_epi32(i32::MIN.wrapping_sub(lowest));
        let limit = _mm_set1_epi32(i32::MIN + (highest - lowest) + 1);
        let test_four = |address: usize| {
            let pair = |address: usize| _mm_loadu_ps(address as *const f32);
            let upper = _mm_shuffle_ps::<0b11_01_11_01>(pair(address), pair(address + 2 * WORD));
            _mm_cmpgt_epi32(limit, _mm_add_epi32(_mm_castps_si128(upper), bias))
        };
        let test_eight = |address: usize| {
            _mm_prefetch::<_MM_HINT_T0>((address + PREFETCH_DISTANCE) as *const i8);
            _mm_packs_epi32(test_four(address), test_four(address + 4 * WORD))
        };
        while at + BATCH <= range.end {
            let mut hits =
                _mm_movemask_epi8(_mm_packs_epi16(test_eight(at), test_eight(at + 8 * WORD)));
            while hits != 0 {
                mark(at + hits.trailing_zeros() as usize * WORD);
                hits &= hits - 1;
            }
            at += BATCH;
        }
        while at + WORD <= range.end {
            mark(at);
            at += WORD;
        }
    }
}
