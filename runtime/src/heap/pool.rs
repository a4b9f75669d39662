//! Poisoned memory for slabs, taken from the OS in chunks of one huge page.

use weavec_loader::abi::POISON;

use super::poison;
use super::space::{Space, UNIT, View, units_per_mapping};
use crate::os::{HUGE_PAGE, MappedVec, memory};

const CHUNK_UNITS: usize = HUGE_PAGE / UNIT;
/// The first chunk is mapped a slab at a time, so that a tiny process stays tiny.
const PIECEMEAL_CHUNKS: usize = 1;

/// Each mask has a bit for each unit.
#[derive(Clone, Copy)]
struct Chunk {
    first_unit: usize,
    free: u128,
    /// The units that are mapped. Those that are also free hold nothing but poison.
    mapped: u128,
}

const _: () = assert!(CHUNK_UNITS == u128::BITS as usize);

pub struct Pool {
    /// In address order.
    chunks: MappedVec<Chunk>,
    /// For each length, the first chunk that may have such a run free.
    search_from: [u32; CHUNK_UNITS / 4 + 1],
}

fn mask(first: usize, count: usize) -> u128 {
    (u128::MAX >> (CHUNK_UNITS - count)) << first
}

impl Chunk {
    fn find_run(&self, count: usize) -> Option<usize> {
        let starts = (1..count).fold(self.free, |starts, shift| starts & self.free >> shift);
        (starts != 0).then(|| starts.trailing_zeros() as usize)
    }

    /// Maps and poisons what is missing of a run. Mapped units always come first in a chunk.
    fn prepare(&mut self, view: &View, run_end: usize) -> Option<()> {
        let run_end = run_end.next_multiple_of(units_per_mapping());
        let done = self.mapped.trailing_ones() as usize;
        if run_end > done {
            let start = view.table().address_of(self.first_unit + done);
            let len = (run_end - done) * UNIT;
            memory::map_at(start, len).then_some(())?;
            if len == HUGE_PAGE {
                memory::prefer_huge_pages(start, len);
            }
            memory::prefault(start, len);
            // SAFETY: it was just mapped.
            unsafe { poison::fill(start, len, POISON) };
            self.mapped = mask(0, run_end);
        }
        Some(())
    }
}

impl Pool {
    pub const EMPTY: Self = Self {
        chunks: MappedVec::EMPTY,
        search_from: [0; _],
    };

    /// The lowest free run of `count` units: its chunk, and its place in that.
    pub fn find(&mut self, count: usize) -> Option<(usize, usize)> {
        let found = (self.search_from[count] as usize..self.chunks.len())
            .find_map(|index| Some((index, self.chunks[index].find_run(count)?)));
        self.search_from[count] = found.map_or(self.chunks.len(), |found| found.0) as u32;
        found
    }

    /// The first of `count` poisoned units.
    pub fn take(&mut self, space: &mut Space, view: &View, count: usize) -> Option<usize> {
        let (index, first) = self
            .find(count)
            .or_else(|| Some((self.add_chunk(space, view)?, 0)))?;
        let piecemeal = self.chunks.len() <= PIECEMEAL_CHUNKS;
        let chunk = &mut self.chunks[index];
        if piecemeal || chunk.prepare(view, CHUNK_UNITS).is_none() {
            chunk.prepare(view, first + count)?;
        }
        chunk.free &= !mask(first, count);
        Some(chunk.first_unit + first)
    }

    /// Takes back units that hold nothing but poison.
    pub fn give_back(&mut self, first_unit: usize, count: usize) {
        let index = self
            .chunks
            .partition_point(|chunk| chunk.first_unit <= first_unit)
            - 1;
        let chunk = &mut self.chunks[index];
        chunk.free |= mask(first_unit - chunk.first_unit, count);
        self.search_again_from(index);
    }

    /// Unmaps the wholly free chunks that come after the first `keep` free bytes.
    pub fn trim(&mut self, space: &mut Space, view: &View, keep: usize) {
        let mut kept = 0;
        self.chunks.retain(|chunk| {
            let start = view.table().address_of(chunk.first_unit);
            let spare = kept >= keep && chunk.free == u128::MAX;
            // SAFETY: no slab lies in it.
            if spare && unsafe { memory::unmap_at(start, HUGE_PAGE) } {
                space.give_back(chunk.first_unit..chunk.first_unit + CHUNK_UNITS);
                return false;
            }
            kept += chunk.free.count_ones() as usize * UNIT;
            true
        });
        self.search_again_from(0);
    }

    fn add_chunk(&mut self, space: &mut Space, view: &View) -> Option<usize> {
        self.chunks.reserve()?;
        let first_unit = space.take(view, CHUNK_UNITS, CHUNK_UNITS)?;
        let index = self
            .chunks
            .partition_point(|chunk| chunk.first_unit < first_unit);
        let chunk = Chunk {
            first_unit,
            free: u128::MAX,
            mapped: 0,
        };
        self.chunks.insert(index, chunk)?;
        self.search_again_from(index);
        Some(index)
    }

    fn search_again_from(&mut self, index: usize) {
        for from in &mut self.search_from {
            *from = (*from).min(index as u32);
        }
    }
}
