//! Chooses how deep a recorded stack is by how often its place allocates or releases.
//!
//! A few places make nearly all the calls, so they alone decide the cost, and the rest can have
//! deep stacks for nothing. A place is known by the hash of its innermost frames.

use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// The program's frames that make a place, and all that a hot place records.
pub const PLACE_DEPTH: usize = 2;

const WARM_AFTER: u16 = 64;
const HOT_AFTER: u16 = 16_384;
const BITS: u32 = 14;

/// Threads may lose each other's counts. None writes once a place is hot.
static USES: [AtomicU16; 1 << BITS] = [const { AtomicU16::new(0) }; _];

#[inline(always)]
fn uses(place: u64) -> &'static AtomicU16 {
    &USES[(place >> (u64::BITS - BITS)) as usize]
}

#[inline(always)]
pub fn is_hot(place: u64) -> bool {
    uses(place).load(Relaxed) == HOT_AFTER
}

/// Returns the depth to record this time.
pub fn count_use(place: u64) -> usize {
    let count = uses(place).load(Relaxed);
    if count == HOT_AFTER {
        return PLACE_DEPTH;
    }
    uses(place).store(count + 1, Relaxed);
    // Four frames get out of an allocation wrapper or `std::string`.
    if count < WARM_AFTER { 16 } else { 4 }
}
