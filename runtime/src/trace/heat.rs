//! Chooses how deep a recorded stack is by how often its place allocates or releases.
//!
//! A few places make nearly all the calls, so they alone decide the cost, and the rest can have
//! deep stacks for nothing. A place is known by the hash of its innermost frames.

use core::sync::atomic::{AtomicU16, AtomicU32, Ordering::Relaxed};

/// The program's frames that make a place, and all that a hot place records.
pub const PLACE_DEPTH: usize = 2;

const WARM_AFTER: u16 = 64;
const HOT_AFTER: u16 = 16_384;
/// So many calls in all may come from warm places. After that, places get hot much sooner, since a
/// program with thousands of busy ones would otherwise spend a tenth of its time warming them.
const WARM_BUDGET: u32 = 1 << 18;
const HOT_SOONER_AFTER: u16 = 256;
const BITS: u32 = 14;

/// Threads may lose each other's counts. None writes once a place is hot.
static USES: [AtomicU16; 1 << BITS] = [const { AtomicU16::new(0) }; _];
static WARM_USES: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
fn uses(place: u64) -> &'static AtomicU16 {
    &USES[(place >> (u64::BITS - BITS)) as usize]
}

/// Returns the depth to record this time.
pub fn count_use(place: u64) -> usize {
    let (count, warm_uses) = (uses(place).load(Relaxed), WARM_USES.load(Relaxed));
    let is_in_budget = warm_uses < WARM_BUDGET;
    if count
        >= if is_in_budget {
            HOT_AFTER
        } else {
            HOT_SOONER_AFTER
        }
    {
        return PLACE_DEPTH;
    }
    uses(place).store(count + 1, Relaxed);
    if count < WARM_AFTER {
        return 16;
    }
    if is_in_budget {
        WARM_USES.store(warm_uses + 1, Relaxed);
    }
    // Four frames get out of an allocation wrapper or `std::string`.
    4
}
