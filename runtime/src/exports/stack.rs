//! The stack protector's failure, and signal stacks.

use core::ffi::c_int;

use crate::stack::signal_stack;
use crate::trace::Caller;
use crate::{os, report};

#[unsafe(no_mangle)]
extern "C" fn __stack_chk_fail() -> ! {
    report::smashed_stack(&Caller::here())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the program's own call. `new` is read first, as the two may be the same.
    unsafe {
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
