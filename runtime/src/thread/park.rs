//! Threads in blocking calls. A signal would cut such a call short, so the thread leaves its
//! registers on its stack, counts as stopped, and on return waits for the sweep to end.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::Thread;
use crate::options;
use crate::os::{self, signal::Mask, tasks};
use crate::signals::Handler;

pub(super) const RUNNING: u32 = 0;
/// In a blocking call.
pub(super) const PARKED: u32 = 1;
/// In a blocking call, and a sweep relies on that.
pub(super) const HELD: u32 = 2;
/// The sweep signal is on its way.
pub(super) const SIGNALLED: u32 = 3;
/// In the sweep signal's handler.
pub(super) const STOPPED: u32 = 4;
/// Asleep in the kernel and deaf to the signal. The sweep checks afterwards that it never ran.
pub(super) const WATCHED: u32 = 5;

/// Goes up whenever a sweep lets the threads go.
pub(super) static RESUMPTIONS: AtomicU32 = AtomicU32::new(0);

/// Sleeps for as long as something holds that only the end of a sweep changes.
pub(super) fn wait_while(condition: impl Fn() -> bool) {
    loop {
        let resumptions = RESUMPTIONS.load(Acquire);
        if !condition() {
            return;
        }
        os::wait(&RESUMPTIONS, resumptions, None);
    }
}

impl Thread {
    pub(super) fn change(&self, from: u32, to: u32) -> bool {
        self.state
            .compare_exchange(from, to, SeqCst, SeqCst)
            .is_ok()
    }
}

/// The calling thread is about to block, and holds no pointer but on its stack above `sp`.
#[inline]
pub fn park(sp: usize) {
    if os::single_threaded() {
        return;
    }
    let Some(thread) = super::current() else {
        return;
    };
    loop {
        thread.sp.store(sp, Release);
        if thread.change(RUNNING, PARKED) {
            return;
        }
        // A signal that is on its way must arrive before the call and not during it.
        if thread.state.load(Acquire) != SIGNALLED || !tasks::exists(thread.tid.load(Relaxed)) {
            return;
        }
        let blocked = Mask(0).apply(libc::SIG_BLOCK);
        if blocked.contains(options::get().sweep_signal) {
            thread.stop_if_signalled();
        } else {
            os::yield_now();
        }
    }
}

/// The calling thread runs the program's code again. If it was parked, this gives its `sp`.
#[inline]
pub fn unpark() -> Option<usize> {
    let thread = super::registered()?;
    let sp = thread.sp.load(Relaxed);
    loop {
        match thread.state.load(Acquire) {
            PARKED if thread.change(PARKED, RUNNING) => return Some(sp),
            PARKED => {}
            // In the child of a bare `clone`, no sweep is going to end.
            HELD if !tasks::exists(thread.tid.load(Relaxed)) => return None,
            HELD => wait_while(|| thread.state.load(Acquire) == HELD),
            _ => return None,
        }
    }
}

/// Runs a signal handler of the program's. A thread that was in a blocking call must not count as
/// stopped meanwhile, nor afterwards if the handler jumps out.
#[inline(always)]
pub fn run_handler(
    handler: usize,
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the program gave it as a handler; one that takes fewer arguments ignores the rest.
    let handler = unsafe { core::mem::transmute::<usize, Handler>(handler) };
    match unpark() {
        None => handler(signal, info, context),
        Some(sp) => {
            handler(signal, info, context);
            park(sp);
        }
    }
}
