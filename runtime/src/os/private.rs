//! The stretch of address space that holds the heap and all of the runtime's own memory.
//!
//! It is claimed but not reserved, so only what is mapped counts toward `ulimit -v`. A sweep takes
//! no roots from it, so addresses that the runtime remembers keep no block in quarantine.

use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::system::private_zone;
use super::{HUGE_PAGE, PAGE, memory, page_size};

/// Where the runtime maps its memory, far from where the kernel places anything.
pub(super) struct Zone {
    pub start: usize,
    /// The start moves up by a random number of huge pages, of this many bits.
    pub random_bits: u32,
    pub largest_claim: usize,
}

impl Zone {
    /// For 47 bits or more: terabytes from PIE images and from where mappings start.
    pub const WIDE: Self = Self {
        start: 0x6800_0000_0000,
        random_bits: 20,
        largest_claim: 1 << 42,
    };
}

static CLAIMED: AtomicUsize = AtomicUsize::new(0);

/// Borrows its randomness from the address at which the runtime was loaded.
fn zone_start() -> usize {
    let zone = private_zone();
    let random = (&raw const CLAIMED as usize / PAGE) % (1 << zone.random_bits);
    zone.start + random * HUGE_PAGE
}

/// Addresses that nothing else in the runtime will use. Nothing is mapped there yet.
pub fn claim(len: usize) -> usize {
    zone_start() + CLAIMED.fetch_add(len.next_multiple_of(page_size()), Relaxed)
}

/// The most that the heap may claim, in an address space of this size.
pub fn largest_claim() -> usize {
    private_zone().largest_claim
}

pub fn private_range() -> Range<usize> {
    zone_start()..zone_start() + CLAIMED.load(Relaxed)
}

/// Zeroed, page-aligned memory.
pub fn map(len: usize) -> Option<NonNull<u8>> {
    let start = claim(len);
    memory::map_at(start, len).then(|| NonNull::new(start as *mut u8))?
}

/// # Safety
/// The memory came from [`map`] and is no longer used.
pub unsafe fn unmap(start: NonNull<u8>, len: usize) {
    // SAFETY: as the caller promises.
    unsafe { memory::unmap_at(start.as_ptr() as usize, len) };
}
