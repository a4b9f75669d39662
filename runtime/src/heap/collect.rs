//! The heap's part of a sweep: condemn the quarantined blocks, spare those that something points
//! to, and recycle the rest.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use weavec_loader::abi::POISON;

use super::record::State;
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
        central.in_use.sort_unstable();
        let table = heap.view.table();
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

    /// Recycles what is still condemned, and keeps `keep` free bytes mapped. It gives the first
    /// address at which poison was overwritten; that block stays in quarantine.
    pub fn recycle(mut self, keep: usize) -> Option<usize> {
        let mut damaged = None;
        for span in self.spans() {
            let recycled = recycle_slots(span, &mut damaged);
            self.heap.usage.remove_used(recycled * span.stride);
        }
        self.count_retained();
        self.relist();
        self.central
            .pool
            .trim(&mut self.central.space, &self.heap.view, keep);
        damaged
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

    /// Retires the empty spans, and lists the slabs with free slots so that the lowest is on top.
    fn relist(&mut self) {
        let (table, central) = (self.table, &mut *self.central);
        central.available.fill(SpanList::EMPTY);
        for index in (0..central.in_use.len()).rev() {
            let Some(span) = span_of(table, central.in_use[index]) else {
                continue;
            };
            match span.free_slots() {
                0 => {}
                free if free < span.slots.into() => central.offer(span),
                _ => central.retire(table, span),
            }
        }
        central.in_use.retain(|unit| span_of(table, unit).is_some());
    }
}

impl Central {
    fn retire(&mut self, table: Table, span: &'static Span) {
        let first = span.first_unit.load(Relaxed) as usize;
        let units = first..first + span.units.load(Relaxed) as usize;
        table.assign(units.clone(), None);
        if span.is_large() {
            self.space.give_back(units);
        } else {
            self.pool.give_back(first, units.len());
        }
        self.spans.give_back(span);
    }
}

fn span_of(table: Table, unit: u32) -> Option<&'static Span> {
    table.span_at(table.address_of(unit as usize))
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

/// Frees a span's condemned slots, a run of neighbours at a time, and counts them.
fn recycle_slots(span: &'static Span, damaged: &mut Option<usize>) -> usize {
    let mut recycled = 0;
    for (word, (condemned, free)) in span.condemned.iter().zip(&span.free).enumerate() {
        let mut rest = condemned.load(Relaxed);
        if rest == 0 {
            continue;
        }
        condemned.store(0, Relaxed);
        let mut freed = rest;
        while rest != 0 {
            let first = rest.trailing_zeros() as usize;
            let count = (rest >> first).trailing_ones() as usize;
            let run = (u64::MAX >> (64 - count)) << first;
            rest ^= run;
            let index = word * 64 + first;
            let (start, len) = (
                span.first.load(Relaxed) + index * span.stride,
                count * span.stride,
            );
            // SAFETY: slabs are mapped, and for a large block the length is zero.
            match unsafe { poison::first_damaged(start, len) } {
                None => span.records()[index..index + count]
                    .iter()
                    .for_each(|record| record.set_recycled()),
                Some(address) => {
                    // Any later damage stays in place, for the next sweep to report.
                    if damaged.is_none() {
                        *damaged = Some(address);
                        let slot_end = span.stride - (address - start) % span.stride;
                        // SAFETY: it is the rest of a quarantined slot.
                        unsafe { poison::fill(address, slot_end, POISON) };
                    }
                    span.has_quarantined.store(true, Relaxed);
                    freed ^= run;
                }
            }
        }
        free.store(free.load(Relaxed) | freed, Relaxed);
        span.free_cursor.store(0, Relaxed);
        recycled += freed.count_ones() as usize;
    }
    recycled
}
