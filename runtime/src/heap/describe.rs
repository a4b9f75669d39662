//! Questions about an address. None takes a lock.

use core::sync::atomic::Ordering::Relaxed;

use super::collect::{spans, starts_span};
use super::record::{Event, Family, State};
use super::space::UNIT;
use super::span::Slot;
use super::{Central, Heap};

/// How many units away a block is still worth naming.
const SEARCH_UNITS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: usize,
    /// As requested.
    pub size: usize,
    pub family: Family,
    pub allocated: Event,
    /// `None` while the block is live.
    pub released: Option<Event>,
}

impl Block {
    fn in_slot(slot: Slot) -> Option<Self> {
        let state = slot.record.state();
        Some(Self {
            start: slot.start,
            size: slot.size(state),
            family: state.family()?,
            allocated: slot.record.allocated(),
            released: slot.record.released(),
        })
    }

    /// Lower is likelier to be the block that an access to `address` was meant for: the one that
    /// holds it, or else a live one next to it, or else the nearest.
    fn rank(&self, address: usize) -> (u8, usize) {
        let end = self.start + self.size;
        if (self.start..end.max(self.start + 1)).contains(&address) {
            return (0, 0);
        }
        let distance = self.start.saturating_sub(address) + address.saturating_sub(end);
        let adjacent = self.released.is_none() && distance <= super::class::redzone(self.size);
        (if adjacent { 1 } else { 2 }, distance)
    }
}

impl Heap {
    pub fn describe(&self, address: usize) -> Option<Block> {
        let table = self.view.table();
        if !table.contains(address) {
            return None;
        }
        let nearest_in = |probe: usize| {
            let span = table.span_at(probe)?;
            let block = |index| Block::in_slot(span.slot(index)?);
            let middle = span.nearest_index(probe);
            let before = (0..=middle).rev().find_map(block);
            let after = (middle + 1..span.slots.into()).find_map(block);
            before
                .into_iter()
                .chain(after)
                .min_by_key(|block| block.rank(address))
        };
        let unit = address / UNIT * UNIT;
        let before = (0..SEARCH_UNITS).find_map(|step| nearest_in(unit - step * UNIT - 1));
        let after = (1..=SEARCH_UNITS).find_map(|step| nearest_in(unit + step * UNIT));
        [nearest_in(address), before, after]
            .into_iter()
            .flatten()
            .min_by_key(|block| block.rank(address))
    }

    /// Visits each live block once, in no order.
    pub fn for_each_live_block(&self, central: &Central, visit: impl FnMut(Block)) {
        let table = self.view.table();
        let mut units = alloc::collections::BTreeSet::from_iter(central.in_use.iter().copied());
        units.retain(|&unit| starts_span(table, unit));
        spans(table, &alloc::vec::Vec::from_iter(units))
            .flat_map(|span| (0..span.slots.into()).filter_map(|index| span.slot(index)))
            .filter_map(Block::in_slot)
            .filter(|block| block.released.is_none())
            .for_each(visit);
    }

    /// Whether a released block holds `address`. It is much quicker than `describe`.
    pub fn is_released(&self, address: usize) -> bool {
        let span = self.view.table().span_at(address);
        let block = span.and_then(|span| Block::in_slot(span.slot(span.nearest_index(address))?));
        block.is_some_and(|block| block.released.is_some() && block.rank(address).0 == 0)
    }

    /// The end of the live block that holds `address`.
    #[inline(always)]
    pub fn live_end(&self, address: usize) -> Option<usize> {
        let span = self.view.table().span_at(address)?;
        let (first, extent) = (span.first.load(Relaxed), span.extent.load(Relaxed));
        let offset = address.wrapping_sub(first);
        if offset >= extent {
            return None;
        } else if span.is_large() {
            return Some(first + extent);
        }
        let index = span.index_at(offset);
        let state = span.records().get(index)?.state();
        let end = first + index * span.stride + state.small_size();
        (state.has(State::LIVE) && address < end).then_some(end)
    }

    /// The first byte of a range that lies in the heap but in no live block.
    #[inline]
    pub fn first_bad(&self, address: usize, len: usize) -> Option<usize> {
        let table = self.view.table();
        let bad = if table.contains(address) {
            self.live_end(address).unwrap_or(address)
        } else if address < table.base {
            table.base
        } else {
            return None;
        };
        (bad - address < len).then_some(bad)
    }
}
