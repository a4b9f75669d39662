//! Small blocks: a thread's cache of free slots, and how it is refilled from slabs.

use core::sync::atomic::Ordering::Relaxed;

use super::class::Class;
use super::record::Record;
use super::space::View;
use super::span::{self, Span};
use super::{Central, Failure, Heap, Request, poison};

/// A cache takes about this many bytes of one class at a time.
const REFILL_BYTES: usize = 32 << 10;

/// The free slots that a cache holds among 64 neighbours.
#[derive(Clone, Copy)]
struct Group {
    free: u64,
    start: usize,
    stride: usize,
    records: usize,
}

/// One thread's free slots. All zero is an empty cache.
pub struct Cache([Group; Class::COUNT]);

impl Cache {
    pub const EMPTY: Self = Self(
        [Group {
            free: 0,
            start: 0,
            stride: 0,
            records: 0,
        }; _],
    );

    /// Allocates the lowest free slot, if the cache has one.
    #[inline(always)]
    pub fn allocate(&mut self, class: Class, request: Request) -> Option<usize> {
        let group = &mut self.0[class.index()];
        let index = core::num::NonZero::new(group.free)?.trailing_zeros() as usize;
        group.free &= group.free - 1;
        let start = group.start + index * group.stride;
        // SAFETY: the slot was this cache's alone, and its class fits the request.
        unsafe {
            let record = &*(group.records as *const Record).add(index);
            record.set_live(request.size, request.family, request.event);
            poison::clear_block(start, request.size);
            core::hint::assert_unchecked(start != 0);
        }
        Some(start)
    }
}

impl Heap {
    /// Gives a cache's slots back, when its thread has ended.
    pub fn drain(&self, central: &mut Central, cache: &mut Cache) {
        for group in cache.0.iter_mut().filter(|group| group.free != 0) {
            let free = core::mem::take(&mut group.free);
            if let Some(span) = self.view.table().span_at(group.start) {
                let word = span.nearest_index(group.start) / 64;
                let was_full = span.free_slots() == 0;
                span.free[word].fetch_or(free, Relaxed);
                span.free_cursor.store(0, Relaxed);
                if was_full {
                    central.offer(span);
                }
                self.usage
                    .remove_used(free.count_ones() as usize * span.stride);
            }
        }
    }

    /// Verifies the slots outside the lock, which also brings them into the processor's cache.
    pub(super) fn refill(&self, cache: &mut Cache, class: Class) -> Result<(), Failure> {
        let group = {
            let central = &mut *self.central.lock();
            if let Some(address) = central.damaged.take() {
                return Err(Failure::Damaged(address));
            }
            self.take_group(central, class)
                .ok_or(Failure::OutOfMemory)?
        };
        for run in span::runs(group.free) {
            let start = group.start + run.start * group.stride;
            // SAFETY: slabs are mapped.
            if let Some(address) = unsafe { poison::first_damaged(start, run.len() * group.stride) }
            {
                return Err(Failure::Damaged(address));
            }
        }
        cache.0[class.index()] = group;
        Ok(())
    }

    fn take_group(&self, central: &mut Central, class: Class) -> Option<Group> {
        let span = central.slab_with_room(&self.view, class)?;
        let next_word =
            |from: usize| (from..span.free.len()).find(|&word| span.free[word].load(Relaxed) != 0);
        let word = next_word(span.free_cursor.load(Relaxed).into())?;
        let all = span.free[word].load(Relaxed);
        let mut left = 0;
        if span.stride * 64 > REFILL_BYTES {
            let wanted = REFILL_BYTES.div_ceil(span.stride);
            left = (0..wanted).fold(all, |bits, _| bits & bits.wrapping_sub(1));
        }
        span.free[word].store(left, Relaxed);
        match next_word(word) {
            Some(next) => span.free_cursor.store(next as u8, Relaxed),
            None => drop(central.available[class.index()].pop()),
        }
        let first = span.slot(word * 64)?;
        self.usage
            .add_used((all ^ left).count_ones() as usize * span.stride);
        Some(Group {
            free: all ^ left,
            start: first.start,
            stride: span.stride,
            records: core::ptr::from_ref(first.record) as usize,
        })
    }
}

impl Central {
    /// Lists a slab that has free slots.
    pub(super) fn offer(&mut self, span: &'static Span) {
        if let Some(class) = span.class {
            self.available[class.index()].push(span);
        }
    }

    /// The slab on top of the class's available ones.
    fn slab_with_room(&mut self, view: &View, class: Class) -> Option<&'static Span> {
        self.available[class.index()].top().or_else(|| {
            let span = self.empty[class.index()]
                .pop()
                .or_else(|| self.new_slab(view, class))?;
            self.offer(span);
            Some(span)
        })
    }

    fn new_slab(&mut self, view: &View, class: Class) -> Option<&'static Span> {
        let units = class.slab_units();
        while self.pool.find(units).is_none() && self.retire_empty_slab(view.table()) {}
        let span = self.new_span(Some(class))?;
        let Some(first_unit) = self.pool.take(&mut self.space, view, units) else {
            self.spans.give_back(span);
            return None;
        };
        let slots = usize::from(span.slots);
        for (word, bits) in span.free.iter().enumerate().take(slots.div_ceil(64)) {
            bits.store(u64::MAX >> (64 - (slots - word * 64).min(64)), Relaxed);
        }
        span.free_cursor.store(0, Relaxed);
        span.first
            .store(view.table().address_of(first_unit) + class.lead(), Relaxed);
        span.extent.store(slots * span.stride, Relaxed);
        self.publish(view, span, first_unit, units);
        Some(span)
    }
}
