//! The sweep runtime.

#![cfg_attr(feature = "shared", no_std)]

#[cfg(feature = "shared")]
#[panic_handler]
fn abort_on_panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}
