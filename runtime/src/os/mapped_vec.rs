//! A vector for code that cannot call an allocator.

use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

pub struct MappedVec<T: Copy> {
    items: NonNull<T>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its items.
unsafe impl<T: Copy + Send> Send for MappedVec<T> {}

impl<T: Copy> MappedVec<T> {
    pub const EMPTY: Self = Self {
        items: NonNull::dangling(),
        len: 0,
        capacity: 0,
    };

    /// Makes room for one more item. `None` when out of memory.
    pub fn reserve(&mut self) -> Option<()> {
        if self.len == self.capacity {
            let capacity = (self.capacity * 2).max(super::PAGE / size_of::<T>());
            let items = super::map(capacity * size_of::<T>())?.cast::<T>();
            // SAFETY: the new mapping is larger than the old one, and apart from it.
            unsafe { items.copy_from_nonoverlapping(self.items, self.len) };
            *self = Self {
                items,
                len: self.len,
                capacity,
            };
        }
        Some(())
    }

    pub fn push(&mut self, item: T) -> Option<()> {
        self.reserve()?;
        // SAFETY: there is room.
        unsafe { self.items.add(self.len).write(item) };
        self.len += 1;
        Some(())
    }

    pub fn insert(&mut self, index: usize, item: T) -> Option<()> {
        self.push(item)?;
        self.copy_within_len(index, index + 1);
        self[index] = item;
        Some(())
    }

    pub fn remove(&mut self, index: usize) {
        self.copy_within_len(index + 1, index);
        self.len -= 1;
    }

    pub fn retain(&mut self, mut keep: impl FnMut(T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len {
            if keep(self[index]) {
                self[kept] = self[index];
                kept += 1;
            }
        }
        self.len = kept;
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Shifts the items from `from` on, dropping any that would pass the end.
    fn copy_within_len(&mut self, from: usize, to: usize) {
        let count = self.len - from.max(to);
        self.copy_within(from..from + count, to);
    }
}

impl<T: Copy> Deref for MappedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are initialised.
        unsafe { core::slice::from_raw_parts(self.items.as_ptr(), self.len) }
    }
}

impl<T: Copy> DerefMut for MappedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` items are initialised.
        unsafe { core::slice::from_raw_parts_mut(self.items.as_ptr(), self.len) }
    }
}

impl<T: Copy> Drop for MappedVec<T> {
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: `reserve` mapped exactly this.
            unsafe { super::unmap(self.items.cast(), self.capacity * size_of::<T>()) };
        }
    }
}
