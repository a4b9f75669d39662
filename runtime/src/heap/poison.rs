//! Writing and verifying the poison that unaddressable heap bytes hold.

use weavec_loader::abi::POISON;

use super::class::GRANULE;

type Granule = [u8; GRANULE];

/// A granule of zeroes and then one of poison: a window on it is a block's last granule.
static EDGE: [Granule; 2] = [[0; GRANULE], [POISON; GRANULE]];

/// Fills the granules that a block touches, and gives the offset of the last. Overlapping stores
/// take the place of a loop, whose length would be mispredicted.
///
/// # Safety
/// The caller owns the slot at `start`, and `size` fits it.
#[inline(always)]
unsafe fn fill_granules(start: usize, size: usize, byte: u8) -> usize {
    let last = size.saturating_sub(1) / GRANULE * GRANULE;
    // SAFETY: every offset is at most `last`, and the rest of that granule is redzone.
    let store =
        |offset: usize| unsafe { ((start + offset) as *mut Granule).write([byte; GRANULE]) };
    let from_both_ends = |count: usize| {
        for offset in (0..count).map(|index| index * GRANULE) {
            store(offset);
            store(last - offset);
        }
    };
    if size <= 4 * GRANULE {
        let middle = last / (2 * GRANULE) * GRANULE;
        from_both_ends(1);
        store(middle);
        store(last - middle);
    } else if size <= 8 * GRANULE {
        from_both_ends(4);
    } else {
        // SAFETY: as above.
        unsafe { fill(start, last + GRANULE, byte) };
    }
    last
}

/// Zeroes exactly `size` bytes of a poisoned slot.
///
/// # Safety
/// The caller owns the slot at `start`, and `size` fits it.
#[inline(always)]
pub unsafe fn clear_block(start: usize, size: usize) {
    // SAFETY: the window lies in `EDGE`, and the last granule in the slot.
    unsafe {
        let last = fill_granules(start, size, 0);
        let window = EDGE.as_ptr().cast::<u8>().add(last + GRANULE - size);
        ((start + last) as *mut Granule).write(window.cast::<Granule>().read());
    }
}

/// # Safety
/// The caller owns the slot at `start`, and `size` fits it.
#[inline(always)]
pub unsafe fn poison_block(start: usize, size: usize) {
    // SAFETY: as the caller promises.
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
/// The range is readable, and `len` is a multiple of a granule and not zero.
#[inline(always)]
pub unsafe fn first_damaged(start: usize, len: usize) -> Option<usize> {
    let mut found = [0; GRANULE];
    let mut add = |offset: usize| {
        // SAFETY: as the caller promises.
        let granule = unsafe { ((start + offset) as *const Granule).read() };
        found = core::array::from_fn(|index| found[index] | (granule[index] ^ POISON));
    };
    let mut offset = 0;
    while offset + 4 * GRANULE < len {
        (0..4).for_each(|index| add(offset + index * GRANULE));
        offset += 4 * GRANULE;
    }
    (0..3).for_each(|index| add((offset + index * GRANULE).min(len - GRANULE)));
    add(len - GRANULE);
    if found == [0; GRANULE] {
        return None;
    }
    // SAFETY: as the caller promises.
    (start..start + len).find(|&address| unsafe { (address as *const u8).read() } != POISON)
}
