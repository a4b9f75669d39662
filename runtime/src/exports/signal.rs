//! The ways to set a handler. None can replace a kept signal's, though each appears to.

use core::ffi::c_int;

use libc::{SA_RESTART, sighandler_t};

use crate::os::{self, signal::Mask};
use crate::{next, signals};

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the program's own call. `new` is copied first, as the two may be the same.
    unsafe { signals::exchange_action(number, new.as_ref().copied(), old.as_mut()) }
}

/// # Safety
/// As for `signal`.
pub(super) unsafe fn set_handler(
    number: c_int,
    handler: sighandler_t,
    flags: c_int,
) -> sighandler_t {
    if handler == libc::SIG_ERR {
        os::set_errno(libc::EINVAL);
        return libc::SIG_ERR;
    }
    let mut action = signals::action(handler, flags, Mask(0));
    // SAFETY: as the caller promises.
    match unsafe { signals::exchange_action(number, Some(action), Some(&mut action)) } {
        0 => action.sa_sigaction,
        _ => libc::SIG_ERR,
    }
}

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own call. Only libc knows what `siginterrupt` has asked for.
    unsafe {
        if signals::is_kept(number) {
            return set_handler(number, handler, SA_RESTART);
        }
        // There it calls `sigaction`, which is interposed.
        if cfg!(target_os = "macos") {
            return next::signal(number, handler);
        }
        signals::behind_relay(number, handler, |handler| next::signal(number, handler))
    }
}
