//! The header of a slab or of a large block, which is treated as a slab of one slot.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize,
};

use super::class::{Class, MAX_SLOTS};
use super::record::{Record, State};
use super::space::UNIT;
use crate::os;

/// Multiplying by a stride's reciprocal and shifting by this divides any offset in a slab.
pub const RECIPROCAL_SHIFT: u32 = 40;

pub type Bitmap = [AtomicU64; MAX_SLOTS / 64];

/// Followed in memory by a [`Record`] for each slot.
///
/// Its memory is only ever reused for another span of the same class, so that checks and reports
/// can read it without a lock. Only `has_quarantined` and the records change outside the heap's
/// lock.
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
    /// How many quarantined slots the latest sweep found a pointer to.
    pub spared: AtomicU16,
    pub class: Option<Class>,
    /// Set by every release, so that a sweep can skip the records of other slabs.
    pub has_quarantined: AtomicBool,
    /// The word of `free` before which all are zero.
    pub free_cursor: AtomicU8,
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
}

impl Slot {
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
        })
    }

    /// The slot that holds one of the span's addresses, or else the nearest.
    #[inline(always)]
    pub fn nearest_index(&self, address: usize) -> usize {
        let offset = address.saturating_sub(self.first.load(Relaxed));
        self.index_at(offset).min(usize::from(self.slots) - 1)
    }

    pub fn free_slots(&self) -> usize {
        count(&self.free)
    }
}

pub fn count(bitmap: &Bitmap) -> usize {
    let ones = |word: &AtomicU64| word.load(Relaxed).count_ones() as usize;
    bitmap.iter().map(ones).sum()
}

/// The runs of ones in a word of a bitmap.
#[inline(always)]
pub fn runs(mut bits: u64) -> impl Iterator<Item = core::ops::Range<usize>> {
    core::iter::from_fn(move || {
        let start = core::num::NonZero::new(bits)?.trailing_zeros();
        let carried = bits.wrapping_add(1 << start);
        bits &= carried;
        Some(start as usize..carried.trailing_zeros() as usize)
    })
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
    unused: core::ops::Range<usize>,
}

impl Spans {
    pub const EMPTY: Self = Self {
        spare: [SpanList::EMPTY; Class::COUNT],
        unused: 0..0,
    };

    /// A span whose slots were never used, and whose bitmaps are clear.
    pub fn take(&mut self, class: Option<Class>) -> Option<&'static Span> {
        const BATCH: usize = 256 << 10;
        if let Some(span) = self.spare[class.map_or(0, Class::index)].pop() {
            span.records().iter().for_each(Record::reset);
            span.free.iter().for_each(|word| word.store(0, Relaxed));
            return Some(span);
        }
        let slots = class.map_or(1, |class| class.slots_in(class.slab_units()));
        let len = size_of::<Span>() + slots * size_of::<Record>();
        if self.unused.len() < len {
            let start = os::map(BATCH)?.as_ptr() as usize;
            self.unused = start..start + BATCH;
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

    pub fn give_back(&mut self, span: &'static Span) {
        self.spare[span.class.map_or(0, Class::index)].push(span);
    }
}
