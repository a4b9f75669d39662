//! Small blocks: a thread's cache of free slots, and how it is refilled from slabs.

use core::sync::atomic::Ordering::Relaxed;

use super::class::Class;
use super::record::Record;
use super::space::View;
use super::span::Span;
use super::{Central, Failure, Heap, Request, SHORT_BLOCK, poison};
use crate::vector::{self, CACHE_LINE};

/// A cache takes about this many bytes of one class at a time.
const REFILL_BYTES: usize = 32 << 10;
/// Recycled memory has long left the processor's cache, so it is fetched this far ahead of use.
const SLOTS_AHEAD: usize = 8;
/// Past this much of a slot, the processor's own prefetcher has caught on.
const MOST_FETCHED: usize = 1024;

/// The free slots that a cache holds among 64 neighbours.
#[derive(Clone, Copy)]
struct Group {
    free: u64,
    /// Those of them that have not been fetched.
    unfetched: u64,
    start: usize,
    stride: usize,
    records: usize,
}

impl Group {
    /// The index and the address of the lowest of some slots.
    #[inline(always)]
    fn lowest(&self, slots: u64) -> Option<(usize, usize)> {
        let index = core::num::NonZero::new(slots)?.trailing_zeros() as usize;
        Some((index, self.start + index * self.stride))
    }

    /// Fetches one more slot, as far as a block of this size reaches.
    #[inline(always)]
    fn fetch_ahead(&mut self, size: usize) {
        let Some((index, start)) = self.lowest(self.unfetched) else {
            return;
        };
        self.unfetched &= self.unfetched - 1;
        vector::prefetch(start + self.stride - 1);
        vector::prefetch(start);
        vector::prefetch(self.records + index * size_of::<Record>());
        if size > SHORT_BLOCK {
            for offset in (CACHE_LINE..self.stride.min(MOST_FETCHED)).step_by(CACHE_LINE) {
                vector::prefetch(start + offset);
            }
        } else {
            vector::prefetch(start + CACHE_LINE.min(self.stride));
            vector::prefetch(start + (2 * CACHE_LINE).min(self.stride));
        }
    }
}

/// One thread's free slots. All zero is an empty cache.
pub struct Cache([Group; Class::COUNT]);

impl Cache {
    pub const EMPTY: Self = Self(
        [Group {
            free: 0,
            unfetched: 0,
            start: 0,
            stride: 0,
            records: 0,
        }; _],
    );

    /// Allocates the lowest free slot, if the cache has one and its poison is intact.
    #[inline(always)]
    pub fn allocate(&mut self, class: Class, request: Request) -> Option<usize> {
        let group = &mut self.0[class.index()];
        let (index, start) = group.lowest(group.free)?;
        // SAFETY: the slot is this cache's alone, and its class fits the request.
        unsafe {
            if !poison::slot_intact(start, group.stride, request) {
                return None;
            }
            group.free &= group.free - 1;
            let record = &*(group.records as *const Record).add(index);
            poison::clear_block(start, request.size);
            record.set_live(request.size, request.family, request.event);
            core::hint::assert_unchecked(start != 0);
        }
        group.fetch_ahead(request.size);
        Some(start)
    }

    /// Takes the lowest free slot out of use for good, if something has written to it.
    pub(super) fn discard_damaged(&mut self, class: Class) -> Result<(), Failure> {
        let group = &mut self.0[class.index()];
        // SAFETY: slabs are mapped.
        let damage = |(_, start)| unsafe { poison::first_damaged(start, group.stride) };
        let Some(address) = group.lowest(group.free).and_then(damage) else {
            return Ok(());
        };
        group.free &= group.free - 1;
        Err(Failure::Damaged(address))
    }
}

impl Heap {
    /// Gives a cache's slots back, when its thread has ended.
    pub fn drain(&self, central: &mut Central, cache: &mut Cache) {
        for group in cache.0.iter_mut().filter(|group| group.free != 0) {
            let free = core::mem::take(&mut group.free);
            if let Some(span) = self.view.table().span_at(group.start) {
                let word = span.nearest_index(group.start) / 64;
                let was_full = span.is_full();
                span.add_free(word, free);
                if was_full {
                    central.offer(span);
                }
                self.usage
                    .remove_used(free.count_ones() as usize * span.stride);
            }
        }
    }

    /// Makes sure that the cache has a free slot.
    pub(super) fn refill(&self, cache: &mut Cache, class: Class) -> Result<(), Failure> {
        let group = &mut cache.0[class.index()];
        if group.free == 0 {
            let central = &mut *self.central.lock();
            if let Some(address) = central.damaged.take() {
                return Err(Failure::Damaged(address));
            }
            *group = self
                .take_group(central, class)
                .ok_or(Failure::OutOfMemory)?;
            (0..SLOTS_AHEAD).for_each(|_| group.fetch_ahead(group.stride));
        }
        Ok(())
    }

    fn take_group(&self, central: &mut Central, class: Class) -> Option<Group> {
        let span = central.slab_with_room(&self.view, class)?;
        let word = span.free.iter().position(|bits| bits.load(Relaxed) != 0)?;
        let all = span.free[word].load(Relaxed);
        let mut left = 0;
        if span.stride * 64 > REFILL_BYTES {
            let wanted = REFILL_BYTES.div_ceil(span.stride);
            left = (0..wanted).fold(all, |bits, _| bits & bits.wrapping_sub(1));
        }
        span.free[word].store(left, Relaxed);
        let first = span.slot(word * 64)?;
        let taken = (all ^ left).count_ones() as u16;
        (span.free_slots).store(span.free_slots.load(Relaxed) - taken, Relaxed);
        if span.is_full() {
            let (available, empty) = (
                &mut central.available[class.index()],
                central.empty[class.index()],
            );
            available.pop();
            (available.top().or(empty.top())).inspect(|next| next.fetch_header());
        }
        self.usage.add_used(usize::from(taken) * span.stride);
        Some(Group {
            free: all ^ left,
            unfetched: all ^ left,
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
        for word in 0..slots.div_ceil(64) {
            span.add_free(word, u64::MAX >> (64 - (slots - word * 64).min(64)));
        }
        span.first
            .store(view.table().address_of(first_unit) + class.lead(), Relaxed);
        span.extent.store(slots * span.stride, Relaxed);
        self.publish(view, span, first_unit, units);
        Some(span)
    }
}
