//! Where bad stores were allowed to go on, so that the damage is not reported again at release.
//!
//! It is a fixed bitmap that addresses share. That can only excuse a write by unchecked code, and
//! only after an error was suppressed or reported.

use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const GRANULE: usize = 16;
const WORDS: usize = 1 << 13;
const WORD_BITS: usize = u32::BITS as usize;

static EXPECTED: [AtomicU32; WORDS] = [const { AtomicU32::new(0) }; WORDS];

pub fn expect_damage(bytes: Range<usize>) {
    let granules = bytes.start / GRANULE..bytes.end.div_ceil(GRANULE);
    for (word, bit) in granules.take(WORDS * WORD_BITS).map(position) {
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }
}

pub fn is_expected(address: usize) -> bool {
    let (word, bit) = position(address / GRANULE);
    word.load(Relaxed) & bit != 0
}

fn position(granule: usize) -> (&'static AtomicU32, u32) {
    (
        &EXPECTED[granule / WORD_BITS % WORDS],
        1 << (granule % WORD_BITS),
    )
}
