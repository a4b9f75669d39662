//! LeakSanitizer's interface. Without `WEAVEC_RT_LEAKS`, no leak is ever found.

use core::ffi::c_int;

use crate::heap::HEAP;
use crate::{leaks, os, report};

#[unsafe(no_mangle)]
extern "C" fn __lsan_disable() {
    (os::local().leak_exemptions).update(|depth| depth.saturating_add(1));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_enable() {
    (os::local().leak_exemptions).update(|depth| depth.saturating_sub(1));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_ignore_object(address: usize) {
    let holds = |start: usize, size| address.wrapping_sub(start) <= size;
    let block = (HEAP.describe(address)).filter(|block| holds(block.start, block.size));
    block.iter().for_each(leaks::ignore);
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_do_leak_check() {
    if leaks::check_once() {
        report::stop_for_leaks();
    }
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_do_recoverable_leak_check() -> c_int {
    leaks::check().into()
}
