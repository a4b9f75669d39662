//! Writing and verifying the poison that unaddressable heap bytes hold.

use weavec_loader::abi::POISON;

use super::Request;
use super::class::{GRANULE, LINEAR_LIMIT};
use crate::vector::Vector;

type Granule = [u8; GRANULE];

/// A granule of zeroes and then one of poison: a window on it is a block's last granule.
static EDGE: [Granule; 2] = [[0; GRANULE], [POISON; GRANULE]];

/// The largest block that is filled without a call. Up to here, a class is a granule wide.
pub const SHORT_BLOCK: usize = LINEAR_LIMIT - GRANULE;

/// The offset of the last granule that a block touches.
#[inline(always)]
fn last_granule(size: usize) -> usize {
    size.saturating_sub(1) / GRANULE * GRANULE
}

/// Visits the offset of each granule that a short block touches. Visiting some twice takes the
/// place of a loop, whose length would be mispredicted.
#[inline(always)]
fn for_each_granule(size: usize, mut visit: impl FnMut(usize)) {
    let last = last_granule(size);
    let mut from_both_ends = |offset: usize| {
        visit(offset);
        visit(last - offset);
    };
    from_both_ends(0);
    if size <= 4 * GRANULE {
        return from_both_ends(last / (2 * GRANULE) * GRANULE);
    }
    for index in 1..4 {
        from_both_ends(index * GRANULE);
    }
    if size > 8 * GRANULE {
        for index in 4..8 {
            from_both_ends(index * GRANULE);
        }
    }
}

/// Fills the granules that a block touches.
///
/// # Safety
/// The caller owns the slot at `start`, and `size` fits it.
#[inline(always)]
unsafe fn fill_granules(start: usize, size: usize, byte: u8) {
    // SAFETY: the rest of the last granule is redzone.
    unsafe {
        if size <= SHORT_BLOCK {
            for_each_granule(size, |offset| {
                ((start + offset) as *mut Granule).write([byte; GRANULE]);
            });
        } else {
            fill(start, size.next_multiple_of(GRANULE), byte);
        }
    }
}

/// Zeroes exactly `size` bytes of a poisoned slot.
///
/// # Safety
/// The caller owns the slot at `start`, and `size` fits it.
#[inline(always)]
pub unsafe fn clear_block(start: usize, size: usize) {
    let last = last_granule(size);
    // SAFETY: the window lies in `EDGE`, and the last granule in the slot.
    unsafe {
        fill_granules(start, size, 0);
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

/// Gathers what differs from poison in any number of granules, to be tested once.
struct Damage(Vector);

impl Damage {
    #[inline(always)]
    fn none() -> Self {
        Self(Vector::repeat(0))
    }

    /// # Safety
    /// The granule's worth of bytes at `start` is readable.
    #[inline(always)]
    unsafe fn add(&mut self, start: usize) {
        // SAFETY: as the caller promises.
        self.0 = self
            .0
            .or(unsafe { Vector::load(start) }.xor(Vector::repeat(POISON)));
    }

    #[inline(always)]
    fn is_none(&self) -> bool {
        self.0.equal_to(0) == (1 << GRANULE) - 1
    }
}

/// Whether the bytes on both sides of a block still hold poison.
///
/// # Safety
/// The block is mapped, with its redzones.
#[inline(always)]
pub unsafe fn edges_intact(start: usize, size: usize) -> bool {
    let mut damage = Damage::none();
    // SAFETY: each redzone is at least a granule long.
    unsafe {
        damage.add(start - GRANULE);
        damage.add(start + size);
    }
    damage.is_none()
}

/// Whether a free slot, which was chosen for this request, is all poison.
///
/// # Safety
/// The slot is mapped.
#[inline(always)]
pub unsafe fn slot_intact(start: usize, stride: usize, request: Request) -> bool {
    // SAFETY: without extra alignment, a short block's slot has just one granule more.
    unsafe {
        if request.size > SHORT_BLOCK || request.alignment > GRANULE {
            return first_damaged(start, stride).is_none();
        }
        let mut damage = Damage::none();
        for_each_granule(request.size, |offset| damage.add(start + offset));
        damage.add(start + last_granule(request.size) + GRANULE);
        damage.is_none()
    }
}

/// The first byte of a range that is not poison.
///
/// # Safety
/// The range is readable, and `len` is a multiple of a granule and not zero.
pub unsafe fn first_damaged(start: usize, len: usize) -> Option<usize> {
    let mut damage = Damage::none();
    // SAFETY: as the caller promises.
    let mut add = |offset: usize| unsafe { damage.add(start + offset) };
    let mut offset = 0;
    while offset + 4 * GRANULE < len {
        (0..4).for_each(|index| add(offset + index * GRANULE));
        offset += 4 * GRANULE;
    }
    (0..3).for_each(|index| add((offset + index * GRANULE).min(len - GRANULE)));
    add(len - GRANULE);
    if damage.is_none() {
        return None;
    }
    // SAFETY: as the caller promises.
    (start..start + len).find(|&address| unsafe { (address as *const u8).read() } != POISON)
}
