//! Proofs that take a few instructions and no call. Where one fails, [`super::bounds`] decides.

use weavec_loader::abi::{MIN_REDZONE, POISON};
use weavec_loader::frames::MIN_POISON_RUN;

use super::bounds::UNBOUNDED;
use super::text::is_plainly_terminated;
use crate::heap::HEAP;
use crate::os::untagged;
use crate::vector::{LANES, Vector};
use crate::{globals, shadow, stack, thread};

/// Unwinding bounds a longer string on the stack sooner than a search does.
const LONGEST_SEARCH: usize = 1024;
/// A range that starts outside the heap and is no longer than this cannot reach a block.
const LONGEST_OUTSIDE: usize = crate::os::HUGE_PAGE;

/// What bounds the object at an address.
enum Place {
    /// A record, and poison.
    Heap,
    /// Poison alone. So many bytes are readable.
    Stack(usize),
    /// Nothing.
    Outside,
    Uncertain,
}

#[inline(always)]
fn place(address: usize) -> Place {
    if shadow::program_has_marked() {
        return Place::Uncertain;
    } else if HEAP.contains(address) {
        return Place::Heap;
    }
    let stack = thread::stack();
    let is_past_stack = || address >= stack.end && stack.contains(&stack::machine::pointer());
    if let Some(readable) = stack_above(address)
        && !stack::has_variables()
    {
        Place::Stack(readable)
    } else if (!stack::is_near(address) || is_past_stack())
        && !shadow::VIEW.marks.were_used()
        && !globals::may_hold(address)
    {
        Place::Outside
    } else {
        Place::Uncertain
    }
}

/// Whether a call may touch all of a range.
#[inline(always)]
pub fn fits(pointer: usize, len: usize) -> bool {
    // SAFETY: nothing is promised.
    unsafe { fits_or_probes(pointer, len, false) }
}

/// [`fits`], which probes a short range of the heap as guarded code would. That reads memory which
/// is about to be needed, where the records would often miss the cache.
///
/// # Safety
/// A fault at `pointer` is one that the program was about to have, unless `len` is zero.
#[inline(always)]
pub unsafe fn fits_touched(pointer: usize, len: usize) -> bool {
    // SAFETY: as the caller promises.
    unsafe { fits_or_probes(pointer, len, true) }
}

/// # Safety
/// If `is_touched`, as for [`fits_touched`].
#[inline(always)]
unsafe fn fits_or_probes(pointer: usize, len: usize, is_touched: bool) -> bool {
    let address = untagged(pointer);
    // SAFETY: mapped heap ends in poison, and the stack's bytes are readable.
    unsafe {
        match place(address) {
            Place::Heap => {
                (is_touched && probes_clean(pointer, len, MIN_REDZONE as usize))
                    || len <= heap_room(address)
            }
            Place::Stack(readable) => {
                len == 0 || len <= readable && probes_clean(pointer, len, MIN_POISON_RUN as usize)
            }
            Place::Outside => len <= LONGEST_OUTSIDE,
            Place::Uncertain => false,
        }
    }
}

/// At most how many bytes a narrow string has with its terminator, if it is sure to end inside its
/// object. That is [`UNBOUNDED`] where nothing bounds it, and then the pointer may be wild.
#[inline(always)]
pub fn string_extent(string: usize) -> Option<usize> {
    let address = untagged(string);
    match place(address) {
        Place::Heap => Some(heap_room(address)).filter(|&room| is_plainly_terminated(string, room)),
        // SAFETY: so many bytes are readable.
        Place::Stack(readable) => unsafe { clean_extent(string, readable.min(LONGEST_SEARCH)) },
        Place::Outside => Some(UNBOUNDED),
        Place::Uncertain => None,
    }
}

#[inline(always)]
pub fn is_terminated(string: usize) -> bool {
    string_extent(string).is_some()
}

/// Whether a range lies in a live block or in the stack that is in use.
pub fn is_readable(pointer: usize, len: usize) -> bool {
    let address = untagged(pointer);
    len <= heap_room(address).max(stack_above(address).unwrap_or(0))
}

/// How much of the thread's own stack lies from `address` on, if that is in the part in use.
#[inline(always)]
fn stack_above(address: usize) -> Option<usize> {
    let (here, stack) = (stack::machine::pointer(), thread::stack());
    (stack.start <= here && here <= address && address < stack.end).then(|| stack.end - address)
}

#[inline(always)]
fn heap_room(address: usize) -> usize {
    HEAP.live_end(address).map_or(0, |end| end - address)
}

/// Whether a short range surely overlaps no redzone, each of which is at least `run` bytes long.
/// The number of probes is a step function of the length, which is easier to predict than a loop.
///
/// # Safety
/// The first byte is readable, and so is any within `run` bytes after one that is not poison.
#[inline(always)]
unsafe fn probes_clean(start: usize, len: usize, run: usize) -> bool {
    let last = len.wrapping_sub(1);
    let eighth = |count: usize| {
        // SAFETY: as the caller promises, since the probes go upwards.
        unsafe { ((start + last * count / 8) as *const u8).read_volatile() != POISON }
    };
    if last <= 2 * run {
        eighth(0) && eighth(4) && eighth(8)
    } else if last <= 4 * run {
        eighth(0) && eighth(2) && eighth(4) && eighth(6) && eighth(8)
    } else {
        last <= 8 * run && (0..9).all(eighth)
    }
}

/// The bytes of a string with its terminator, if that comes before any poison.
///
/// # Safety
/// `len` bytes are readable.
#[inline(always)]
unsafe fn clean_extent(string: usize, len: usize) -> Option<usize> {
    let mut offset = 0;
    while offset + LANES <= len {
        // SAFETY: as the caller promises.
        let bytes = unsafe { Vector::load(string + offset) };
        let (zeroes, poison) = (bytes.equal_to(0), bytes.equal_to(POISON));
        if zeroes | poison != 0 {
            let first = (zeroes | poison).trailing_zeros();
            return (zeroes >> first & 1 != 0).then_some(offset + first as usize + 1);
        }
        offset += LANES;
    }
    None
}
