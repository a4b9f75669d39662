//! Where bad stores were allowed to go on, so that the damage is not reported again at release.
//!
//! It is a fixed bitmap that addresses share. That can only excuse a write by unchecked code, and
//! only after an error was suppressed or reported.

use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use weavec_loader::abi::POISON;

use crate::os::{self, signal::Quiet};
use crate::shadow;

/// The most bytes that are repaired after one write.
pub const MAX_REPAIR: usize = 4096;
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

/// The bytes of a range that should hold poison and do not. It may fault.
pub fn damaged(bytes: Range<usize>) -> impl Iterator<Item = usize> {
    bytes.take(MAX_REPAIR).filter(|&address| {
        // SAFETY: callers catch the fault.
        shadow::holds_poison(address) && unsafe { (address as *const u8).read_volatile() } != POISON
    })
}

pub fn restore_poison(bytes: Range<usize>) {
    let _quiet = Quiet::new();
    // Large released blocks cannot be written, and need no poison.
    os::catch_fault(|| {
        // SAFETY: the bytes are the runtime's own, and a fault is caught.
        damaged(bytes.clone()).for_each(|byte| unsafe { (byte as *mut u8).write_volatile(POISON) });
    });
}

fn position(granule: usize) -> (&'static AtomicU32, u32) {
    (
        &EXPECTED[granule / WORD_BITS % WORDS],
        1 << (granule % WORD_BITS),
    )
}
