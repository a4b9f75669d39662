//! The `malloc` family, with the C library's answers to odd arguments.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use crate::allocator::{self, Releaser, allocate, try_allocate, try_release};
use crate::heap::{Family, GRANULE, HEAP};
use crate::next;
use crate::os::{self, page_size};
use crate::trace::{Caller, Origin};

pub const FREE: Releaser = Releaser {
    family: Family::Malloc,
    name: "free",
};

/// Exports a function of at most three integer arguments. Its body knows its
/// [`Entry`](crate::trace::Entry), from which a stack is much quicker to record than from
/// [`Caller::here`]. It runs only if the attempt before it gives `None`.
macro_rules! entered {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident),+; $entry:ident) -> $result:ty: $attempt:expr, $body:expr;
    )*) => {$(
        $(#[$doc])*
        #[unsafe(naked)]
        #[cfg_attr(target_os = "linux", unsafe(no_mangle))]
        pub(super) unsafe extern "C" fn $name() {
            $crate::trace::entry_stub!($name::attempt)
        }

        #[allow(non_snake_case, reason = "named after its function")]
        #[allow(improper_ctypes_definitions, reason = "the link may be empty")]
        #[allow(unused_variables, reason = "an attempt needs only some arguments")]
        mod $name {
            use super::*;
            use $crate::trace::{Entry, Link};

            pub extern "C" fn attempt(
                a: usize, b: usize, c: usize, sp: usize, fp: usize, pc: usize, link: Link,
            ) -> $result {
                // SAFETY: the stub came here.
                let $entry = unsafe { Entry::new(sp, fp, pc, link) };
                let [$($argument,)+ ..] = [a, b, c];
                match $attempt {
                    Some(result) => result,
                    None => body(a, b, c, sp, fp, pc, link),
                }
            }

            #[inline(never)]
            extern "C" fn body(
                a: usize, b: usize, c: usize, sp: usize, fp: usize, pc: usize, link: Link,
            ) -> $result {
                // SAFETY: as above.
                let $entry = unsafe { Entry::new(sp, fp, pc, link) };
                let [$($argument,)+ ..] = [a, b, c];
                $body
            }
        }
    )*};
}
pub(super) use entered;

entered! {
    fn malloc(size; entry) -> *mut c_void:
        try_allocate(size, Family::Malloc, entry),
        allocate(size, GRANULE, Family::Malloc, entry);
    fn calloc(count, size; entry) -> *mut c_void:
        try_allocate(count.saturating_mul(size), Family::Malloc, entry),
        allocate(count.saturating_mul(size), GRANULE, Family::Malloc, entry);
    fn free(block; entry) -> ():
        try_release(block, &FREE, entry),
        release(block, &FREE, entry);
    /// libc's `reallocarray` calls this one.
    fn realloc(block, size; entry) -> *mut c_void:
        if block == 0 { try_allocate(size, Family::Malloc, entry) } else { None },
        // SAFETY: the program's own call.
        unsafe { resize(block as *mut c_void, size, entry) };
}

#[inline(always)]
pub fn release(block: usize, releaser: &Releaser, origin: impl Origin) {
    if block != 0 {
        allocator::release(block as *mut c_void, releaser, origin);
    }
}

/// # Safety
/// As for `realloc`.
#[inline(always)]
pub unsafe fn resize(block: *mut c_void, size: usize, origin: impl Origin) -> *mut c_void {
    if block.is_null() {
        allocate(size, GRANULE, Family::Malloc, origin)
    } else if size == 0 && cfg!(target_os = "linux") {
        allocator::release(block, &FREE, origin);
        null_mut()
    } else {
        // SAFETY: the program's own call. For no bytes, Darwin gives the smallest block.
        unsafe { allocator::reallocate(block, size.max(1), origin) }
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

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    allocate_aligned(size, alignment, Family::Malloc, &Caller::here())
}

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) extern "C" fn posix_memalign(
    result: &mut *mut c_void,
    alignment: usize,
    size: usize,
) -> c_int {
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

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) extern "C" fn valloc(size: usize) -> *mut c_void {
    allocate_aligned(size, page_size(), Family::Malloc, &Caller::here())
}

/// A block may be released with its pages still protected, and must then be poisoned.
#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn mprotect(
    start: *mut c_void,
    len: usize,
    protection: c_int,
) -> c_int {
    if protection & libc::PROT_WRITE == 0 {
        HEAP.note_protected(start as usize);
    }
    // SAFETY: the program's own call.
    unsafe { next::mprotect(start, len, protection) }
}
