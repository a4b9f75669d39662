//! The stack protector's failure, and signal stacks.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use crate::stack::signal_stack;
use crate::trace::Caller;
use crate::{os, report, sweep, thread};

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) extern "C" fn __stack_chk_fail() -> ! {
    report::smashed_stack(&Caller::here())
}

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn sigaltstack(
    new: *const libc::stack_t,
    old: *mut libc::stack_t,
) -> c_int {
    // SAFETY: the program's own call. `new` is read first, as the two may be the same.
    unsafe {
        // A suspended thread cannot say that it is on a stack inside its own.
        if cfg!(target_os = "macos")
            && new
                .as_ref()
                .is_some_and(|it| thread::stack().contains(&it.ss_sp.addr()))
        {
            sweep::STACKS_MAY_NEST.store(true, Relaxed);
        }
        match signal_stack::exchange(new.as_ref()) {
            Ok(previous) => old.as_mut().map_or((), |old| *old = previous),
            Err(error) => {
                os::set_errno(error);
                return -1;
            }
        }
    }
    0
}
