//! Everywhere that a pointer to a quarantined block may be.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::words::for_each_pointer;
use crate::heap::{Collection, Marker};
use crate::os::mappings::{self, Pages, Sharing};
use crate::os::{self, MappedVec, PAGE};
use crate::thread::Stopped;

/// Set once the program makes a context. Its stack may be an array in a frame, and then frames
/// below the stack pointer are live.
pub static STACKS_MAY_NEST: AtomicBool = AtomicBool::new(false);

pub struct Roots {
    /// Starts and ends, in order.
    dead_stacks: MappedVec<(usize, usize)>,
}

impl Roots {
    pub const EMPTY: Self = Self {
        dead_stacks: MappedVec::EMPTY,
    };

    pub fn reserve(&mut self) {
        self.dead_stacks.reserve();
    }

    /// Marks from every root and live block, and counts the bytes scanned outside the heap.
    /// Registers and thread-local data need no step of their own, as they lie in some mapping.
    pub fn mark(
        &mut self,
        collection: &Collection,
        threads: &Stopped,
        mappings_buffer: &mut [u8],
        pages_buffer: &mut [u8],
    ) -> Option<usize> {
        let marker = collection.marker();
        threads
            .arguments()
            .for_each(|word| marker.mark(os::untagged(word)));
        let mut pages = Pages::new(pages_buffer);
        let mut root_bytes = 0;
        self.for_each(threads, mappings_buffer, &mut pages, |run| {
            root_bytes += run.len();
            scan(run, marker);
        })?;
        collection.for_each_live_range(|range, may_be_untouched| {
            if may_be_untouched {
                pages.for_each_touched(range, Sharing::Private, |run| scan(run, marker));
            } else {
                scan(range, marker);
            }
        });
        Some(root_bytes)
    }

    /// Visits the memory outside the heap that may hold a pointer. `None` if some was missed.
    pub fn for_each(
        &mut self,
        threads: &Stopped,
        mappings_buffer: &mut [u8],
        pages: &mut Pages,
        mut visit: impl FnMut(Range<usize>),
    ) -> Option<()> {
        self.dead_stacks.clear();
        for dead in threads
            .dead_stacks()
            .filter(|_| !STACKS_MAY_NEST.load(Relaxed))
        {
            self.dead_stacks.push((dead.start, dead.end));
        }
        self.dead_stacks.sort_unstable_by_key(|dead| dead.1);
        let private = os::private_range();
        mappings::for_each(mappings_buffer, |mapping, sharing| {
            if !private.contains(&mapping.start) {
                self.for_each_live_part(mapping, |part| {
                    pages.for_each_touched(part, sharing, &mut visit);
                });
            }
        })
    }

    /// A dead stack counts only in the mapping that its stack pointer is in.
    fn for_each_live_part(&self, mapping: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        let first = self
            .dead_stacks
            .partition_point(|dead| dead.1 <= mapping.start);
        let mut from = mapping.start;
        for &(start, end) in self.dead_stacks[first..]
            .iter()
            .take_while(|dead| dead.1 <= mapping.end)
        {
            if from < start {
                visit(from..start);
            }
            from = end;
        }
        visit(from..mapping.end);
    }
}

/// # Safety
/// As for [`for_each_pointer`].
#[inline(never)]
unsafe fn mark_words(range: Range<usize>, marker: Marker) {
    // SAFETY: as the caller promises.
    unsafe { for_each_pointer(range, marker.addresses(), move |word| marker.mark(word)) }
}

/// Skips the pages that fault: the program cannot read a pointer from those either.
fn scan(range: Range<usize>, marker: Marker) {
    // SAFETY: faults are caught, and the words are only compared.
    let attempt =
        |range: Range<usize>| os::catch_fault(|| unsafe { mark_words(range.clone(), marker) });
    if !attempt(range.clone()) {
        for page in (range.start / PAGE * PAGE..range.end).step_by(PAGE) {
            attempt(page.max(range.start)..range.end.min(page + PAGE));
        }
    }
}
