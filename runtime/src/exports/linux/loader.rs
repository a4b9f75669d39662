//! Images coming and going.

use core::ffi::{c_int, c_void};
use core::ptr;

use weavec_loader::descriptor::Descriptor;

use crate::images::{self, adopt};
use crate::module::Module;
use crate::{linking, next, shadow, stack, trace};

#[unsafe(no_mangle)]
extern "C" fn __weavec_image_loaded(descriptor: &'static Descriptor) {
    adopt(descriptor);
    linking::stand_in::start();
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
