//! The allocator.
//!
//! Every address of the heap leads in constant time to a [`span::Span`] and to the record of its
//! slot. Three things always hold:
//! - a byte that is not part of a live block holds poison or is unmapped;
//! - a block starts out as zeroes;
//! - a released block is not handed out again before a [`Collection`] has recycled it.

pub(crate) mod class;
mod collect;
mod describe;
mod large;
mod pages;
mod poison;
mod pool;
pub(crate) mod record;
mod release;
mod sieve;
mod small;
pub(crate) mod space;
pub(crate) mod span;
#[cfg(test)]
mod tests;
mod usage;

use core::sync::atomic::Ordering::Relaxed;

pub use class::{Class, GRANULE};
pub use collect::{Collection, Marker};
pub use describe::Block;
pub use poison::SHORT_BLOCK;
pub use record::{Event, Family};
pub use release::Misuse;
pub use small::Cache;

use crate::os::{Lock, MappedVec};
use crate::shadow::Marks;
use pages::LargePages;
use pool::Pool;
use sieve::Sieve;
use space::{Space, View};
use span::{Span, SpanList, Spans};
use usage::Usage;

/// The process's heap.
pub static HEAP: Heap = Heap::new(1 << 42);

/// The block of the process's heap that is nearest to an address. It takes no lock.
pub fn describe(address: usize) -> Option<Block> {
    HEAP.describe(address)
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub size: usize,
    /// A power of two.
    pub alignment: usize,
    pub family: Family,
    pub event: Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    OutOfMemory,
    /// Something wrote to free memory at this address. Asking again gives other memory.
    Damaged(usize),
}

/// Starts with the view, which assembly reads. Its memory is never given back.
#[repr(C, align(64))]
pub struct Heap {
    view: View,
    /// Those of the whole process. They are here to share the view's cache line.
    pub marks: Marks,
    /// Keeps the view, which every release reads, off the lines that refills write.
    _padding: [usize; 4],
    pub usage: Usage,
    pub central: Lock<Central>,
}

/// What threads share.
pub struct Central {
    space: Space,
    pool: Pool,
    large_pages: LargePages,
    spans: Spans,
    sieve: Sieve,
    /// The first unit of every span, and until the next sweep of those retired.
    in_use: MappedVec<u32>,
    /// By class, the slabs that have free slots: those partly in use, and the rest.
    available: [SpanList; Class::COUNT],
    empty: [SpanList; Class::COUNT],
    /// Overwritten poison that has yet to be reported. The memory around it is out of use.
    pub damaged: Option<usize>,
}

impl Heap {
    /// A heap of at most `capacity` addresses. It maps nothing until it is used.
    pub const fn new(capacity: usize) -> Self {
        Self {
            view: View::empty(),
            marks: Marks::none(),
            _padding: [0; _],
            usage: Usage::new(),
            central: Lock::new(Central {
                space: Space::new(capacity),
                pool: Pool::EMPTY,
                large_pages: LargePages::EMPTY,
                spans: Spans::EMPTY,
                sieve: Sieve::new(),
                in_use: MappedVec::EMPTY,
                available: [SpanList::EMPTY; _],
                empty: [SpanList::EMPTY; _],
                damaged: None,
            }),
        }
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        self.view.table().contains(address)
    }

    /// Allocates a block of any size. `cache` has only ever been used with this heap.
    pub fn allocate(&self, cache: &mut Cache, request: Request) -> Result<usize, Failure> {
        let Some(class) = Class::of(request.size, request.alignment) else {
            return self
                .allocate_large(&mut self.central.lock(), request)
                .ok_or(Failure::OutOfMemory);
        };
        loop {
            if let Some(start) = cache.allocate(class, request) {
                return Ok(start);
            }
            cache.discard_damaged(class)?;
            self.refill(cache, class)?;
        }
    }
}

impl Central {
    /// A span that [`Self::publish`] cannot fail to list.
    fn new_span(&mut self, class: Option<Class>) -> Option<&'static Span> {
        self.in_use.reserve()?;
        self.spans.take(class)
    }

    fn publish(&mut self, view: &View, span: &'static Span, first_unit: usize, units: usize) {
        span.first_unit.store(first_unit as u32, Relaxed);
        span.units.store(units as u32, Relaxed);
        view.table()
            .assign(first_unit..first_unit + units, Some(span));
        self.in_use.push(first_unit as u32);
    }
}
