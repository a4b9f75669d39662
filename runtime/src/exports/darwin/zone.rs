//! The heap as a malloc zone.
//!
//! Through it libmalloc finds the owner of a block that reaches it by some way that is not
//! interposed, and locks the heap for `fork`.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::sync::atomic::Ordering::Relaxed;

use libc::malloc_zone_t;

use crate::allocator;
use crate::exports::malloc::{FREE, allocate_aligned, release, resize};
use crate::heap::{Family, GRANULE, HEAP, Misuse};
use crate::trace::Caller;
use crate::{next, os, process};

const NAME: &CStr = c"WeaveC";

type Block = *mut c_void;
type Handle = *mut malloc_zone_t;

/// `malloc_zone_t`, as far as version 10.
#[repr(C)]
struct Zone {
    reserved: [usize; 2],
    size: extern "C" fn(Handle, Block) -> usize,
    malloc: extern "C" fn(Handle, usize) -> Block,
    calloc: extern "C" fn(Handle, usize, usize) -> Block,
    valloc: extern "C" fn(Handle, usize) -> Block,
    free: extern "C" fn(Handle, Block),
    realloc: extern "C" fn(Handle, Block, usize) -> Block,
    destroy: extern "C" fn(Handle),
    name: *const c_char,
    batch_malloc_and_free: [usize; 2],
    introspection: &'static Introspection,
    version: c_uint,
    memalign: extern "C" fn(Handle, usize, usize) -> Block,
    free_definite_size_and_pressure_relief: [usize; 2],
    claimed_address: extern "C" fn(Handle, Block) -> c_int,
}

/// `malloc_introspection_t`, as far as version 10.
#[repr(C)]
struct Introspection {
    enumerator: extern "C" fn() -> c_int,
    good_size: extern "C" fn(Handle, usize) -> usize,
    check: extern "C" fn(Handle) -> c_int,
    print: extern "C" fn(Handle),
    log: extern "C" fn(Handle),
    force_lock: extern "C" fn(),
    force_unlock: extern "C" fn(),
    statistics: extern "C" fn(Handle, &mut libc::malloc_statistics_t),
    zone_locked: extern "C" fn(Handle) -> c_int,
    discharge_checking: [usize; 4],
    reinit_lock: extern "C" fn(),
}

/// libmalloc may write to a zone, as when it is given another name.
static mut ZONE: Zone = Zone {
    reserved: [0; 2],
    size,
    malloc,
    calloc,
    valloc,
    free,
    realloc,
    destroy: ignore,
    name: NAME.as_ptr(),
    batch_malloc_and_free: [0; 2],
    introspection: &Introspection {
        enumerator,
        good_size,
        check,
        print: ignore,
        log: ignore,
        // libSystem calls these inside all of the program's handlers, as the heap needs.
        force_lock: process::before_fork,
        force_unlock: process::after_fork,
        reinit_lock: process::after_fork_in_child,
        statistics,
        zone_locked,
        discharge_checking: [0; 4],
    },
    version: 10,
    memalign,
    free_definite_size_and_pressure_relief: [0; 2],
    claimed_address,
};

unsafe extern "C" {
    fn malloc_zone_register(zone: Handle);
    fn malloc_zone_unregister(zone: Handle);
    fn malloc_get_zone_name(zone: Handle) -> *const c_char;
    safe fn malloc_default_purgeable_zone() -> Handle;
}

pub fn is_registered_by_another_copy() -> bool {
    next::zones().iter().any(|&zone| {
        // SAFETY: the zone is registered, and its name is null or a C string.
        unsafe {
            malloc_get_zone_name(zone)
                .as_ref()
                .is_some_and(|it| CStr::from_ptr(it) == NAME)
        }
    })
}

pub fn register() {
    // SAFETY: the zone is whole, and kept for good.
    unsafe { malloc_zone_register((&raw mut ZONE).cast()) };
}

/// Only while there is no other thread.
pub fn become_default() {
    // Older systems make this one from the default zone, which they take for their own kind.
    malloc_default_purgeable_zone();
    // SAFETY: nothing else uses the zones meanwhile.
    unsafe {
        // A zone that is registered again comes last, and the last one takes its place.
        for zone in [(&raw mut ZONE).cast(), next::system_zone()] {
            malloc_zone_unregister(zone);
            malloc_zone_register(zone);
        }
    }
}

/// Why `block` cannot be released, if the heap has it. The answer is quick for any other pointer.
fn status(block: Block) -> Option<Result<usize, Misuse>> {
    let address = os::untagged(block.addr());
    HEAP.contains(address)
        .then(|| HEAP.releasable_size(address, Family::Malloc))
}

/// As requested, so that a program that trusts it stays out of the redzone. Programs also ask in
/// order to learn whether a pointer is a block.
pub extern "C" fn malloc_size(block: Block) -> usize {
    match status(block) {
        Some(Err(Misuse::NotABlock)) => 0,
        // SAFETY: the program's own call.
        Some(_) => unsafe { allocator::usable_size(block) },
        // SAFETY: it takes any pointer.
        None => unsafe { next::malloc_usable_size(block) },
    }
}

pub extern "C" fn malloc_good_size(size: usize) -> usize {
    size.max(1)
}

/// Programs give `malloc`'s blocks to the default zone, which may still be the system's.
pub unsafe extern "C" fn malloc_zone_free(zone: Handle, block: Block) {
    match status(block) {
        Some(_) => release(block.addr(), &FREE, &Caller::here()),
        // SAFETY: the program's own call.
        None => unsafe { libc::malloc_zone_free(zone, block) },
    }
}

pub unsafe extern "C" fn malloc_zone_realloc(zone: Handle, block: Block, size: usize) -> Block {
    // SAFETY: the program's own call.
    unsafe {
        match status(block) {
            Some(_) => resize(block, size, &Caller::here()),
            None => libc::malloc_zone_realloc(zone, block, size),
        }
    }
}

/// Zero disowns a pointer. A released block is still claimed, so that its next release is reported.
extern "C" fn size(_: Handle, block: Block) -> usize {
    match status(block) {
        None | Some(Err(Misuse::NotABlock)) => 0,
        Some(_) => malloc_size(block).max(1),
    }
}

/// No block is empty, since [`size`] could not say so.
#[inline(always)]
fn allocate(size: usize, alignment: usize) -> Block {
    allocate_aligned(size.max(1), alignment, Family::Malloc, &Caller::here())
}

extern "C" fn malloc(_: Handle, size: usize) -> Block {
    allocate(size, GRANULE)
}

extern "C" fn calloc(_: Handle, count: usize, size: usize) -> Block {
    allocate(count.saturating_mul(size), GRANULE)
}

extern "C" fn valloc(_: Handle, size: usize) -> Block {
    allocate(size, os::page_size())
}

extern "C" fn memalign(_: Handle, alignment: usize, size: usize) -> Block {
    allocate(size, alignment)
}

/// As the default zone, it is also given the blocks of the one that it displaced.
extern "C" fn free(_: Handle, block: Block) {
    release(block.addr(), &FREE, &Caller::here());
}

extern "C" fn realloc(_: Handle, block: Block, size: usize) -> Block {
    // SAFETY: the program's own call.
    unsafe { resize(block, size.max(1), &Caller::here()) }
}

extern "C" fn claimed_address(_: Handle, pointer: Block) -> c_int {
    HEAP.contains(os::untagged(pointer.addr())).into()
}

/// The heap cannot be destroyed, printed or logged.
extern "C" fn ignore(_: Handle) {}

/// Tools such as `leaks` cannot list its blocks.
extern "C" fn enumerator() -> c_int {
    libc::KERN_FAILURE
}

extern "C" fn good_size(_: Handle, size: usize) -> usize {
    malloc_good_size(size)
}

/// Damage is reported where it is found.
extern "C" fn check(_: Handle) -> c_int {
    1
}

extern "C" fn statistics(_: Handle, statistics: &mut libc::malloc_statistics_t) {
    statistics.blocks_in_use = 0;
    statistics.size_in_use = HEAP.usage.live();
    statistics.max_size_in_use = HEAP.usage.peak_live.load(Relaxed);
    statistics.size_allocated = statistics.max_size_in_use.max(statistics.size_in_use);
}

/// A debugger asks this before it has the stopped thread allocate.
extern "C" fn zone_locked(_: Handle) -> c_int {
    HEAP.central.is_held().into()
}
