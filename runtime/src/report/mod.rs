//! Error reports.

use crate::trace::Caller;

pub fn double_free(_address: usize, _: &Caller) {
    abort()
}

pub fn invalid_free(_address: usize, _: &Caller) {
    abort()
}

pub fn mismatch(_address: usize, _allocated_by: &str, _released_by: &str, _: &Caller) {
    abort()
}

pub fn damaged_poison(_address: usize, _: &Caller) {
    abort()
}

pub fn fault(_signal: i32, _: &libc::siginfo_t, _: &libc::ucontext_t) -> ! {
    abort()
}

fn abort() -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}

#[cfg(feature = "shared")]
#[panic_handler]
fn report_panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
