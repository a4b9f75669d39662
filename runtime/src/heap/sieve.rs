//! Tells a sweep quickly that a pointer leads to no condemned block.
//!
//! Nearly every pointer leads to a live block, and following it to its span takes three loads that
//! miss the cache. The sieve holds the same answers densely: one bit for each slot, and for each
//! unit the linear function that takes an address to its bit.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::class::GRANULE;
use super::space::{Table, UNIT};
use super::span::Span;
use crate::os::{self, MappedVec};

/// Enough to divide exactly any offset in a slab by any stride, both in granules.
const FRACTION_BITS: u32 = 30;
const MOST_WORDS: usize = 1 << (usize::BITS - FRACTION_BITS - u64::BITS.ilog2() - 1);
/// The first word of the bits, for units that have none of their own.
const NEVER_AND_ALWAYS: u64 = 0b10;

/// Takes the number of a granule of the heap to that of its bit.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Line {
    slope: usize,
    intercept: usize,
}

const NEVER: Line = Line {
    slope: 0,
    intercept: 0,
};
const ALWAYS: Line = Line {
    slope: 0,
    intercept: 1 << FRACTION_BITS,
};

pub struct Sieve {
    /// By unit. All zero between sweeps, so most pages of a sparse heap's are never touched.
    lines: &'static mut [Line],
    bits: MappedVec<u64>,
}

/// A sieve that is complete.
#[derive(Clone, Copy)]
pub struct Filter {
    base: usize,
    len: usize,
    lines: *const Line,
    bits: *const u64,
}

impl Sieve {
    pub const fn new() -> Self {
        Self {
            lines: &mut [],
            bits: MappedVec::EMPTY,
        }
    }

    /// Gets ready for a sweep. Without the memory to cover the heap, it lets everything through.
    pub fn reset(&mut self, table: Table) {
        self.bits.clear();
        if self.bits.push(NEVER_AND_ALWAYS).is_none() || table.len / UNIT <= self.lines.len() {
            return;
        }
        let count = (table.len / UNIT).next_power_of_two();
        let Some(start) = os::map(count * size_of::<Line>()) else {
            return;
        };
        // SAFETY: the new mapping is zeroed and ours, and an earlier call made the old one.
        unsafe {
            let lines = NonNull::slice_from_raw_parts(start.cast(), count).as_mut();
            let old = core::mem::replace(&mut self.lines, lines);
            if !old.is_empty() {
                os::unmap(NonNull::from(&mut *old).cast(), size_of_val(old));
            }
        }
    }

    /// Lets through the pointers to a span's condemned slots.
    pub fn add(&mut self, table: Table, span: &Span) {
        let line = self.copy_bits(table, span).unwrap_or(ALWAYS);
        if let Some(lines) = self.lines.get_mut(span.unit_range()) {
            lines.fill(line);
        }
    }

    /// Undoes [`Self::add`], if that was called.
    pub fn remove(&mut self, span: &Span) {
        if let Some(lines) = self.lines.get_mut(span.unit_range())
            && lines[0] != NEVER
        {
            lines.fill(NEVER);
        }
    }

    pub fn filter(&self, table: Table) -> Filter {
        let covers_heap = table.len / UNIT <= self.lines.len();
        Filter {
            base: table.base,
            len: if covers_heap { table.len } else { 0 },
            lines: self.lines.as_ptr(),
            bits: self.bits.as_ptr(),
        }
    }

    /// What lies before the first slot or after the last leads at most a few bits astray.
    fn copy_bits(&mut self, table: Table, span: &Span) -> Option<Line> {
        if span.is_large() || self.bits.len() > MOST_WORDS {
            return None;
        }
        let first_bit = self.bits.len() * 64;
        for word in 0..=usize::from(span.slots) / 64 {
            let bits = span.condemned.get(word).map(|bits| bits.load(Relaxed));
            self.bits.push(bits.unwrap_or(0))?;
        }
        let slope = (1 << FRACTION_BITS) / (span.stride / GRANULE) + 1;
        let first_granule = (span.first.load(Relaxed) - table.base) / GRANULE;
        let intercept =
            (first_bit << FRACTION_BITS).wrapping_sub(first_granule.wrapping_mul(slope));
        Some(Line { slope, intercept })
    }
}

impl Filter {
    /// `false` only if `word` points into no condemned slot.
    #[inline(always)]
    pub fn lets_through(self, word: usize) -> bool {
        let offset = word.wrapping_sub(self.base);
        if offset >= self.len {
            return true;
        }
        // SAFETY: the unit has a line, which leads each of its granules to one of the bits.
        unsafe {
            let Line { slope, intercept } = *self.lines.add(offset / UNIT);
            let product = (offset / GRANULE).wrapping_mul(slope);
            let bit = product.wrapping_add(intercept) >> FRACTION_BITS;
            *self.bits.add(bit / 64) >> (bit % 64) & 1 != 0
        }
    }
}
