//! Where threads begin.

use core::ffi::{c_int, c_void};

use crate::next;
use crate::os::{self, signal::Mask};
use crate::signals;
use crate::thread::{self, Launch, Routine, Thread};

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) unsafe extern "C" fn pthread_create(
    id: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    #[cfg(target_os = "linux")]
    super::start();
    let sweep_signal_blocked = os::local().sweep_signal_blocked.get();
    let Some(thread) = thread::announce(Launch {
        routine,
        argument,
        sweep_signal_blocked,
        #[cfg(target_os = "linux")]
        planned_stack: (!crate::linking::allocators_are_whole())
            // SAFETY: the attributes are the caller's.
            .then(|| os::planned_stack(unsafe { attributes.as_ref() })),
    }) else {
        // SAFETY: the program's own call. The thread is registered when it first allocates.
        return unsafe { next::pthread_create(id, attributes, routine, argument) };
    };
    let record = core::ptr::from_ref(thread).cast_mut().cast();
    // SAFETY: the program's own call, with a routine that expects the record.
    let error = unsafe { next::pthread_create(id, attributes, run, record) };
    if error != 0 {
        thread.withdraw();
    }
    error
}

/// Ends in a tail call, so the program's routine is the outermost frame as usual.
extern "C" fn run(record: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` passed a record, and records are never unmapped.
    let thread = unsafe { &*record.cast::<Thread>() };
    // The thread's attributes may have given it a mask.
    let blocked = signals::sweep_signal()
        .is_some_and(|signal| Mask::of(signal).apply(libc::SIG_UNBLOCK).contains(signal));
    let Some(launch) = thread.start() else {
        return core::ptr::null_mut();
    };
    os::local()
        .sweep_signal_blocked
        .set(blocked || launch.sweep_signal_blocked);
    crate::leaks::wipe_stack_at_end();
    (launch.routine)(launch.argument)
}
