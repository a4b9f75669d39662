//! Writing and verifying the poison that unaddressable heap bytes hold.

use weavec_loader::abi::POISON;

use super::class::GRANULE;

#[cfg(target_arch = "x86_64")]
type Granule = core::arch::x86_64::__m128i;

/// Up to here a loop is faster than a call to `memset`.
const INLINE_LIMIT: usize = 256;

/// A granule of zeroes and then one of poison: a window on it is a block's last granule.
static EDGE: [[u8; GRANULE]; 2] = [[0; GRANULE], [POISON; GRANULE]];

/// # Safety
/// The granules that cover `len` bytes from the aligned `start` are writable.
#[inline(always)]
unsafe fn fill_granules(start: usize, len: usize, byte: u8) {
    // SAFETY: as the caller promises. Volatile stores keep the loop from becoming a call.
    unsafe {
        if len > INLINE_LIMIT {
            return (start as *mut u8).write_bytes(byte, len.next_multiple_of(GRANULE));
        }
        let granule = core::mem::transmute::<[u8; GRANULE], Granule>([byte; GRANULE]);
        let mut offset = 0;
        while offset < len {
            ((start + offset) as *mut Granule).write_volatile(granule);
            offset += GRANULE;
        }
    }
}

/// Zeroes exactly `size` bytes of a poisoned slot.
///
/// # Safety
/// The caller owns the slot at `start`, and `size` fits it.
#[inline(always)]
pub unsafe fn clear_block(start: usize, size: usize) {
    let whole = size / GRANULE * GRANULE;
    // SAFETY: the window lies in `EDGE`, and the last granule at worst in the slot's redzone.
    unsafe {
        let window = EDGE.as_ptr().cast::<u8>().add(GRANULE - size % GRANULE);
        ((start + whole) as *mut Granule).write(window.cast::<Granule>().read_unaligned());
        fill_granules(start, whole, 0);
    }
}

/// # Safety
/// The caller owns the slot at `start`, and `size` fits it.
#[inline(always)]
pub unsafe fn poison_block(start: usize, size: usize) {
    // SAFETY: the rest of the last granule is redzone.
    unsafe { fill_granules(start, size, POISON) };
}

/// # Safety
/// The caller owns the range.
pub unsafe fn fill(start: usize, len: usize, byte: u8) {
    // SAFETY: as the caller promises.
    unsafe { (start as *mut u8).write_bytes(byte, len) };
}

/// Zero if the granule's worth of bytes at `start` is all poison.
///
/// # Safety
/// They are readable.
#[inline(always)]
unsafe fn damage(start: usize) -> u128 {
    // SAFETY: as the caller promises.
    unsafe { (start as *const u128).read_unaligned() ^ u128::from_ne_bytes([POISON; GRANULE]) }
}

/// Whether the bytes on both sides of a block still hold poison.
///
/// # Safety
/// The block is mapped, with its redzones.
#[inline(always)]
pub unsafe fn edges_intact(start: usize, size: usize) -> bool {
    // SAFETY: each redzone is at least a granule long.
    unsafe { damage(start - GRANULE) | damage(start + size) == 0 }
}

/// The first byte of a range that is not poison.
///
/// # Safety
/// The range is readable.
#[inline]
pub unsafe fn first_damaged(start: usize, len: usize) -> Option<usize> {
    // SAFETY: as the caller promises.
    let bytes = unsafe { core::slice::from_raw_parts(start as *const u8, len) };
    // Without an early exit, this loop is vectorised.
    if bytes
        .iter()
        .fold(0, |damage, byte| damage | (byte ^ POISON))
        == 0
    {
        return None;
    }
    Some(start + bytes.iter().position(|&byte| byte != POISON)?)
}
