//! Poison ends with the mapping that it was in.

use core::ffi::{c_int, c_void};

use crate::os::page_size;
use crate::{next, shadow};

fn unmark_pages(start: *mut c_void, len: usize) {
    let len = len.checked_next_multiple_of(page_size()).unwrap_or(0);
    shadow::unmark(start.addr()..start.addr().saturating_add(len));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, len: usize) -> c_int {
    // Afterwards the addresses may be another thread's.
    unmark_pages(start, len);
    // SAFETY: the program's own call.
    unsafe { next::munmap(start, len) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    start: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the program's own call.
    let mapped = unsafe { next::mmap(start, len, protection, flags, fd, offset) };
    unmark_pages(mapped, len);
    mapped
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
