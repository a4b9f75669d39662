//! Names the stack of a call from a hot place in two look-ups, with no unwinding.
//!
//! A call site's return address leads to where its function keeps its own return address. Those
//! two make a place, which leads to the stack that was recorded there before.

use core::hint::select_unpredictable;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::machine::Entry;
use super::{DEPOT, TraceId, mix};
use crate::thread;

const WORD: usize = size_of::<usize>();

/// By return address: the distance in words to the next one, and 1 if that is from the frame
/// pointer rather than the stack pointer.
static SITES: Table<{ 1 << 11 }, 16> = Table::new();
static PLACES: Table<{ 1 << 12 }, { TraceId::BITS }> = Table::new();

/// A cache of small values, each in one word with what is left of its key. A key has two words to
/// choose from, since two hot keys that shared one would keep evicting each other.
#[repr(align(16))]
struct Table<const PAIRS: usize, const VALUE_BITS: u32>([[AtomicU64; 2]; PAIRS]);

impl<const PAIRS: usize, const VALUE_BITS: u32> Table<PAIRS, VALUE_BITS> {
    const fn new() -> Self {
        Self([const { [const { AtomicU64::new(0) }; _] }; _])
    }

    #[inline(always)]
    fn get(&self, index: usize, key: u64) -> Option<u64> {
        let value = |word: &AtomicU64| word.load(Acquire) ^ key << VALUE_BITS;
        let [newer, older] = &self.0[index % PAIRS];
        Some(value(newer).min(value(older))).filter(|value| value >> VALUE_BITS == 0)
    }

    fn insert(&self, index: usize, key: u64, value: u64) {
        if value >> VALUE_BITS == 0 && self.get(index, key).is_none() {
            let [newer, older] = &self.0[index % PAIRS];
            older.store(newer.load(Acquire), Release);
            newer.store(key << VALUE_BITS | value, Release);
        }
    }
}

#[inline(always)]
fn site_index(site: usize) -> usize {
    site ^ site >> 11
}

/// The index and the key of the place, for an entry whose site has this value.
#[inline(always)]
fn place(entry: Entry, site: u64) -> Option<(usize, u64)> {
    let base = select_unpredictable(site & 1 != 0, entry.fp, entry.caller_sp());
    let (slot, stack) = (
        base.wrapping_add((site >> 1) as usize * WORD),
        thread::stack(),
    );
    // Unwind tables can be wrong.
    if entry.sp < stack.start || slot < entry.sp || slot >= stack.end.saturating_sub(WORD) {
        return None;
    }
    // SAFETY: it lies in the part of the thread's own stack that is in use.
    let outer = Entry::code_address(unsafe { (slot as *const usize).read_unaligned() });
    let hash = mix((entry.return_address() ^ entry.pc << 20) as u64, outer);
    Some(((hash >> 52) as usize, hash >> 8))
}

/// The stack of a call, if [`remember`] was shown one from the same place.
#[inline(always)]
pub fn recall(entry: Entry) -> Option<TraceId> {
    let site = entry.return_address();
    let (index, key) = place(entry, SITES.get(site_index(site), site as u64)?)?;
    PLACES.get(index, key).map(|id| TraceId(id as u32))
}

/// `id` holds just the frames that make the place.
pub fn remember(entry: Entry, id: TraceId) -> Option<()> {
    let site = entry.return_address();
    let (is_from_fp, distance) = DEPOT.rule(site).return_slot()?;
    let value = u64::try_from(distance / WORD as isize).ok()? << 1 | u64::from(is_from_fp);
    let (index, key) = place(entry, value)?;
    SITES.insert(site_index(site), site as u64, value);
    PLACES.insert(index, key, id.0.into());
    Some(())
}

/// Other code may come to lie at the sites' addresses.
pub fn forget_sites() {
    let words = SITES.0.as_flattened().iter();
    for word in words.filter(|word| word.load(Relaxed) != 0) {
        word.store(0, Relaxed);
    }
}
