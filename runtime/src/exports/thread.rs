//! Where threads, contexts and children begin.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use crate::next::{self, Symbol};
use crate::os::{self, signal::Mask};
use crate::thread::{self, Launch, Routine, Thread};
use crate::{linking, signals, sweep};

pub static MAKECONTEXT: Symbol = Symbol::new("makecontext\0", None);

/// Gives the real `makecontext`.
pub extern "C" fn before_makecontext() -> usize {
    sweep::STACKS_MAY_NEST.store(true, Relaxed);
    MAKECONTEXT.address()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    id: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    super::start();
    let sweep_signal_blocked = os::local().sweep_signal_blocked.get();
    // SAFETY: the attributes are the caller's.
    let asked = unsafe { attributes.as_ref() };
    let planned_stack = (!linking::allocators_are_whole()).then(|| os::planned_stack(asked));
    let Some(thread) = thread::announce(Launch {
        routine,
        argument,
        sweep_signal_blocked,
        planned_stack,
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

/// Behind `pthread_atfork`. The runtime's handlers must be registered first, so that it locks the
/// heap only after the others have taken their locks.
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(
    prepare: usize,
    parent: usize,
    child: usize,
    image: usize,
) -> c_int {
    super::start();
    // SAFETY: the program's own call.
    unsafe { next::__register_atfork(prepare, parent, child, image) }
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
