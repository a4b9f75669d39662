//! The range tests behind every guard. Only this file knows what kinds of object there are.

use crate::heap::HEAP;
use crate::os::{PAGE, untagged};
use crate::{globals, shadow, stack};

/// More than any object holds.
pub const UNBOUNDED: usize = 1 << 43;

/// The first byte of a range that a call may not touch. The pointer may be wild, and memory that
/// nothing is known about passes.
#[inline(always)]
pub fn first_bad(pointer: usize, len: usize) -> Option<usize> {
    let address = untagged(pointer);
    first_bad_at(address, len).map(|bad| pointer + (bad - address))
}

#[inline(always)]
fn first_bad_at(address: usize, len: usize) -> Option<usize> {
    if HEAP.contains(address) {
        shadow::first_bad(address, len)
    } else if stack::is_near(address)
        && let Some(bad) = stack::first_bad(address, len)
    {
        Some(bad)
    } else {
        let past_global = globals::end_of(address).filter(|end| end - address < len);
        shadow::first_bad(address, past_global.map_or(len, |end| end - address)).or(past_global)
    }
}

#[inline(always)]
pub fn fits(address: usize, len: usize) -> bool {
    first_bad(address, len).is_none()
}

/// How many bytes a call may surely touch from `address` on; [`first_bad`] judges any beyond.
///
/// Unless that is [`UNBOUNDED`], a guard may read them too. Otherwise the pointer may be wild,
/// which is for the function to find out.
#[inline(always)]
pub fn room(pointer: usize) -> usize {
    let address = untagged(pointer);
    let end = if HEAP.contains(address) {
        shadow::first_bad(address, UNBOUNDED)
    } else {
        // In memory of unknown extent, only the first page can be searched for marks.
        let end = stack::limit(address).or_else(|| globals::end_of(address));
        // A global's redzone starts where the global ends, so it matters only under the pointer.
        let len = match end {
            _ if !shadow::program_has_marked() => 1,
            Some(end) => end - address,
            None => PAGE - address % PAGE,
        };
        shadow::first_bad(address, len).or(end)
    };
    end.map_or(UNBOUNDED, |end| end - address)
}
