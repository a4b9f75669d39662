//! The runtime's private allocator, which reports use. It never touches the program's heap.
//!
//! Small requests are cut from a chunk, which is unmapped when it is used up and all of them have
//! been returned. Larger ones get a mapping each.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::os::{self, PAGE};

const CHUNK_SIZE: usize = 256 << 10;
const LARGE: usize = CHUNK_SIZE / 8;

/// The start of a chunk.
struct Chunk {
    used: usize,
    /// The live allocations, and one more until the chunk is used up.
    references: AtomicUsize,
}

/// The chunk with room in it. A thread takes it out while cutting from it, and one that finds
/// none maps another, so nothing ever waits: not a signal handler, nor a child of `fork`.
struct Scratch(AtomicPtr<Chunk>);

#[cfg_attr(feature = "shared", global_allocator)]
static SCRATCH: Scratch = Scratch(AtomicPtr::new(ptr::null_mut()));

impl Chunk {
    fn map() -> Option<NonNull<Self>> {
        let chunk = os::map(CHUNK_SIZE)?.cast();
        let (used, references) = (size_of::<Self>(), AtomicUsize::new(1));
        // SAFETY: the mapping is fresh.
        unsafe { chunk.write(Self { used, references }) };
        Some(chunk)
    }

    /// # Safety
    /// The caller gives up one reference.
    unsafe fn release(chunk: NonNull<Self>) {
        // SAFETY: the chunk is mapped until its last reference goes.
        unsafe {
            if (*chunk.as_ptr()).references.fetch_sub(1, AcqRel) == 1 {
                os::unmap(chunk.cast(), CHUNK_SIZE);
            }
        }
    }
}

impl Scratch {
    /// The allocation is preceded by the address of its chunk.
    fn cut(&self, layout: Layout) -> Option<NonNull<u8>> {
        let chunk = NonNull::new(self.0.swap(ptr::null_mut(), Acquire)).or_else(Chunk::map)?;
        // SAFETY: this thread alone holds the chunk, in which any small request fits.
        unsafe {
            let used = &mut (*chunk.as_ptr()).used;
            let offset = (*used + size_of_val(&chunk)).next_multiple_of(layout.align());
            *used = offset + layout.size();
            (*chunk.as_ptr()).references.fetch_add(1, Relaxed);
            let allocation = chunk.cast::<u8>().add(offset);
            (allocation.cast::<NonNull<Chunk>>().sub(1)).write_unaligned(chunk);

            let spent = match *used + LARGE + 2 * PAGE > CHUNK_SIZE {
                true => Some(chunk),
                false => NonNull::new(self.0.swap(chunk.as_ptr(), AcqRel)),
            };
            if let Some(spent) = spent {
                Chunk::release(spent);
            }
            Some(allocation)
        }
    }
}

// SAFETY: allocations are disjoint, aligned, and mapped until they are returned.
unsafe impl GlobalAlloc for Scratch {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let allocation = match layout.size() {
            _ if layout.align() > PAGE => None,
            ..LARGE => self.cut(layout),
            size => os::map(size),
        };
        allocation.map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    /// No byte is handed out twice, so all are still zero, and stay untouched.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        unsafe { self.alloc(layout) }
    }

    unsafe fn dealloc(&self, allocation: *mut u8, layout: Layout) {
        // SAFETY: `alloc` gave this allocation for this layout.
        unsafe {
            match layout.size() {
                ..LARGE => {
                    Chunk::release(allocation.cast::<NonNull<Chunk>>().sub(1).read_unaligned());
                }
                size => os::unmap(NonNull::new_unchecked(allocation), size),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocations_are_aligned_and_disjoint() {
        let layout = |n: usize| Layout::from_size_align(1 + n * 131 % 40_000, 1 << (n % 8));
        // SAFETY: each allocation is used within its layout, then returned once.
        let exercise = || unsafe {
            let layouts = (0..1000).map(|n| layout(n).unwrap());
            let all = Vec::from_iter(layouts.map(|layout| (SCRATCH.alloc(layout), layout)));
            for (n, (start, layout)) in all.iter().enumerate() {
                assert!(start.addr().is_multiple_of(layout.align()));
                start.write_bytes(n as u8, layout.size());
            }
            for (n, (start, layout)) in all.into_iter().enumerate() {
                let bytes = core::slice::from_raw_parts(start, layout.size());
                assert_eq!(bytes, vec![n as u8; layout.size()]);
                SCRATCH.dealloc(start, layout);
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(exercise);
            exercise();
        });
    }
}
