//! Chooses how deep a recorded stack is by how often its place allocates or releases.
//!
//! A few places make nearly all the calls, so they alone decide the cost, and the rest can have
//! deep stacks for nothing. A place is known by the hash of its innermost frames.

use core::sync::atomic::{AtomicU16, AtomicU32, Ordering::Relaxed};

/// The program's frames that make a place, and all that a hot place records.
pub const PLACE_DEPTH: usize = 2;

/// After how many calls a place gets warm, and hot.
const STEPS: [u16; 2] = [64, 16_384];
/// The same once so many frames in all have been recorded beyond the places' own. A program with
/// thousands of busy places would otherwise spend a tenth of its time on them.
const THRIFTY_STEPS: [u16; 2] = [8, 256];
const FRAME_BUDGET: u32 = 1 << 19;
const BITS: u32 = 14;

/// Threads may lose each other's counts. None writes once a place is hot.
static USES: [AtomicU16; 1 << BITS] = [const { AtomicU16::new(0) }; _];
static FRAMES_SPENT: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
fn uses(place: u64) -> &'static AtomicU16 {
    &USES[(place >> (u64::BITS - BITS)) as usize]
}

/// Returns the depth to record this time.
pub fn count_use(place: u64) -> usize {
    let (count, spent) = (uses(place).load(Relaxed), FRAMES_SPENT.load(Relaxed));
    let is_thrifty = spent >= FRAME_BUDGET;
    let [warm, hot] = if is_thrifty { THRIFTY_STEPS } else { STEPS };
    if count >= hot {
        return PLACE_DEPTH;
    }
    uses(place).store(count + 1, Relaxed);
    // Four frames get out of an allocation wrapper or `std::string`.
    let depth = if count < warm { 16 } else { 4 };
    if !is_thrifty {
        FRAMES_SPENT.store(spent + (depth - PLACE_DEPTH) as u32, Relaxed);
    }
    depth
}
