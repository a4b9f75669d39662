//! glibc's further ways to set a handler, and the ways to set a mask. None can block the sweep
//! signal, though each appears to.

use core::ffi::c_int;

use libc::{SA_NODEFER, SA_RESETHAND, sighandler_t, sigset_t};

use crate::exports::signal::{set_handler, signal};
use crate::os::{self, signal::Mask};
use crate::{next, process, signals};

#[unsafe(no_mangle)]
unsafe extern "C" fn bsd_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own call.
    unsafe { signal(number, handler) }
}

/// What `signal` means in strict ISO C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own call.
    unsafe { set_handler(number, handler, SA_RESETHAND | SA_NODEFER) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own call.
    unsafe { __sysv_signal(number, handler) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own call.
    unsafe {
        if handler != signals::SIG_HOLD && signals::is_kept(number) {
            Mask::of(number).apply(libc::SIG_UNBLOCK);
            return set_handler(number, handler, 0);
        }
        signals::behind_relay(number, handler, |handler| next::sigset(number, handler))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the program's own call. `new` is copied first, as the two may be the same.
    unsafe {
        let Some(sweep_signal) = signals::sweep_signal() else {
            return next::pthread_sigmask(how, new, old);
        };
        let believed = &os::local().sweep_signal_blocked;
        let (before, mut after) = (believed.get(), believed.get());
        let mut allowed = new.as_ref().copied();
        if let Some(set) = &mut allowed {
            let named = Mask::from_set(set).contains(sweep_signal);
            after = match how {
                libc::SIG_BLOCK => before || named,
                libc::SIG_UNBLOCK => before && !named,
                _ => named,
            };
            Mask::from_set(set)
                .with(sweep_signal, named && how == libc::SIG_UNBLOCK)
                .store_in(set);
        }
        let error =
            next::pthread_sigmask(how, allowed.as_ref().map_or(new, core::ptr::from_ref), old);
        if error == 0 {
            if after != before && !process::is_borrowed() {
                believed.set(after);
            }
            if let Some(old) = old.as_mut().filter(|_| before) {
                Mask::from_set(old).with(sweep_signal, true).store_in(old);
            }
        }
        error
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's own call.
    let error = unsafe { pthread_sigmask(how, new, old) };
    if error != 0 {
        os::set_errno(error);
        return -1;
    }
    0
}
