//! The illusion that guarded images run at their original addresses.

use core::ffi::{c_int, c_void};

use crate::images::{self, original};
use crate::{next, os};

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn dladdr(address: usize, info: *mut libc::Dl_info) -> c_int {
    // SAFETY: `info` is the caller's.
    unsafe { next::dladdr(original(address) as *const c_void, info) }
}

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn backtrace(buffer: *mut usize, size: c_int) -> c_int {
    // This function's own frame comes first, and needs room that `buffer` lacks.
    let room = size.clamp(0, c_int::MAX - 1) as usize + 1;
    let mut small = [0; 65];
    let bytes = room * size_of::<usize>();
    let mapped = (room > small.len()).then(|| os::map(bytes)).flatten();
    let (frames, room) = match mapped {
        Some(mapped) => (mapped.as_ptr().cast(), room),
        None => (small.as_mut_ptr(), room.min(small.len())),
    };
    // SAFETY: `frames` has `room` words, and `buffer` at least one less.
    unsafe {
        let count = (next::backtrace(frames, room as c_int) - 1).max(0);
        for index in 0..count as usize {
            let pc = *frames.add(index + 1);
            let original = images::at(pc).and_then(|image| image.original_return(pc));
            *buffer.add(index) = original.unwrap_or(pc);
        }
        if let Some(mapped) = mapped {
            os::unmap(mapped, bytes);
        }
        count
    }
}
