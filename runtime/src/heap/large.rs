//! Large blocks. Each has pages of its own, which are unmapped as soon as it is released.
//!
//! A span's units hold, in order: nothing (only for an alignment above a unit), a page of poison,
//! the block, poison up to the end of a unit, and nothing (room for `realloc` to grow into).

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use weavec_loader::abi::POISON;

use super::class::MAX_REDZONE;
use super::pages::{LargePages, advise_page_size};
use super::record::{Event, State};
use super::space::{UNIT, units_per_mapping};
use super::span::Slot;
use super::{Central, Heap, Request, poison};
use crate::os::{memory, page_size};

/// The pages of a live block with its redzones.
pub(super) fn mapped_range(start: usize, size: usize) -> Range<usize> {
    start - page_size()..(start + size + MAX_REDZONE).next_multiple_of(units_per_mapping() * UNIT)
}

/// # Safety
/// The block's [`mapped_range`] is mapped, and the caller owns it.
unsafe fn poison_tail(start: usize, size: usize) {
    let end = start + size;
    // SAFETY: as the caller promises.
    unsafe { poison::fill(end, mapped_range(start, size).end - end, POISON) };
}

impl Heap {
    pub(super) fn allocate_large(&self, central: &mut Central, request: Request) -> Option<usize> {
        self.place_large(central, request, 0, LargePages::provide)
    }

    /// Gives a block's pages a new address, so that stale pointers fault and nothing is copied.
    pub(super) fn move_large(&self, old: Slot, request: Request) -> Option<usize> {
        let central = &mut *self.central.lock_unless_mine()?;
        let state = old.record.state();
        let old_size = old.size(state);
        let from = mapped_range(old.start, old_size);
        let start = self.place_large(central, request, request.size / 4, |_, to| {
            let kept = from.len().min(to.len());
            // SAFETY: the old block is being released, and the new addresses are vacant.
            unsafe {
                if !memory::move_pages(from.start, kept, to.start, to.len()) {
                    return false;
                }
                memory::unmap_at(from.start + kept, from.len() - kept);
                poison::fill(
                    to.start + page_size() + old_size,
                    (kept - page_size()).saturating_sub(old_size),
                    0,
                );
            }
            true
        })?;
        self.note_released(old, state, request.event);
        old.quarantine();
        Some(start)
    }

    /// Changes a block's size within its span.
    pub(super) fn resize_large(&self, slot: Slot, old_size: usize, size: usize) -> Option<()> {
        let _central = self.central.lock_unless_mine()?;
        let old_end = mapped_range(slot.start, old_size).end;
        let end = mapped_range(slot.start, size).end;
        let room_end = self.view.table().start_of(slot.span) + slot.span.len();
        if end > room_end || (end > old_end && !memory::map_at(old_end, end - old_end)) {
            return None;
        }
        // SAFETY: all of it lies in the caller's block or its redzone.
        unsafe {
            if end < old_end && !memory::unmap_at(end, old_end - end) {
                return None;
            }
            if size > old_size {
                let tail = slot.start + old_size;
                poison::fill(tail, (slot.start + size).min(old_end) - tail, 0);
            }
            if size < old_size || end != old_end {
                poison_tail(slot.start, size);
            }
        }
        slot.span.large_size.store(size, Relaxed);
        slot.span.extent.store(size, Relaxed);
        self.usage.remove_used(old_size);
        self.usage.add_used(size);
        Some(())
    }

    /// A handler that interrupted the allocator cannot take the lock, and leaks the block.
    pub(super) fn release_large(&self, slot: Slot, state: State, event: Event) {
        let Some(mut central) = self.central.lock_unless_mine() else {
            return;
        };
        let size = slot.size(state);
        let pages = mapped_range(slot.start, size);
        // SAFETY: the block is being released.
        unsafe {
            if central.large_pages.take_back(pages) {
                slot.quarantine();
            } else {
                // The process is out of mappings, so the block stays mapped and is never reused.
                poison::fill(slot.start, size, POISON);
            }
        }
        self.note_released(slot, state, event);
    }

    fn note_released(&self, slot: Slot, state: State, event: Event) {
        slot.span.extent.store(0, Relaxed);
        slot.record.set_released(state, event);
        self.usage.release_large(slot.size(state));
    }

    /// Finds addresses for a block, has `map` provide the pages, and poisons the redzones.
    fn place_large(
        &self,
        central: &mut Central,
        request: Request,
        room_to_grow: usize,
        map: impl FnOnce(&mut LargePages, Range<usize>) -> bool,
    ) -> Option<usize> {
        let Request {
            size, alignment, ..
        } = request;
        let lead = alignment.max(page_size());
        let len = size
            .checked_add(lead)?
            .checked_add(room_to_grow + MAX_REDZONE)?;
        let units = len.div_ceil(UNIT).next_multiple_of(units_per_mapping());
        let span = central.new_span(None)?;
        let Some(first_unit) = central.space.take(&self.view, units, units_per_mapping()) else {
            central.spans.give_back(span);
            return None;
        };
        let start = (self.view.table().address_of(first_unit) + page_size()).next_multiple_of(lead);
        let pages = mapped_range(start, size);
        if !map(&mut central.large_pages, pages.clone()) {
            central.space.give_back(first_unit..first_unit + units);
            central.spans.give_back(span);
            return None;
        }
        // SAFETY: the pages were just mapped.
        unsafe {
            poison::fill(pages.start, page_size(), POISON);
            poison_tail(start, size);
        }
        advise_page_size(pages);
        span.first.store(start, Relaxed);
        span.large_size.store(size, Relaxed);
        span.extent.store(size, Relaxed);
        span.records()[0].set_live(0, request.family, request.event);
        central.publish(&self.view, span, first_unit, units);
        self.usage.add_used(size);
        Some(start)
    }
}
