//! The scanning loop.

use core::hint::black_box;
use core::ops::Range;

use crate::os::untagged;
use crate::vector::{self, CACHE_LINE};

const WORD: usize = size_of::<usize>();
/// Leaving the loop over a batch's pointers is hard to predict, so a batch fills a whole mask.
const BATCH: usize = u64::BITS as usize * WORD;
const PREFETCH_DISTANCE: usize = 8 << 10;

/// Visits every aligned word of `range` that points into `targets`, without its tag, and some
/// others.
///
/// # Safety
/// The range is readable, or a fault in it is caught.
#[inline(always)]
pub unsafe fn for_each_pointer(
    range: Range<usize>,
    targets: Range<usize>,
    mut visit: impl FnMut(usize),
) {
    // SAFETY: every read lies in the range.
    let read = |address: usize| untagged(unsafe { (address as *const usize).read_volatile() });
    let mut visit_hits = |(batch, mut hits): (usize, u64)| {
        while hits != 0 {
            visit(read(batch + hits.trailing_zeros() as usize * WORD));
            hits &= hits - 1;
        }
    };
    let mut at = range.start.next_multiple_of(WORD);
    // Staying a batch behind keeps that loop from waiting for memory.
    let mut previous = (at, 0);
    while at + BATCH <= range.end {
        for line in 0..BATCH / CACHE_LINE {
            vector::prefetch_far(at + PREFETCH_DISTANCE + line * CACHE_LINE);
        }
        let hits = vector::gather_masks(|first| {
            // SAFETY: as above.
            unsafe { vector::words_near(at + first * WORD, &targets) }
        });
        // The compiler would otherwise spill the whole batch, to test it after the visits.
        visit_hits(core::mem::replace(&mut previous, (at, black_box(hits))));
        at += BATCH;
    }
    visit_hits(previous);
    while at + WORD <= range.end {
        visit(read(at));
        at += WORD;
    }
}
