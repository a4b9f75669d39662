//! Remembers what became of the errors at each site, so that a repeat costs one lookup.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::error::Kind;
use crate::trace::TraceId;

const SLOT_BITS: u32 = 14;
/// A site that finds no free slot this close to its own is judged afresh each time.
const MAX_DISTANCE: usize = 256;
const SUPPRESSED: u32 = u32::MAX;

/// Repairing takes microseconds, so a hot site gets only this many repairs.
const REPAIRS_PER_SITE: u32 = 1024;

static SLOTS: [Slot; 1 << SLOT_BITS] = [const {
    Slot {
        site: AtomicU64::new(0),
        repeats: AtomicU32::new(0),
    }
}; 1 << SLOT_BITS];

static ANY: AtomicBool = AtomicBool::new(false);

/// Whether the program has gone on after any error.
pub fn any() -> bool {
    ANY.load(Relaxed)
}

struct Slot {
    site: AtomicU64,
    /// Or [`SUPPRESSED`].
    repeats: AtomicU32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Suppressed,
    Reported { repeats: u32 },
}

impl Verdict {
    /// Whether to restore the poison that the error overwrites. A suppressed store keeps its
    /// effect, as it would without the check.
    pub fn deserves_repair(self) -> bool {
        matches!(self, Self::Reported { repeats } if repeats < REPAIRS_PER_SITE)
    }
}

/// One kind of error at one place, under one of the place's names. Never 0, and never a pointer.
#[derive(Clone, Copy)]
pub struct Site(u64);

impl Site {
    /// By the address of the program's own instruction, which is the place's one true name.
    pub fn original(address: usize, kind: Kind) -> Self {
        Self::new(1, address, kind)
    }

    /// By the address of a check, of which an instruction may have several.
    pub fn at(pc: usize, kind: Kind) -> Self {
        Self::new(2, pc, kind)
    }

    /// By one of the stacks that lead to it.
    pub fn called(trace: TraceId, kind: Kind) -> Self {
        Self::new(3, trace.0 as usize, kind)
    }

    fn new(naming: u64, place: usize, kind: Kind) -> Self {
        Self(naming << 62 | (kind as u64) << 56 | place as u64)
    }

    /// The verdict on this site, if it has one, counting this repeat.
    pub fn recall(self) -> Option<Verdict> {
        let slot = self
            .slot()
            .filter(|slot| slot.site.load(Acquire) == self.0)?;
        Some(match slot.repeats.load(Relaxed) {
            SUPPRESSED => Verdict::Suppressed,
            repeats => {
                if repeats < REPAIRS_PER_SITE {
                    slot.repeats.store(repeats + 1, Relaxed);
                }
                Verdict::Reported { repeats }
            }
        })
    }

    /// Only for the thread that is reporting.
    pub fn remember(self, verdict: Verdict) {
        ANY.store(true, Relaxed);
        let repeats = match verdict {
            Verdict::Suppressed => SUPPRESSED,
            Verdict::Reported { repeats } => repeats,
        };
        if let Some(slot) = self.slot() {
            slot.repeats.store(repeats, Relaxed);
            slot.site.store(self.0, Release);
        }
    }

    /// Its slot, or the free one that it would take.
    fn slot(self) -> Option<&'static Slot> {
        let home = (self.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS)) as usize;
        let mut nearby = (home..home + MAX_DISTANCE).map(|index| &SLOTS[index % SLOTS.len()]);
        nearby.find(|slot| [0, self.0].contains(&slot.site.load(Relaxed)))
    }
}
