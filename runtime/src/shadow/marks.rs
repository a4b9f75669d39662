//! Bytes that were made unaddressable one by one, anywhere in the address space.
//!
//! Two levels of directories lead to leaves with two bits for each byte. Each is mapped when a byte
//! under it is first marked, and is never given back. Nothing locks.

use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use crate::os::{self, ADDRESS_BITS};

pub(super) const DIRECTORY_SHIFT: u32 = 32;
pub(super) const LEAF_SHIFT: u32 = 16;
pub(super) const WORD_BYTES: usize = 32;

/// Why a byte is marked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The program poisoned it, and its contents must survive.
    UserPoison = 1,
    /// It is a container's spare capacity, and its contents must survive.
    Container = 2,
    /// It lies beside a global, and holds the poison byte.
    GlobalRedzone = 3,
}

type Leaf = [AtomicU64; (1 << LEAF_SHIFT) / WORD_BYTES];
type Directory = [Lazy<Leaf>; 1 << (DIRECTORY_SHIFT - LEAF_SHIFT)];
type Root = [Lazy<Directory>; 1 << (ADDRESS_BITS - DIRECTORY_SHIFT)];

/// A table that starts as zeroes.
#[repr(transparent)]
struct Lazy<T>(AtomicPtr<T>);

impl<T> Lazy<T> {
    #[inline(always)]
    fn get(&self) -> Option<&T> {
        // SAFETY: a table that was published stays mapped, and zeroes are valid for it.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    fn get_or_map(&self) -> Option<&T> {
        if self.get().is_none() {
            let table = os::map(size_of::<T>())?;
            let published =
                (self.0).compare_exchange(null_mut(), table.as_ptr().cast(), AcqRel, Acquire);
            if published.is_err() {
                // SAFETY: another thread was first, so nobody has seen this one.
                unsafe { os::unmap(table, size_of::<T>()) };
            }
        }
        self.get()
    }
}

/// Null until something is marked.
#[repr(transparent)]
pub struct Marks(Lazy<Root>);

impl Marks {
    pub const fn none() -> Self {
        Self(Lazy(AtomicPtr::new(null_mut())))
    }

    #[inline(always)]
    pub fn were_used(&self) -> bool {
        self.0.get().is_some()
    }

    /// Where memory is too short for the tables, the bytes stay addressable.
    pub fn set(&self, range: Range<usize>, reason: Reason) {
        let range = range.start..range.end.min(1 << ADDRESS_BITS);
        for address in range
            .clone()
            .step_by(1 << LEAF_SHIFT)
            .chain(range.clone().last())
        {
            (self.0.get_or_map())
                .and_then(|root| root[address >> DIRECTORY_SHIFT].get_or_map())
                .and_then(|directory| directory[leaf_index(address)].get_or_map());
        }
        self.fill(range, u64::MAX / 3 * reason as u64);
    }

    pub fn clear(&self, range: Range<usize>) {
        self.fill(range, 0);
    }

    /// The first marked byte of a range.
    pub fn first(&self, range: Range<usize>) -> Option<(usize, Reason)> {
        self.find_in_words(range, |start, word, mask| {
            let bits = Some(word.load(Relaxed) & mask).filter(|&bits| bits != 0)?;
            let byte = bits.trailing_zeros() as usize / 2;
            let reason = match bits >> (2 * byte) & 3 {
                1 => Reason::UserPoison,
                2 => Reason::Container,
                _ => Reason::GlobalRedzone,
            };
            Some((start + byte, reason))
        })
    }

    fn fill(&self, range: Range<usize>, pattern: u64) {
        self.find_in_words(range, |_, word, mask| {
            // A word that is already right is not written, so its page may stay untouched.
            let change = |old: u64| Some(old & !mask | pattern & mask).filter(|&new| new != old);
            if mask != u64::MAX {
                let _ = word.fetch_update(Relaxed, Relaxed, change);
            } else if let Some(new) = change(word.load(Relaxed)) {
                word.store(new, Relaxed);
            }
            None::<()>
        });
    }

    /// Visits the words that exist for a range, each with its first address and the range's bits.
    #[inline(always)]
    fn find_in_words<T>(
        &self,
        range: Range<usize>,
        visit: impl Fn(usize, &AtomicU64, u64) -> Option<T>,
    ) -> Option<T> {
        let root = self.0.get()?;
        let (mut at, end) = (range.start, range.end.min(1 << ADDRESS_BITS));
        while at < end {
            let boundary = |shift: u32| (((at >> shift) + 1) << shift).min(end);
            let Some(directory) = root[at >> DIRECTORY_SHIFT].get() else {
                at = boundary(DIRECTORY_SHIFT);
                continue;
            };
            let leaf_end = boundary(LEAF_SHIFT);
            if let Some(leaf) = directory[leaf_index(at)].get() {
                while at < leaf_end {
                    let start = at / WORD_BYTES * WORD_BYTES;
                    let beyond = (start + WORD_BYTES).saturating_sub(leaf_end);
                    let mask = (u64::MAX << (2 * (at - start))) & (u64::MAX >> (2 * beyond));
                    if let Some(found) = visit(start, &leaf[at / WORD_BYTES % leaf.len()], mask) {
                        return Some(found);
                    }
                    at = start + WORD_BYTES;
                }
            }
            at = leaf_end;
        }
        None
    }
}

fn leaf_index(address: usize) -> usize {
    (address % (1 << DIRECTORY_SHIFT)) >> LEAF_SHIFT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_reason_for_each_byte() {
        const LEN: usize = 3 << LEAF_SHIFT;
        // It straddles two directories.
        let base = (5 << DIRECTORY_SHIFT) - LEN / 2;
        let (marks, mut model) = (Marks::none(), vec![None; LEN]);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let (start, longest) = (random.usize(..LEN), 1 << random.u32(..18));
            let end = (start + random.usize(..longest)).min(LEN);
            let range = base + start..base + end;
            let first = (start..end).find_map(|at| Some((base + at, model[at]?)));
            assert_eq!(marks.first(range.clone()), first);
            let reasons = [Reason::UserPoison, Reason::Container, Reason::GlobalRedzone];
            let reason = reasons.get(random.usize(..8)).copied();
            match reason {
                Some(reason) => marks.set(range, reason),
                None => marks.clear(range),
            }
            model[start..end].fill(reason);
        }
        marks.clear(0..usize::MAX);
        assert_eq!(marks.first(0..usize::MAX), None);
    }
}
