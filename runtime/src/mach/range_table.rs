//! Address ranges that are looked up without a lock.
//!
//! A reader may be a signal handler that interrupted the writer, or a sweep that has suspended it,
//! so it never waits: there are two copies, and readers use the one that is not being changed.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};

/// Far more images than dyld can load. Pages that are never touched cost nothing.
const CAPACITY: usize = 1 << 14;

/// Disjoint ranges, each with a word. One thread changes it at a time.
pub struct RangeTable {
    /// Goes up before each copy is changed. Its low bit names the other.
    version: AtomicUsize,
    copies: [Sorted; 2],
}

struct Sorted {
    len: AtomicUsize,
    /// Start, end and value.
    rows: [[AtomicUsize; 3]; CAPACITY],
}

impl Sorted {
    fn rows(&self) -> &[[AtomicUsize; 3]] {
        &self.rows[..self.len.load(Relaxed)]
    }

    fn get(&self, index: usize) -> [usize; 3] {
        self.rows[index].each_ref().map(|word| word.load(Relaxed))
    }

    fn set(&self, index: usize, row: [usize; 3]) {
        for (word, value) in self.rows[index].iter().zip(row) {
            word.store(value, Relaxed);
        }
    }

    /// How many rows start at or before `address`.
    fn rank(&self, address: usize) -> usize {
        (self.rows()).partition_point(|[start, ..]| start.load(Relaxed) <= address)
    }

    fn position(&self, address: usize) -> Option<usize> {
        (self.rank(address).checked_sub(1)).filter(|&index| address < self.get(index)[1])
    }
}

impl RangeTable {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self {
            version: AtomicUsize::new(0),
            copies: [const {
                Sorted {
                    len: AtomicUsize::new(0),
                    rows: [const { [const { AtomicUsize::new(0) }; _] }; _],
                }
            }; _],
        }
    }

    /// The value of the range that holds `address`.
    pub fn get(&self, address: usize) -> Option<usize> {
        self.read(|copy| Some(copy.get(copy.position(address)?)[2]))
    }

    /// The range at this place in order of address.
    pub fn nth(&self, index: usize) -> Option<Range<usize>> {
        let [start, end, _] =
            self.read(|copy| (index < copy.rows().len()).then(|| copy.get(index)))?;
        Some(start..end)
    }

    /// A full table stays as it is.
    pub fn insert(&self, range: Range<usize>, value: usize) {
        self.change(|copy| {
            let (index, len) = (copy.rank(range.start), copy.rows().len());
            if len < CAPACITY {
                (index..len)
                    .rev()
                    .for_each(|at| copy.set(at + 1, copy.get(at)));
                copy.set(index, [range.start, range.end, value]);
                copy.len.store(len + 1, Relaxed);
            }
        });
    }

    /// Removes the range that holds `address`.
    pub fn remove(&self, address: usize) {
        self.change(|copy| {
            if let Some(index) = copy.position(address) {
                let last = copy.rows().len() - 1;
                (index..last).for_each(|at| copy.set(at, copy.get(at + 1)));
                copy.len.store(last, Relaxed);
            }
        });
    }

    fn read<T>(&self, look: impl Fn(&Sorted) -> T) -> T {
        loop {
            let version = self.version.load(Acquire);
            let found = look(&self.copies[version % 2]);
            fence(Acquire);
            if self.version.load(Relaxed) == version {
                return found;
            }
        }
    }

    fn change(&self, edit: impl Fn(&Sorted)) {
        for copy in &self.copies {
            self.version.fetch_add(1, Release);
            fence(Release);
            edit(copy);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_map() {
        static TABLE: RangeTable = RangeTable::new();
        let (mut random, mut model) = (fastrand::Rng::with_seed(6), BTreeMap::new());
        for value in 0..2000 {
            let start = random.usize(1..100) * 10;
            match model.remove(&start) {
                Some(_) => TABLE.remove(start + 6),
                None => {
                    model.insert(start, value);
                    TABLE.insert(start..start + 7, value);
                }
            }
            let address = random.usize(..1010);
            let expected = model.get(&(address / 10 * 10)).filter(|_| address % 10 < 7);
            assert_eq!(TABLE.get(address), expected.copied());
        }
        let starts = (0..).map_while(|index| Some(TABLE.nth(index)?.start));
        assert!(starts.eq(model.into_keys()));
    }

    #[test]
    fn a_reader_that_interrupts_the_writer_sees_whole_rows() {
        static TABLE: RangeTable = RangeTable::new();
        TABLE.insert(10..20, 7);
        TABLE.change(|copy| {
            let row = copy.get(0);
            copy.set(0, [0; 3]);
            assert_eq!(TABLE.get(15), Some(7));
            copy.set(0, row);
        });
    }
}
