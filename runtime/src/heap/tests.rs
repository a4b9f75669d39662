//! The heap as a value, checked against a plain model.

use std::collections::BTreeMap;

use weavec_loader::abi::{MIN_REDZONE, POISON};

use super::*;
use crate::trace::TraceId;

const EVENT: Event = Event {
    trace: TraceId(0xA_BCDE),
    thread: 9001,
};

struct Fixture {
    heap: Heap,
    cache: Cache,
}

fn request(size: usize, alignment: usize) -> Request {
    Request {
        size,
        alignment,
        family: Family::Malloc,
        event: EVENT,
    }
}

fn bytes(start: usize, len: usize) -> &'static mut [u8] {
    // SAFETY: the tests name only mapped memory of their own heap, briefly.
    unsafe { core::slice::from_raw_parts_mut(start as *mut u8, len) }
}

impl Fixture {
    fn new() -> Self {
        Self {
            heap: Heap::new(1 << 32),
            cache: Cache::EMPTY,
        }
    }

    fn try_allocate(&mut self, size: usize, alignment: usize) -> Result<usize, Failure> {
        self.heap
            .allocate(&mut self.cache, request(size, alignment))
    }

    fn allocate(&mut self, size: usize) -> usize {
        self.try_allocate(size, GRANULE).unwrap()
    }

    fn release(&self, start: usize) -> Result<(), Misuse> {
        let bytes = self.heap.release(start, Family::Malloc, EVENT)?;
        self.heap.usage.release_small(bytes);
        Ok(())
    }

    fn sweep(&self, roots: impl IntoIterator<Item = usize>) -> Option<usize> {
        let central = &mut *self.heap.central.lock();
        let collection = Collection::begin(&self.heap, central);
        roots
            .into_iter()
            .for_each(|word| collection.marker().mark(word));
        collection.recycle(300_000);
        central.damaged.take()
    }

    fn assert_guarded(&self, start: usize, size: usize) {
        let redzone = MIN_REDZONE as usize;
        assert_eq!(bytes(start - redzone, redzone), [POISON; 16]);
        assert_eq!(bytes(start + size, redzone), [POISON; 16]);
        assert_eq!(self.heap.first_bad(start, size), None);
        assert_eq!(self.heap.first_bad(start, size + 1), Some(start + size));
        assert_eq!(self.heap.first_bad(start - 1, 2), Some(start - 1));
        let block = self.heap.describe(start + size).unwrap();
        assert_eq!(
            (block.start, block.size, block.allocated),
            (start, size, EVENT)
        );
    }
}

#[test]
fn random_use_keeps_blocks_apart_and_spares_what_is_pointed_to() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut fixture = Fixture::new();
    let (mut live, mut dangling) = (Vec::new(), BTreeMap::new());
    for step in 0..6000 {
        let size_bits = random.u32(..21);
        let size = random.usize(..1 << size_bits);
        if live.is_empty() || random.bool() {
            let alignment = 1
                << if random.u8(..8) == 0 {
                    random.u32(4..18)
                } else {
                    4
                };
            let start = fixture.try_allocate(size, alignment).unwrap();
            assert!(start.is_multiple_of(alignment));
            assert!(*bytes(start, size) == *vec![0; size]);
            let below = dangling.range(..=start + size).next_back();
            assert!(below.is_none_or(|(old, old_size)| old + old_size < start));
            bytes(start, size).fill(step as u8);
            live.push((start, size, step as u8));
        } else {
            let (start, size, fill) = live.swap_remove(random.usize(..live.len()));
            fixture.assert_guarded(start, size);
            assert!(*bytes(start, size) == *vec![fill; size]);
            fixture.release(start).unwrap();
            assert_eq!(fixture.heap.first_bad(start, 1), Some(start));
            dangling.insert(start, size);
        }
        if step % 200 == 0 {
            dangling.retain(|_, _| random.bool());
            let roots = dangling
                .iter()
                .map(|(start, &size)| start + random.usize(..=size));
            assert_eq!(fixture.sweep(roots), None);
            for &start in dangling.keys() {
                assert_eq!(fixture.release(start), Err(Misuse::AlreadyReleased));
            }
        }
    }
}

#[test]
fn memory_is_reused_only_after_a_finished_sweep() {
    for size in [100_000, 10 << 20] {
        let mut fixture = Fixture::new();
        let first = fixture.allocate(size);
        fixture.release(first).unwrap();
        Collection::begin(&fixture.heap, &mut fixture.heap.central.lock()).abandon();
        assert_ne!(fixture.allocate(size), first);
        fixture.sweep([first + size]);
        assert_ne!(fixture.allocate(size), first);
        fixture.sweep([]);
        assert_eq!(fixture.allocate(size), first);
    }
}

#[test]
fn a_pointer_to_either_end_of_a_slot_spares_just_that_slot() {
    for size in [1, 40, 200, 1000, 5000, 70_000, 250_000] {
        let mut fixture = Fixture::new();
        let stride = Class::of(size, GRANULE).unwrap().stride();
        let starts = Vec::from_iter((0..(4 << 20) / stride).map(|_| fixture.allocate(size)));
        starts
            .iter()
            .for_each(|&start| fixture.release(start).unwrap());
        let spared = Vec::from_iter(starts.iter().copied().step_by(3));
        let ends = spared.iter().enumerate();
        fixture.sweep(ends.map(|(n, start)| start + n % 2 * (stride - 1)));
        assert_eq!(
            fixture.heap.usage.peak_retained.load(Relaxed),
            spared.len() * stride
        );
        for _ in &starts {
            assert!(spared.binary_search(&fixture.allocate(size)).is_err());
        }
    }
}

#[test]
fn a_write_to_any_byte_of_a_free_slot_keeps_it_from_use() {
    let mut fixture = Fixture::new();
    for size in 0..300 {
        let stride = Class::of(size, GRANULE).unwrap().stride();
        for offset in (0..stride).step_by(7) {
            // The next slot is the neighbour, unless it is in another slab.
            let next = loop {
                let start = fixture.allocate(size);
                let span = fixture.heap.view.table().span_at(start).unwrap();
                if span.nearest_index(start + stride) != span.nearest_index(start) {
                    break start + stride;
                }
            };
            bytes(next + offset, 1)[0] = 0;
            assert_eq!(
                fixture.try_allocate(size, GRANULE),
                Err(Failure::Damaged(next + offset))
            );
        }
    }
}

#[test]
fn misuse_is_named() {
    let mut fixture = Fixture::new();
    let start = fixture.allocate(40);
    assert_eq!(fixture.release(start + 16), Err(Misuse::NotABlock));
    assert_eq!(fixture.release(start + 64), Err(Misuse::NotABlock));
    assert_eq!(fixture.release(0x1000), Err(Misuse::Foreign));
    let mismatch = fixture.heap.release(start, Family::NewArray, EVENT);
    assert_eq!(mismatch, Err(Misuse::AllocatedBy(Family::Malloc)));
    for damaged in [start + 40, start - 1] {
        bytes(damaged, 1)[0] = 0;
        assert_eq!(
            fixture
                .heap
                .release_quickly(start, usize::MAX, Family::Malloc, EVENT),
            None
        );
        assert_eq!(fixture.release(start), Err(Misuse::Damaged(damaged)));
        bytes(damaged, 1)[0] = POISON;
    }
    fixture.release(start).unwrap();
    assert_eq!(fixture.heap.describe(start).unwrap().released, Some(EVENT));
}

#[test]
fn a_write_to_a_released_block_is_found_before_its_memory_is_used_again() {
    let write_after_release = |fixture: &mut Fixture| {
        let start = fixture.allocate(100_000);
        fixture.release(start).unwrap();
        bytes(start + 7, 1)[0] = 1;
        assert_eq!(fixture.sweep([]), None);
        start + 7
    };
    let mut fixture = Fixture::new();
    let damaged = write_after_release(&mut fixture);
    assert_eq!(
        fixture.try_allocate(100_000, GRANULE),
        Err(Failure::Damaged(damaged))
    );
    let damaged = write_after_release(&mut fixture);
    assert_eq!(fixture.sweep([]), Some(damaged));
    assert_eq!(
        fixture.heap.describe(damaged).unwrap().released,
        Some(EVENT)
    );
    assert_eq!(fixture.sweep([]), None);
}

#[test]
fn resizing_keeps_contents_and_redzones() {
    for (mut size, steps) in [(4200, [50, -70, 1]), (1 << 20, [40_000, -90_001, 3 << 20])] {
        let mut fixture = Fixture::new();
        let mut start = fixture.allocate(size);
        for step in steps {
            bytes(start, size).fill(1);
            fixture.heap.note_resized(start, size);
            let new_size = size.checked_add_signed(step).unwrap();
            start = fixture
                .heap
                .resize(start, size, request(new_size, GRANULE))
                .unwrap();
            let mut expected = vec![1; size];
            expected.resize(new_size, 0);
            assert!(*bytes(start, new_size) == *expected);
            fixture.assert_guarded(start, new_size);
            size = new_size;
        }
    }
}

#[test]
fn impossible_requests_fail() {
    let mut fixture = Fixture::new();
    for (size, alignment) in [(usize::MAX, 16), (1 << 63, 16), (1 << 32, 16), (1, 1 << 63)] {
        assert_eq!(
            fixture.try_allocate(size, alignment),
            Err(Failure::OutOfMemory)
        );
    }
}
