//! Releasing and resizing blocks.

use core::sync::atomic::Ordering::Relaxed;

use weavec_loader::abi::POISON;

use super::class::{Class, GRANULE};
use super::record::{Event, Family, State};
use super::span::Slot;
use super::{Heap, Request, poison};
use crate::os::{memory, page_size};

/// `realloc` always moves a block up to this size, which costs a bounded amount each time.
const ALWAYS_MOVE_LIMIT: usize = 1024;

/// Why a pointer cannot be released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misuse {
    /// It lies outside the heap.
    Foreign,
    NotABlock,
    AlreadyReleased,
    AllocatedBy(Family),
    /// Something wrote to the redzone at this address.
    Damaged(usize),
}

impl Heap {
    #[inline(always)]
    fn slot_starting_at(&self, address: usize) -> Option<Slot> {
        let span = self.view.table().span_at(address)?;
        let slot = span.slot(span.index_at(address.wrapping_sub(span.first.load(Relaxed))))?;
        (slot.start == address).then_some(slot)
    }

    /// Releases an ordinary small block of at most `most` bytes and gives its stride, or else does
    /// nothing.
    #[inline(always)]
    pub fn release_quickly(
        &self,
        address: usize,
        most: usize,
        family: Family,
        event: Event,
    ) -> Option<usize> {
        let slot = self.slot_starting_at(address)?;
        let state = slot.record.state();
        // SAFETY: a live block is mapped.
        let ordinary = !slot.span.is_large()
            && state.small_size() <= most
            && state.is_plain_live(family)
            && unsafe { poison::edges_intact(address, state.small_size()) };
        ordinary.then(|| quarantine_small(slot, state, event))
    }

    /// Releases any block. It gives the bytes that the caller should pass to
    /// `usage.release_small`.
    pub fn release(&self, address: usize, family: Family, event: Event) -> Result<usize, Misuse> {
        let (slot, state) = self.releasable(address, family)?;
        if slot.span.is_large() {
            self.release_large(slot, state, event);
            return Ok(0);
        }
        Ok(quarantine_small(slot, state, event))
    }

    /// The size of a block that `family` may release.
    pub fn releasable_size(&self, address: usize, family: Family) -> Result<usize, Misuse> {
        let (slot, state) = self.releasable(address, family)?;
        Ok(slot.size(state))
    }

    fn releasable(&self, address: usize, family: Family) -> Result<(Slot, State), Misuse> {
        if !self.contains(address) {
            return Err(Misuse::Foreign);
        }
        let slot = self.slot_starting_at(address).ok_or(Misuse::NotABlock)?;
        let state = slot.record.state();
        let allocated_by = state.family().ok_or(Misuse::NotABlock)?;
        if !state.has(State::LIVE) {
            return Err(Misuse::AlreadyReleased);
        }
        if allocated_by != family {
            return Err(Misuse::AllocatedBy(allocated_by));
        }
        let size = slot.size(state);
        if state.has(State::PROTECTED) {
            let first_page = address / page_size() * page_size();
            memory::make_writable(first_page, address + size - first_page);
        }
        // SAFETY: a live block is mapped, with a granule of redzone on each side.
        let damage = |start| unsafe { poison::first_damaged(start, GRANULE) };
        match damage(address + size).or_else(|| damage(address - GRANULE)) {
            Some(damaged) => Err(Misuse::Damaged(damaged)),
            None => Ok((slot, state)),
        }
    }

    /// Resizes a releasable block if that can be done without copying it.
    ///
    /// A block keeps its address only in a series of small steps, where moving it each time would
    /// take quadratic time.
    #[inline]
    pub fn resize(&self, address: usize, old_size: usize, request: Request) -> Option<usize> {
        if old_size <= ALWAYS_MOVE_LIMIT {
            return None;
        }
        let slot = self.slot_starting_at(address)?;
        let state = slot.record.state();
        let size = request.size;
        let class = Class::of(size, GRANULE);
        if class != slot.span.class {
            return None;
        }
        let small_step = state.has(State::RESIZED) && size.abs_diff(old_size) < old_size / 8;
        if class.is_none() {
            if small_step && self.resize_large(slot, old_size, size).is_some() {
                slot.record.set_live(0, request.family, request.event);
                return Some(address);
            }
            return self.move_large(slot, request);
        }
        small_step.then(|| {
            let byte = if size > old_size { 0 } else { POISON };
            // SAFETY: both sizes fit the caller's slot.
            unsafe { poison::fill(address + size.min(old_size), size.abs_diff(old_size), byte) };
            slot.record.set_live(size, request.family, request.event);
            address
        })
    }

    /// Notes that `realloc` returned this block.
    #[inline]
    pub fn note_resized(&self, address: usize, size: usize) {
        if size > ALWAYS_MOVE_LIMIT
            && let Some(slot) = self.slot_starting_at(address)
        {
            slot.record.add_flag(State::RESIZED);
        }
    }

    /// Notes that the program took write access from the page at `address`.
    pub fn note_protected(&self, address: usize) {
        let span = self.view.table().span_at(address);
        let slot = span.and_then(|span| span.slot(span.nearest_index(address)));
        if let Some(slot) = slot.filter(|slot| slot.record.state().has(State::LIVE)) {
            slot.record.add_flag(State::PROTECTED);
        }
    }
}

#[inline(always)]
fn quarantine_small(slot: Slot, state: State, event: Event) -> usize {
    // SAFETY: the block is live, and its owner is giving it up.
    unsafe { poison::poison_block(slot.start, state.small_size()) };
    slot.record.set_released(state, event);
    slot.quarantine();
    slot.span.stride
}
