//! The heap's addresses, dealt out in units, and the table from each unit to its span.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::span::Span;
use crate::os::{self, HUGE_PAGE, MappedVec, memory, page_size};

pub const UNIT: usize = 16 << 10;
/// Never dealt out, so that a wild access just outside the first or last block is caught too.
const MARGIN_UNITS: usize = HUGE_PAGE / UNIT;

/// The fewest units that can be mapped on their own.
#[inline(always)]
pub fn units_per_mapping() -> usize {
    page_size().div_ceil(UNIT)
}

/// What a check needs to find an address's span, without a lock. All zero is an empty heap.
#[repr(C)]
pub struct View {
    pub base: AtomicUsize,
    /// Only grows. Below it, an address with no span holds poison or is unmapped.
    pub len: AtomicUsize,
    pub table: AtomicPtr<AtomicPtr<Span>>,
}

impl View {
    pub const fn empty() -> Self {
        Self {
            base: AtomicUsize::new(0),
            len: AtomicUsize::new(0),
            table: AtomicPtr::new(core::ptr::null_mut()),
        }
    }

    /// The table as it is now.
    #[inline(always)]
    pub fn table(&self) -> Table {
        Table {
            len: self.len.load(Acquire),
            base: self.base.load(Relaxed),
            entries: self.table.load(Relaxed),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Table {
    pub base: usize,
    pub len: usize,
    entries: *const AtomicPtr<Span>,
}

impl Table {
    #[inline(always)]
    pub fn contains(self, address: usize) -> bool {
        address.wrapping_sub(self.base) < self.len
    }

    #[inline(always)]
    fn entry(self, address: usize) -> Option<&'static AtomicPtr<Span>> {
        // SAFETY: the entries for `len` bytes are mapped for good.
        self.contains(address)
            .then(|| unsafe { &*self.entries.add((address - self.base) / UNIT) })
    }

    #[inline(always)]
    pub fn span_at(self, address: usize) -> Option<&'static Span> {
        // SAFETY: an entry is null or a span, and spans are never unmapped.
        unsafe { self.entry(address)?.load(Acquire).as_ref() }
    }

    pub fn address_of(self, unit: usize) -> usize {
        self.base + unit * UNIT
    }

    pub fn start_of(self, span: &Span) -> usize {
        self.address_of(span.first_unit.load(Relaxed) as usize)
    }

    /// Makes `units` lead to `span`, or to nothing.
    pub fn assign(self, units: Range<usize>, span: Option<&'static Span>) {
        let span = span.map_or(core::ptr::null(), core::ptr::from_ref);
        for entry in units.filter_map(|unit| self.entry(self.address_of(unit))) {
            entry.store(span.cast_mut(), Release);
        }
    }
}

/// Deals out unmapped units, lowest first.
pub struct Space {
    capacity: usize,
    /// Starts and ends of the free runs below `top`, in order and not touching.
    holes: MappedVec<(usize, usize)>,
    top: usize,
    table_len: usize,
}

impl Space {
    pub const fn new(capacity: usize) -> Self {
        Self {
            capacity,
            holes: MappedVec::EMPTY,
            top: MARGIN_UNITS,
            table_len: 0,
        }
    }

    /// Takes `count` units. `alignment` is in units, and at most a huge page.
    pub fn take(&mut self, view: &View, count: usize, alignment: usize) -> Option<usize> {
        self.holes.reserve()?;
        let fits =
            |&(start, end): &(usize, usize)| start.next_multiple_of(alignment) + count <= end;
        let (start, end) = match self.holes.iter().position(fits) {
            Some(index) => {
                let hole = self.holes[index];
                self.holes.remove(index);
                hole
            }
            None => {
                let top = self.top.next_multiple_of(alignment) + count;
                self.cover(view, top + MARGIN_UNITS)?;
                (core::mem::replace(&mut self.top, top), top)
            }
        };
        let first = start.next_multiple_of(alignment);
        self.give_back(start..first);
        self.give_back(first + count..end);
        Some(first)
    }

    /// Takes back units that are unmapped. With no memory to note them in, they are lost.
    pub fn give_back(&mut self, units: Range<usize>) {
        let Range { mut start, mut end } = units;
        if start == end {
            return;
        }
        let mut index = self.holes.partition_point(|hole| hole.0 < start);
        if self.holes.get(index).is_some_and(|next| next.0 == end) {
            end = self.holes[index].1;
            self.holes.remove(index);
        }
        if index > 0 && self.holes[index - 1].1 == start {
            index -= 1;
            start = self.holes[index].0;
            self.holes.remove(index);
        }
        if end == self.top {
            self.top = start;
        } else {
            self.holes.insert(index, (start, end));
        }
    }

    /// Extends the view to `units`.
    fn cover(&mut self, view: &View, units: usize) -> Option<()> {
        const ENTRY: usize = size_of::<usize>();
        const CHEAP_TABLE_GROWTH: usize = 4 << 20;
        let capacity = self.capacity.min(os::largest_claim());
        if units > capacity / UNIT {
            return None;
        }
        if view.base.load(Relaxed) == 0 {
            let base = os::claim(capacity + HUGE_PAGE).next_multiple_of(HUGE_PAGE);
            view.base.store(base, Relaxed);
            view.table
                .store(os::claim(capacity / UNIT * ENTRY) as _, Relaxed);
        }
        let table_len = (units * ENTRY).next_multiple_of(page_size());
        if table_len > self.table_len {
            // The table never shrinks, so it must not grow for a request that is bound to fail.
            if table_len - self.table_len > CHEAP_TABLE_GROWTH {
                let first = self.top.next_multiple_of(units_per_mapping());
                memory::could_map(view.table().address_of(first), (units - first) * UNIT)
                    .then_some(())?;
            }
            let end = view.table.load(Relaxed) as usize + self.table_len;
            memory::map_at(end, table_len - self.table_len).then_some(())?;
            self.table_len = table_len;
        }
        view.len.fetch_max(units * UNIT, Release);
        Some(())
    }
}
