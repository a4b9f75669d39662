//! Stopping every other thread for a sweep, by having the kernel suspend it.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::Registry;
use crate::mach::suspension::{Notes, Suspension};
use crate::os::{self, Lock, tasks::OwnTask};

/// Only ever taken with the heap's lock held.
static NOTES: Lock<Notes> = Lock::new(Notes::EMPTY);

/// Threads are stopped without one.
pub fn stop_signal() -> Option<c_int> {
    None
}

/// Runs a signal handler of the program's.
#[inline(always)]
pub fn run_handler(
    handler: usize,
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    os::call_handler(signal, info, context, handler);
}

/// The other threads go on when this is dropped.
pub struct Stopped<'a> {
    registry: &'a Registry,
    suspension: Suspension<'static, OwnTask>,
}

impl<'a> Stopped<'a> {
    /// `None` if some thread could not be accounted for. `sp` is the calling thread's.
    pub fn all(registry: &'a mut Registry, _buffer: &mut [u8], sp: usize) -> Option<Self> {
        let me = os::tid();
        let suspension = Suspension::of_others(&OwnTask, me, &NOTES)?;
        for thread in registry.threads() {
            match thread.tid.load(Relaxed) {
                0 => {}
                tid if tid == me => thread.sp.store(sp, Release),
                tid => match suspension.stack_pointer(tid) {
                    Some(sp) => thread.sp.store(sp, Release),
                    None => thread.withdraw(),
                },
            }
        }
        Some(Self {
            registry,
            suspension,
        })
    }

    /// The parts of stacks that are below their stack pointers.
    pub fn dead_stacks(&self) -> impl Iterator<Item = Range<usize>> {
        self.registry.dead_stacks()
    }

    /// The words that threads hold outside any mapping: their registers, and the arguments of
    /// those that have yet to start.
    pub fn arguments(&self) -> impl Iterator<Item = usize> {
        (self.registry.arguments()).chain(self.suspension.words().iter().copied())
    }

    /// Whether no thread has started meanwhile.
    pub fn stayed_stopped(&mut self) -> bool {
        self.suspension.is_whole()
    }
}
