//! Buffers that a function is about to fill with an unknown amount of input.
//!
//! Such a call is judged as it returns. By then an overflow has destroyed the poison that proves a
//! stack redzone, so each buffer's end is found beforehand.

use arrayvec::ArrayVec;
use weavec_loader::abi::POISON;

use super::bounds::{self, UNBOUNDED};
use crate::os::{PAGE, untagged};
use crate::thread;

/// More than nearly any `scanf` or `readv` has.
const MOST: usize = 8;

/// Each buffer's start, and the first byte of poison after it.
#[derive(Default)]
pub struct Fences(ArrayVec<(usize, usize), MOST>);

impl Fences {
    /// Notes where a buffer ends, and gives whether anything bounds it.
    pub fn add(&mut self, buffer: usize) -> bool {
        let room = bounds::room(buffer);
        if room == UNBOUNDED {
            return false;
        }
        let end = buffer + room;
        let is_readable =
            (room != 0 && !end.is_multiple_of(PAGE)) || thread::stack().contains(&untagged(end));
        // The next variable may start right there, and hold the same byte by chance.
        // SAFETY: it shares a page with the buffer, or lies in a frame.
        if is_readable && unsafe { is_poison(end) } && !bounds::fits(end, 1) {
            _ = self.0.try_push((buffer, end));
        }
        true
    }

    /// The end of the buffer at `start`, if `len` bytes pass it.
    #[inline]
    pub fn passed_by(&self, start: usize, len: usize) -> Option<usize> {
        self.end_of(start).filter(|end| end - start < len)
    }

    /// The least that has been written at `start`, going by damage to the poison.
    pub fn least_written(&self, start: usize) -> usize {
        // SAFETY: `add` has read it.
        let damaged = self.end_of(start).filter(|&end| unsafe { !is_poison(end) });
        damaged.map_or(0, |end| end + 1 - start)
    }

    #[inline]
    fn end_of(&self, start: usize) -> Option<usize> {
        let fence = self.0.iter().find(|fence| fence.0 == start);
        fence.map(|fence| fence.1)
    }
}

/// # Safety
/// The byte is readable.
unsafe fn is_poison(address: usize) -> bool {
    // SAFETY: as the caller promises.
    unsafe { (address as *const u8).read_volatile() == POISON }
}
