//! The heap's part of a sweep: condemn the quarantined blocks, spare those that something points
//! to, and recycle the rest.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::record::{Record, State};
use super::space::Table;
use super::span::{self, Span, SpanList};
use super::{Central, Heap, poison};

/// A sweep in progress. Blocks released after it began are left for the next one.
pub struct Collection<'a> {
    heap: &'a Heap,
    central: &'a mut Central,
    table: Table,
}

/// Spares the blocks that it is shown pointers to.
#[derive(Clone, Copy)]
pub struct Marker(Table);

impl Marker {
    /// The only values worth showing.
    pub fn addresses(self) -> Range<usize> {
        self.0.base..self.0.base + self.0.len
    }

    /// A pointer into a block's redzone counts, and so does one just past its end.
    #[inline(always)]
    pub fn mark(self, word: usize) {
        if let Some(span) = self.0.span_at(word) {
            let index = span.nearest_index(word);
            let bits = &span.condemned[index / 64 % span.condemned.len()];
            let (old, bit) = (bits.load(Relaxed), 1 << (index % 64));
            if old & bit != 0 {
                bits.store(old ^ bit, Relaxed);
                span.has_quarantined.store(true, Relaxed);
                span.spared.store(span.spared.load(Relaxed) + 1, Relaxed);
            }
        }
    }
}

impl<'a> Collection<'a> {
    pub fn begin(heap: &'a Heap, central: &'a mut Central) -> Self {
        heap.usage.start_sweep();
        let table = heap.view.table();
        central.in_use.sort_unstable();
        let mut previous = None;
        central
            .in_use
            .retain(|unit| previous.replace(unit) != Some(unit) && span_of(table, unit).is_some());
        let collection = Self {
            heap,
            central,
            table,
        };
        collection.spans().for_each(condemn);
        collection
    }

    pub fn marker(&self) -> Marker {
        Marker(self.table)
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
            } else if span.free_slots() + span::count(&span.condemned) < span.slots.into() {
                if start != slabs.end {
                    visit(core::mem::replace(&mut slabs, start..start), false);
                }
                slabs.end += span.len();
            }
        }
        visit(slabs, false);
    }

    /// Ends a sweep that may have missed a pointer, recycling nothing.
    pub fn abandon(self) {
        for span in self.spans() {
            let condemned = span::count(&span.condemned) as u16;
            if condemned > 0 {
                span.condemned
                    .iter()
                    .for_each(|bits| bits.store(0, Relaxed));
                span.spared.fetch_add(condemned, Relaxed);
                span.has_quarantined.store(true, Relaxed);
            }
        }
        self.count_retained();
    }

    /// Recycles what is still condemned, and keeps `keep` free bytes mapped. Poison is verified
    /// later, when the memory is about to be used and has to be fetched anyway.
    pub fn recycle(mut self, keep: usize) {
        // These have not been needed since the last sweep.
        while self.central.retire_empty_slab(self.table) {}
        for span in self.spans() {
            self.heap
                .usage
                .remove_used(recycle_slots(span) * span.stride);
        }
        self.count_retained();
        self.relist(keep);
        self.central
            .pool
            .trim(&mut self.central.space, &self.heap.view, keep);
    }

    fn spans(&self) -> impl Iterator<Item = &'static Span> {
        self.central
            .in_use
            .iter()
            .filter_map(|&unit| span_of(self.table, unit))
    }

    fn count_retained(&self) {
        let (mut small, mut large) = (0, 0);
        for span in self.spans() {
            let spared = usize::from(span.spared.load(Relaxed));
            small += spared * span.stride;
            large += spared * span.large_size.load(Relaxed);
        }
        self.heap.usage.set_retained(small, large);
    }

    /// Lists the slabs that have free slots, with the lowest on top, and retires the empty spans
    /// beyond `keep` bytes.
    fn relist(&mut self, keep: usize) {
        let (table, central) = (self.table, &mut *self.central);
        let is_empty = |span: &Span| span.free_slots() == usize::from(span.slots);
        let spans = central
            .in_use
            .iter()
            .filter_map(|&unit| span_of(table, unit));
        let empty_slabs = spans.filter(|span| !span.is_large() && is_empty(span));
        let mut surplus = empty_slabs
            .map(Span::len)
            .sum::<usize>()
            .saturating_sub(keep);
        central.available.fill(SpanList::EMPTY);
        for index in (0..central.in_use.len()).rev() {
            let Some(span) = span_of(table, central.in_use[index]) else {
                continue;
            };
            match span.class {
                _ if span.free_slots() == 0 => {}
                None => central.retire(table, span),
                Some(_) if !is_empty(span) => central.offer(span),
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
        let first = span.first_unit.load(Relaxed) as usize;
        let units = first..first + span.units.load(Relaxed) as usize;
        if span.is_large() {
            self.space.give_back(units.clone());
        } else {
            // SAFETY: slabs are mapped.
            let damaged = unsafe { poison::first_damaged(table.start_of(span), span.len()) };
            if let Some(address) = damaged {
                // The slab is set aside for good, so that a report can describe it.
                span.free.iter().for_each(|bits| bits.store(0, Relaxed));
                self.damaged.get_or_insert(address);
                return;
            }
            self.pool.give_back(first, units.len());
        }
        table.assign(units, None);
        self.spans.give_back(span);
    }
}

/// `None` if the span that began at this unit has been retired.
pub(super) fn span_of(table: Table, unit: u32) -> Option<&'static Span> {
    let span = table.span_at(table.address_of(unit as usize));
    span.filter(|span| span.first_unit.load(Relaxed) == unit)
}

fn condemn(span: &'static Span) {
    span.spared.store(0, Relaxed);
    if span.has_quarantined.load(Relaxed) && span.has_quarantined.swap(false, SeqCst) {
        for (records, bits) in span.records().chunks(64).zip(&span.condemned) {
            let quarantined = records.iter().rev().fold(0, |bits, record| {
                bits << 1 | u64::from(record.state().has(State::QUARANTINED))
            });
            bits.store(quarantined, Relaxed);
        }
    }
}

/// Frees a span's condemned slots, and counts them.
fn recycle_slots(span: &'static Span) -> usize {
    let mut recycled = 0;
    for ((records, condemned), free) in span
        .records()
        .chunks(64)
        .zip(&span.condemned)
        .zip(&span.free)
    {
        let bits = condemned.load(Relaxed);
        if bits != 0 {
            span::runs(bits).for_each(|run| records[run].iter().for_each(Record::set_recycled));
            condemned.store(0, Relaxed);
            free.store(free.load(Relaxed) | bits, Relaxed);
            span.free_cursor.store(0, Relaxed);
            recycled += bits.count_ones() as usize;
        }
    }
    recycled
}
