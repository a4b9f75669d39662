//! The ways to set a handler or a mask. None can replace a kept signal's handler or block the
//! sweep signal, though each appears to.

use core::ffi::c_int;

use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, sighandler_t, sigset_t};

use crate::os::{self, signal::Mask};
use crate::{next, process, signals};

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the program's own call. `new` is copied first, as the two may be the same.
    unsafe { signals::exchange_action(number, new.as_ref().copied(), old.as_mut()) }
}

/// # Safety
/// As for `signal`.
unsafe fn set_handler(number: c_int, handler: sighandler_t, flags: c_int) -> sighandler_t {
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

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own call. Only libc knows what `siginterrupt` has asked for.
    unsafe {
        if signals::is_kept(number) {
            return set_handler(number, handler, SA_RESTART);
        }
        signals::behind_relay(number, handler, |handler| next::signal(number, handler))
    }
}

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
