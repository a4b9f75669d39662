//! glibc's further ways to get and release memory.

use core::ffi::{c_int, c_void};

use crate::allocator::{self, allocate, out_of_memory};
use crate::exports::malloc::{FREE, allocate_aligned, release, resize};
use crate::exports::mapping::unmark_pages;
use crate::heap::{Family, GRANULE};
use crate::next;
use crate::os::page_size;
use crate::trace::Caller;

#[unsafe(no_mangle)]
extern "C" fn cfree(block: *mut c_void) {
    release(block as usize, &FREE, &Caller::here());
}

#[unsafe(no_mangle)]
extern "C" fn free_sized(block: *mut c_void, _size: usize) {
    release(block as usize, &FREE, &Caller::here());
}

#[unsafe(no_mangle)]
extern "C" fn free_aligned_sized(block: *mut c_void, _alignment: usize, _size: usize) {
    release(block as usize, &FREE, &Caller::here());
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    allocate_aligned(size, alignment, Family::Malloc, &Caller::here())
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
    release(block as usize, &FREE, &Caller::here());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    start: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the program's own call.
    let mapped = unsafe { next::mmap64(start, len, protection, flags, fd, offset) };
    unmark_pages(mapped, len);
    mapped
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(
    start: *mut c_void,
    len: usize,
    new_len: usize,
    flags: c_int,
    target: *mut c_void,
) -> *mut c_void {
    unmark_pages(start, len);
    // SAFETY: the program's own call. `target` is read only if the flags say that it was passed.
    let mapped = unsafe { next::mremap(start, len, new_len, flags, target) };
    unmark_pages(mapped, new_len);
    mapped
}
