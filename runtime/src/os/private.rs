//! The stretch of address space that holds the heap and all of the runtime's own memory.
//!
//! It is claimed but not reserved, so only what is mapped counts toward `ulimit -v`. A sweep takes
//! no roots from it, so addresses that the runtime remembers keep no block in quarantine.

use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::x86_64::PRIVATE_ZONE;
use super::{HUGE_PAGE, PAGE, memory};

static CLAIMED: AtomicUsize = AtomicUsize::new(0);

/// Borrows its randomness from the address at which the runtime was loaded.
fn zone_start() -> usize {
    let random = (&raw const CLAIMED as usize / PAGE) % (1 << 20);
    PRIVATE_ZONE + random * HUGE_PAGE
}

/// Addresses that nothing else in the runtime will use. Nothing is mapped there yet.
pub fn claim(len: usize) -> usize {
    zone_start() + CLAIMED.fetch_add(len.next_multiple_of(PAGE), Relaxed)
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
