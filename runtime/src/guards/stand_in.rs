//! `strlcpy` and `strlcat`, which an older libc lacks.
//!
//! Their guards are withdrawn at start-up if nothing else defines them. A constructor that runs
//! before that may find one through a weak reference, and must then get the real thing.

use super::Guard;
use super::table::strings;
use super::text::Unit;

/// `None` for any other function.
pub fn of(guard: &Guard) -> Option<usize> {
    let all: [(_, unsafe extern "C" fn(_, _, _) -> _); 2] =
        [(&strings::strlcpy, copy), (&strings::strlcat, append)];
    let found = all.into_iter().find(|it| core::ptr::eq(it.0, guard));
    found.map(|(_, function)| function as usize)
}

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, size: usize) -> usize {
    // SAFETY: the program's own call.
    unsafe {
        let length = Unit::Byte.length(from as usize, usize::MAX);
        if let Some(most) = size.checked_sub(1) {
            to.copy_from(from, length.min(most));
            to.add(length.min(most)).write(0);
        }
        length
    }
}

unsafe extern "C" fn append(to: *mut u8, from: *const u8, size: usize) -> usize {
    // SAFETY: the program's own call.
    unsafe {
        let had = Unit::Byte.length(to as usize, size);
        had + copy(to.add(had), from, size - had)
    }
}
