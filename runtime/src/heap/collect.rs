//! The heap's part of a sweep: condemn the quarantined blocks, spare those that something points
//! to, and recycle the rest.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::sieve::Filter;
use super::space::Table;
use super::span::{Span, SpanList};
use super::{Central, Heap, poison};

/// A sweep in progress. Blocks released after it began are left for the next one.
pub struct Collection<'a> {
    heap: &'a Heap,
    central: &'a mut Central,
    table: Table,
    /// What was in quarantine at the start, less what has been recycled.
    retained: Bytes,
}

#[derive(Default)]
struct Bytes {
    small: usize,
    large: usize,
}

/// Spares the blocks that it is shown pointers to.
#[derive(Clone, Copy)]
pub struct Marker {
    table: Table,
    filter: Filter,
}

impl Marker {
    /// The only values worth showing.
    pub fn addresses(self) -> Range<usize> {
        self.table.base..self.table.base + self.table.len
    }

    /// A pointer into the redzone after a block counts, and so does one just past its end.
    #[inline(always)]
    pub fn mark(self, word: usize) {
        if self.filter.lets_through(word)
            && let Some(span) = self.table.span_at(word)
        {
            span.spare(word);
        }
    }
}

impl<'a> Collection<'a> {
    pub fn begin(heap: &'a Heap, central: &'a mut Central) -> Self {
        heap.usage.start_sweep();
        let table = heap.view.table();
        let (mut previous, mut retained) = (None, Bytes::default());
        central.in_use.sort_unstable();
        let is_kept = |unit| previous.replace(unit) != Some(unit) && starts_span(table, unit);
        central.in_use.retain(is_kept);
        central.sieve.reset(table);
        for span in spans(table, &central.in_use) {
            if let count @ 1.. = span.condemn() {
                retained.small += count * span.stride;
                retained.large += span.large_size.load(Relaxed);
                central.sieve.add(table, span);
            }
        }
        Self {
            heap,
            central,
            table,
            retained,
        }
    }

    pub fn marker(&self) -> Marker {
        Marker {
            table: self.table,
            filter: self.central.sieve.filter(self.table),
        }
    }

    /// Visits memory that covers every live block, and says whether its pages may be untouched.
    /// Neighbouring slabs come as one range: what is not live in them is poison, and no pointer.
    pub fn for_each_live_range(&self, mut visit: impl FnMut(Range<usize>, bool)) {
        let mut slabs = 0..0;
        for span in self.spans() {
            let start = self.table.start_of(span);
            if span.is_large() {
                let first = span.first.load(Relaxed);
                visit(first..first + span.extent.load(Relaxed), true);
            } else if !span.is_dead() {
                if start != slabs.end {
                    visit(core::mem::replace(&mut slabs, start..start), false);
                }
                slabs.end += span.len();
            }
        }
        visit(slabs, false);
    }

    /// Ends a sweep that may have missed a pointer, recycling nothing.
    pub fn abandon(mut self) {
        self.finish(|span| {
            span.pardon();
            0
        });
    }

    /// Recycles what is still condemned, and keeps `keep` free bytes mapped. Poison is verified
    /// later, when the memory is about to be used and has to be fetched anyway.
    pub fn recycle(mut self, keep: usize) {
        // These have not been needed since the last sweep.
        while self.central.retire_empty_slab(self.table) {}
        let unused = self.finish(Span::recycle);
        self.relist(unused.saturating_sub(keep));
        self.central
            .pool
            .trim(&mut self.central.space, &self.heap.view, keep);
    }

    fn spans(&self) -> impl Iterator<Item = &'static Span> {
        spans(self.table, &self.central.in_use)
    }

    /// Has `free` free and count some slots of each span, and gives the bytes of the empty slabs.
    fn finish(&mut self, free: impl Fn(&'static Span) -> usize) -> usize {
        let (mut freed, mut unused) = (0, 0);
        for span in spans(self.table, &self.central.in_use) {
            self.central.sieve.remove(span);
            let count = free(span);
            freed += count * span.stride;
            self.retained.large -= count * span.large_size.load(Relaxed);
            if !span.is_large() && span.is_unused() {
                unused += span.len();
            }
        }
        let usage = &self.heap.usage;
        usage.remove_used(freed);
        usage.set_retained(self.retained.small - freed, self.retained.large);
        unused
    }

    /// Lists the slabs that have free slots, with the lowest on top, and retires `surplus` bytes of
    /// empty ones.
    fn relist(&mut self, mut surplus: usize) {
        let (table, central) = (self.table, &mut *self.central);
        central.available.fill(SpanList::EMPTY);
        for index in (0..central.in_use.len()).rev() {
            let Some(span) = table.span_at(table.address_of(central.in_use[index] as usize)) else {
                continue;
            };
            match span.class {
                _ if span.is_full() => {}
                None => central.retire(table, span),
                Some(_) if !span.is_unused() => central.offer(span),
                Some(class) if surplus == 0 => central.empty[class.index()].push(span),
                Some(_) => {
                    surplus = surplus.saturating_sub(span.len());
                    central.retire(table, span);
                }
            }
        }
    }
}

impl Central {
    /// Gives some empty slab's memory to the pool, for any class to use.
    pub(super) fn retire_empty_slab(&mut self, table: Table) -> bool {
        let span = self.empty.iter_mut().find_map(SpanList::pop);
        span.map(|span| self.retire(table, span)).is_some()
    }

    fn retire(&mut self, table: Table, span: &'static Span) {
        let units = span.unit_range();
        if span.is_large() {
            self.space.give_back(units.clone());
        } else {
            // SAFETY: slabs are mapped.
            let damaged = unsafe { poison::first_damaged(table.start_of(span), span.len()) };
            if let Some(address) = damaged {
                // The slab is set aside for good, so that a report can describe it.
                span.clear_free();
                self.damaged.get_or_insert(address);
                return;
            }
            self.pool.give_back(units.start, units.len());
        }
        table.assign(units, None);
        self.spans.give_back(span);
    }
}

/// `false` if the span that began at this unit has been retired. It reads only the table.
pub(super) fn starts_span(table: Table, unit: u32) -> bool {
    let at = |unit: u32| {
        table
            .span_at(table.address_of(unit as usize))
            .map(core::ptr::from_ref)
    };
    at(unit).is_some() && at(unit) != at(unit - 1)
}

/// A big heap's spans are not in the processor's cache, so each is fetched in two steps ahead of use.
pub(super) fn spans(table: Table, first_units: &[u32]) -> impl Iterator<Item = &'static Span> {
    const AHEAD: usize = 8;
    let span_at =
        move |index: usize| table.span_at(table.address_of(*first_units.get(index)? as usize));
    (0..first_units.len()).filter_map(move |index| {
        span_at(index + 2 * AHEAD).inspect(|span| span.fetch_header());
        span_at(index + AHEAD).inspect(|span| span.fetch_quarantined());
        span_at(index)
    })
}
