//! Poison ends with the mapping that it was in.

use core::ffi::{c_int, c_void};

use crate::os::page_size;
use crate::{next, shadow};

pub(super) fn unmark_pages(start: *mut c_void, len: usize) {
    let len = len.checked_next_multiple_of(page_size()).unwrap_or(0);
    shadow::unmark(start.addr()..start.addr().saturating_add(len));
}

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn munmap(start: *mut c_void, len: usize) -> c_int {
    // Afterwards the addresses may be another thread's.
    unmark_pages(start, len);
    // SAFETY: the program's own call.
    unsafe { next::munmap(start, len) }
}

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn mmap(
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
