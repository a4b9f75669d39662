//! The header of a slab or of a large block, which is treated as a slab of one slot.

use core::mem::offset_of;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, fence,
};

use super::class::{Class, MAX_SLOTS};
use super::record::{Record, State};
use super::space::UNIT;
use crate::os::{self, HUGE_PAGE, memory};
use crate::vector::{self, CACHE_LINE, Vector};

/// Multiplying by a stride's reciprocal and shifting by this divides any offset in a slab.
pub const RECIPROCAL_SHIFT: u32 = 40;

pub type Bitmap = [AtomicU64; MAX_SLOTS / 64];

/// Followed in memory by a [`Record`] for each slot, and then by a byte for each that says
/// whether it is in quarantine. Bytes can be set without a lock, and read many at a time.
///
/// Its memory is only ever reused for another span of the same class, so that checks and reports
/// can read it without a lock. Only what follows it changes outside the heap's lock.
#[repr(C, align(64))]
pub struct Span {
    /// The address of the first slot.
    pub first: AtomicUsize,
    /// The length of all slots together; for a large block, its size while live and then zero.
    pub extent: AtomicUsize,
    /// Zero for a large block.
    pub reciprocal: usize,
    /// Zero for a large block.
    pub stride: usize,
    pub next: AtomicPtr<Span>,
    /// The requested size of a large block.
    pub large_size: AtomicUsize,
    pub first_unit: AtomicU32,
    pub units: AtomicU32,
    pub slots: u16,
    /// How many bits are set in `free`.
    pub free_slots: AtomicU16,
    /// How many bits are set in `condemned`.
    pub condemned_slots: AtomicU16,
    pub class: Option<Class>,
    /// The slots that a thread's cache may take.
    pub free: Bitmap,
    /// During a sweep, the quarantined slots to which no pointer has been found.
    pub condemned: Bitmap,
}

const _: () = assert!(offset_of!(Span, free) == 64, "the hot fields share a line");

/// A slot of a span.
#[derive(Clone, Copy)]
pub struct Slot {
    pub span: &'static Span,
    pub record: &'static Record,
    pub start: usize,
    index: usize,
}

impl Slot {
    /// Call it once the block holds poison, since a sweep may then recycle it.
    #[inline(always)]
    pub fn quarantine(self) {
        // SAFETY: the slot is one of the span's.
        unsafe { self.span.quarantined().get_unchecked(self.index) }.store(true, Release);
    }

    #[inline(always)]
    pub fn size(self, state: State) -> usize {
        if self.span.is_large() {
            self.span.large_size.load(Relaxed)
        } else {
            state.small_size()
        }
    }
}

impl Span {
    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.stride == 0
    }

    /// The length of the addresses that belong to it.
    pub fn len(&self) -> usize {
        self.units.load(Relaxed) as usize * UNIT
    }

    pub fn unit_range(&self) -> Range<usize> {
        let first = self.first_unit.load(Relaxed) as usize;
        first..first + self.units.load(Relaxed) as usize
    }

    #[inline(always)]
    pub fn records(&'static self) -> &'static [Record] {
        // The allocation is larger than `Span`, so go through its exposed address.
        let start = core::ptr::from_ref(self) as usize + size_of::<Self>();
        // SAFETY: `Spans::take` put that many records there.
        unsafe { core::slice::from_raw_parts(start as *const Record, self.slots.into()) }
    }

    #[inline(always)]
    pub fn index_at(&self, offset: usize) -> usize {
        offset.wrapping_mul(self.reciprocal) >> RECIPROCAL_SHIFT
    }

    #[inline(always)]
    pub fn slot(&'static self, index: usize) -> Option<Slot> {
        Some(Slot {
            span: self,
            record: self.records().get(index)?,
            start: self.first.load(Relaxed) + index * self.stride,
            index,
        })
    }

    /// The slot that holds one of the span's addresses, or else the nearest.
    #[inline(always)]
    pub fn nearest_index(&self, address: usize) -> usize {
        let offset = address.saturating_sub(self.first.load(Relaxed));
        self.index_at(offset).min(usize::from(self.slots) - 1)
    }

    pub fn is_full(&self) -> bool {
        self.free_slots.load(Relaxed) == 0
    }

    pub fn is_unused(&self) -> bool {
        self.free_slots.load(Relaxed) == self.slots
    }

    /// Whether all that is in use is condemned.
    pub fn is_dead(&self) -> bool {
        self.free_slots.load(Relaxed) + self.condemned_slots.load(Relaxed) == self.slots
    }

    /// Makes slots free, in one word of the bitmap.
    pub fn add_free(&self, word: usize, bits: u64) {
        self.free[word].store(self.free[word].load(Relaxed) | bits, Relaxed);
        let count = self.free_slots.load(Relaxed) + bits.count_ones() as u16;
        self.free_slots.store(count, Relaxed);
    }

    pub fn clear_free(&self) {
        self.free.iter().for_each(|bits| bits.store(0, Relaxed));
        self.free_slots.store(0, Relaxed);
    }

    pub fn fetch_header(&self) {
        for offset in (0..size_of::<Self>()).step_by(CACHE_LINE) {
            vector::prefetch(core::ptr::from_ref(self) as usize + offset);
        }
    }

    pub fn fetch_quarantined(&'static self) {
        let flags = self.quarantined().as_ptr() as usize;
        for chunk in 0..=usize::from(self.slots).div_ceil(CACHE_LINE) {
            vector::prefetch(flags + chunk * CACHE_LINE);
        }
    }

    /// Condemns the slots in quarantine, and counts them.
    pub fn condemn(&'static self) -> usize {
        let mut count = 0;
        for (flags, bits) in self.quarantined().chunks(64).zip(&self.condemned) {
            let quarantined = vector::gather_masks(|first| {
                // SAFETY: the flags are padded to whole chunks. One that is set meanwhile can wait.
                unsafe { Vector::load(flags.as_ptr() as usize + first) }.equal_to(true.into())
            });
            if quarantined != 0 {
                bits.store(quarantined, Relaxed);
                count += quarantined.count_ones() as u16;
            }
        }
        fence(Acquire);
        self.condemned_slots.store(count, Relaxed);
        count.into()
    }

    /// Leaves the slot at or nearest to `address` in quarantine.
    #[cold]
    pub fn spare(&self, address: usize) {
        let index = self.nearest_index(address);
        let (bits, bit) = (&self.condemned[index / 64], 1 << (index % 64));
        if bits.load(Relaxed) & bit != 0 {
            bits.store(bits.load(Relaxed) ^ bit, Relaxed);
            (self.condemned_slots).store(self.condemned_slots.load(Relaxed) - 1, Relaxed);
        }
    }

    /// Leaves the slots that are still condemned in quarantine.
    pub fn pardon(&self) {
        (self.condemned.iter()).for_each(|bits| bits.store(0, Relaxed));
        self.condemned_slots.store(0, Relaxed);
    }

    /// Frees the slots that are still condemned, and counts them.
    pub fn recycle(&'static self) -> usize {
        let count = self.condemned_slots.load(Relaxed);
        if count == 0 {
            return 0;
        }
        for (word, flags) in self.quarantined().chunks(64).enumerate() {
            let mut bits = self.condemned[word].load(Relaxed);
            self.add_free(word, bits);
            while bits != 0 {
                flags[bits.trailing_zeros() as usize].store(false, Relaxed);
                bits &= bits - 1;
            }
        }
        self.pardon();
        count.into()
    }

    #[inline(always)]
    fn quarantined(&'static self) -> &'static [AtomicBool] {
        let start = self.records().as_ptr_range().end as usize;
        // SAFETY: `Spans::take` put that many flags there.
        unsafe { core::slice::from_raw_parts(start as *const AtomicBool, self.slots.into()) }
    }
}

/// A stack of spans, linked through `next`.
#[derive(Clone, Copy)]
pub struct SpanList(Option<&'static Span>);

impl SpanList {
    pub const EMPTY: Self = Self(None);

    pub fn top(self) -> Option<&'static Span> {
        self.0
    }

    pub fn push(&mut self, span: &'static Span) {
        let below = self
            .0
            .replace(span)
            .map_or(core::ptr::null(), core::ptr::from_ref);
        span.next.store(below.cast_mut(), Relaxed);
    }

    pub fn pop(&mut self) -> Option<&'static Span> {
        let span = self.0?;
        // SAFETY: `push` stored null or a span, and spans are never unmapped.
        self.0 = unsafe { span.next.load(Relaxed).as_ref() };
        Some(span)
    }
}

/// Allocates spans.
pub struct Spans {
    /// By class. No block has class 0, so that one is for large blocks.
    spare: [SpanList; Class::COUNT],
    unused: Range<usize>,
    batches: usize,
}

impl Spans {
    pub const EMPTY: Self = Self {
        spare: [SpanList::EMPTY; Class::COUNT],
        unused: 0..0,
        batches: 0,
    };

    /// A span whose slots were never used, and whose bitmaps are clear.
    pub fn take(&mut self, class: Option<Class>) -> Option<&'static Span> {
        if let Some(span) = self.spare[class.map_or(0, Class::index)].pop() {
            span.records().iter().for_each(Record::reset);
            span.clear_free();
            return Some(span);
        }
        let slots = class.map_or(1, |class| class.slots_in(class.slab_units()));
        let len = size_of::<Span>() + slots * size_of::<Record>() + slots.next_multiple_of(64);
        if self.unused.len() < len {
            self.unused = self.map_batch()?;
        }
        let span = self.unused.start as *mut Span;
        self.unused.start += len.next_multiple_of(align_of::<Span>());
        let stride = class.map_or(0, Class::stride);
        // SAFETY: the memory is ours for good, and zero suits the other fields and the records.
        unsafe {
            (&raw mut (*span).class).write(class);
            (*span).slots = slots as u16;
            (*span).stride = stride;
            (*span).reciprocal = class.map_or(0, |_| (1 << RECIPROCAL_SHIFT) / stride + 1);
            Some(&*span)
        }
    }

    /// Every release reads a record, so a big heap's are worth huge pages.
    fn map_batch(&mut self) -> Option<Range<usize>> {
        const SMALL_BATCH: usize = 256 << 10;
        const SMALL_BATCHES: usize = 2;
        self.batches += 1;
        if self.batches > SMALL_BATCHES {
            let start = os::claim(2 * HUGE_PAGE).next_multiple_of(HUGE_PAGE);
            if memory::map_at(start, HUGE_PAGE) {
                memory::prefer_huge_pages(start, HUGE_PAGE);
                return Some(start..start + HUGE_PAGE);
            }
        }
        let start = os::map(SMALL_BATCH)?.as_ptr() as usize;
        Some(start..start + SMALL_BATCH)
    }

    pub fn give_back(&mut self, span: &'static Span) {
        self.spare[span.class.map_or(0, Class::index)].push(span);
    }
}
