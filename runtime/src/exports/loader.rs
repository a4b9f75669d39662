//! Images coming and going, and the illusion that they run at their original addresses.

use core::ffi::{c_int, c_void};
use core::ptr;

use weavec_loader::descriptor::Descriptor;

use crate::images::{self, adopt, original};
use crate::module::Module;
use crate::{linking, next, os, shadow, stack, trace};

// glibc's other name for `backtrace`.
unsafe extern "C" {
    fn __backtrace(buffer: *mut usize, size: c_int) -> c_int;
}

#[unsafe(no_mangle)]
extern "C" fn __weavec_image_loaded(descriptor: &'static Descriptor) {
    adopt(descriptor);
    Module::at(ptr::from_ref(descriptor).addr()).inspect(|&module| linking::bind_guards(module));
}

#[unsafe(no_mangle)]
extern "C" fn __weavec_image_unloading(descriptor: &Descriptor) {
    if let Some(extent) = Module::extent_at(ptr::from_ref(descriptor).addr()) {
        shadow::unmark(extent);
    }
    trace::forget_rules();
    stack::forget_code();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the handle is the caller's.
    let result = images::unpoisoning_unloaded(|| unsafe { next::dlclose(handle) });
    trace::forget_rules();
    stack::forget_code();
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dladdr(address: usize, info: *mut libc::Dl_info) -> c_int {
    // SAFETY: without flags this is `dladdr`, and `info` is the caller's.
    unsafe { libc::dladdr1(original(address) as *const c_void, info, ptr::null_mut(), 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn backtrace(buffer: *mut usize, size: c_int) -> c_int {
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
        let count = (__backtrace(frames, room as c_int) - 1).max(0);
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
