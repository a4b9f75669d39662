//! The `malloc` family, with glibc's answers to odd arguments.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use crate::allocator::{self, Releaser, allocate, out_of_memory};
use crate::heap::{Family, GRANULE, HEAP};
use crate::next;
use crate::os::{self, page_size};
use crate::trace::Caller;

pub const FREE: Releaser = Releaser {
    family: Family::Malloc,
    name: "free",
};

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    allocate(size, GRANULE, Family::Malloc, &Caller::here())
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    allocate(
        count.saturating_mul(size),
        GRANULE,
        Family::Malloc,
        &Caller::here(),
    )
}

#[unsafe(no_mangle)]
extern "C" fn free(block: *mut c_void) {
    if !block.is_null() {
        allocator::release(block, &FREE, &Caller::here());
    }
}

#[unsafe(no_mangle)]
extern "C" fn cfree(block: *mut c_void) {
    free(block);
}

#[unsafe(no_mangle)]
extern "C" fn free_sized(block: *mut c_void, _size: usize) {
    free(block);
}

#[unsafe(no_mangle)]
extern "C" fn free_aligned_sized(block: *mut c_void, _alignment: usize, _size: usize) {
    free(block);
}

/// libc's `reallocarray` calls this one.
#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the program's own call.
    unsafe { resize(block, size, &Caller::here()) }
}

/// # Safety
/// As for `realloc`.
#[inline(always)]
unsafe fn resize(block: *mut c_void, size: usize, caller: &Caller) -> *mut c_void {
    if block.is_null() {
        allocate(size, GRANULE, Family::Malloc, caller)
    } else if size == 0 {
        allocator::release(block, &FREE, caller);
        null_mut()
    } else {
        // SAFETY: the program's own call.
        unsafe { allocator::reallocate(block, size, caller) }
    }
}

/// Rounds the alignment up to a power of two.
#[inline(never)]
pub fn allocate_aligned(
    size: usize,
    alignment: usize,
    family: Family,
    caller: &Caller,
) -> *mut c_void {
    let Some(alignment) = alignment.max(GRANULE).checked_next_power_of_two() else {
        os::set_errno(libc::EINVAL);
        return null_mut();
    };
    allocate(size, alignment, family, caller)
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    allocate_aligned(size, alignment, Family::Malloc, &Caller::here())
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    allocate_aligned(size, alignment, Family::Malloc, &Caller::here())
}

// The names by which a program's own `malloc` reaches libc's.

#[unsafe(no_mangle)]
extern "C" fn __libc_malloc(size: usize) -> *mut c_void {
    allocate(size, GRANULE, Family::Malloc, &Caller::here())
}

#[unsafe(no_mangle)]
extern "C" fn __libc_calloc(count: usize, size: usize) -> *mut c_void {
    __libc_malloc(count.saturating_mul(size))
}

#[unsafe(no_mangle)]
extern "C" fn __libc_memalign(alignment: usize, size: usize) -> *mut c_void {
    allocate_aligned(size, alignment, Family::Malloc, &Caller::here())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the program's own call.
    unsafe { resize(block, size, &Caller::here()) }
}

#[unsafe(no_mangle)]
extern "C" fn __libc_free(block: *mut c_void) {
    if !block.is_null() {
        allocator::release(block, &FREE, &Caller::here());
    }
}

#[unsafe(no_mangle)]
extern "C" fn posix_memalign(result: &mut *mut c_void, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = allocate_aligned(size, alignment, Family::Malloc, &Caller::here());
    if block.is_null() {
        return libc::ENOMEM;
    }
    *result = block;
    0
}

#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> *mut c_void {
    allocate_aligned(size, page_size(), Family::Malloc, &Caller::here())
}

#[unsafe(no_mangle)]
extern "C" fn pvalloc(size: usize) -> *mut c_void {
    match size.checked_next_multiple_of(page_size()) {
        Some(size) => allocate_aligned(size, page_size(), Family::Malloc, &Caller::here()),
        None => out_of_memory(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the program's own call.
    unsafe { allocator::usable_size(block) }
}

/// A block may be released with its pages still protected, and must then be poisoned.
#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: *mut c_void, len: usize, protection: c_int) -> c_int {
    if protection & libc::PROT_WRITE == 0 {
        HEAP.note_protected(start as usize);
    }
    // SAFETY: the program's own call.
    unsafe { next::mprotect(start, len, protection) }
}
