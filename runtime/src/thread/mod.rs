//! The runtime's record of each thread.
//!
//! A record outlives its thread's destructors, which may still allocate. It is reused only once
//! the kernel says that the thread is gone.

#[cfg(target_os = "linux")]
mod park;
#[cfg_attr(target_os = "macos", path = "suspend.rs")]
mod stop;

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

#[cfg(target_os = "linux")]
pub use park::{park, run_handler, unpark};
pub use stop::*;

use crate::heap::{Cache, Central, HEAP};
use crate::os::{self, Lock, MappedVec, tasks};
use crate::stack::signal_stack::SignalStack;

/// Only ever taken with the heap's lock held.
pub static THREADS: Lock<Registry> = Lock::new(Registry {
    members: MappedVec::EMPTY,
    spare: MappedVec::EMPTY,
    reap_at: 0,
    next_number: 1,
});

/// All zero is a running thread with an empty cache.
#[repr(C)]
pub struct Thread {
    /// Bytes released but not yet added to the heap's count. Only its own thread uses it.
    pub released: Cell<usize>,
    /// Used by the thread that has taken it out of `Local::idle_thread`.
    pub cache: UnsafeCell<Cache>,
    pub signal_stack: SignalStack,
    /// The start and size of the stack that it says it runs on, and of the one that it is moving
    /// to. Only its own thread uses them.
    pub fiber: Cell<(usize, usize)>,
    pub next_fiber: Cell<(usize, usize)>,
    /// One of the constants in [`park`].
    #[cfg(target_os = "linux")]
    state: AtomicU32,
    /// Zero until the thread has started.
    tid: AtomicU32,
    /// Where its stack is dead, as of the moment it stopped.
    stack_start: AtomicUsize,
    stack_end: AtomicUsize,
    sp: AtomicUsize,
    /// How often it had been scheduled when a sweep began to watch it.
    #[cfg(target_os = "linux")]
    switches: AtomicUsize,
    /// Written before the thread starts, and then read by it.
    launch: Cell<Option<Launch>>,
    number: AtomicU32,
    gone: AtomicBool,
}

// SAFETY: each field that is not atomic says who may use it.
unsafe impl Sync for Thread {}

pub type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

/// What `pthread_create` was asked to run.
#[derive(Clone, Copy)]
pub struct Launch {
    pub routine: Routine,
    pub argument: *mut c_void,
    pub sweep_signal_blocked: bool,
    /// The stack that was asked for, if libc may not allocate to tell where it is.
    #[cfg(target_os = "linux")]
    pub planned_stack: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
struct Member {
    /// A copy of the thread's, so that searching touches no record.
    tid: u32,
    thread: &'static Thread,
}

pub struct Registry {
    members: MappedVec<Member>,
    spare: MappedVec<&'static Thread>,
    /// The number of members at which to look for those that have ended.
    reap_at: usize,
    next_number: u32,
}

/// The calling thread's number in reports. The first thread is 0.
pub fn number() -> u32 {
    current();
    os::local().number.get()
}

/// The calling thread's stack, or an empty range if that is not known.
#[inline(always)]
pub fn stack() -> Range<usize> {
    os::local().stack_start.get()..os::local().stack_end.get()
}

/// The calling thread's record, which is made on first use.
#[inline]
pub fn current() -> Option<&'static Thread> {
    registered().or_else(register_unannounced)
}

/// The calling thread's record, if it has one yet.
#[inline(always)]
pub fn registered() -> Option<&'static Thread> {
    // SAFETY: records are never unmapped.
    unsafe { os::local().thread.get().as_ref() }
}

/// Registers the first thread, or one that libc started for itself.
#[cold]
fn register_unannounced() -> Option<&'static Thread> {
    let central = &mut *HEAP.central.lock_unless_mine()?;
    let mut registry = THREADS.lock();
    let thread = registry.enrol(central, os::is_first_thread())?;
    registry.bind(central, thread);
    if let Some(stack) = os::known_stack() {
        thread.set_stack(stack);
    }
    Some(thread)
}

/// Makes the record for a thread that is about to be created.
pub fn announce(launch: Launch) -> Option<&'static Thread> {
    let central = &mut *HEAP.central.lock_unless_mine()?;
    let thread = THREADS.lock().enrol(central, false)?;
    thread.launch.set(Some(launch));
    Some(thread)
}

impl Thread {
    /// The announced thread could not be created.
    pub fn withdraw(&self) {
        self.gone.store(true, Relaxed);
    }

    /// The announced thread's first act.
    pub fn start(&'static self) -> Option<Launch> {
        let launch = {
            let central = &mut *HEAP.central.lock();
            let mut registry = THREADS.lock();
            match registered() {
                // A signal handler got there first.
                Some(_) => self.withdraw(),
                None => registry.bind(central, self),
            }
            self.launch.take()
        };
        if let Some(thread) = registered() {
            #[cfg(target_os = "linux")]
            if let Some(planned) = launch.and_then(|launch| launch.planned_stack) {
                thread.set_stack(os::estimated_thread_stack(planned));
                return launch;
            }
            thread.set_stack(os::thread_stack());
        }
        launch
    }

    fn set_stack(&self, stack: Range<usize>) {
        os::local().stack_start.set(stack.start);
        os::local().stack_end.set(stack.end);
        self.stack_start.store(stack.start, Relaxed);
        self.stack_end.store(stack.end, Relaxed);
        self.signal_stack.install();
    }
}

impl Registry {
    /// In the child of a `fork`, where only the calling thread lives on.
    pub fn forget_others(&mut self) {
        let me = registered();
        // Their caches may have been copied half-way through an update, so they are left behind.
        self.members
            .retain(|member| me.is_some_and(|me| core::ptr::eq(member.thread, me)));
        for member in self.members.iter_mut() {
            member.tid = os::tid();
            member.thread.tid.store(member.tid, Relaxed);
        }
    }

    /// The parts of stacks that are below their stack pointers.
    fn dead_stacks(&self) -> impl Iterator<Item = Range<usize>> {
        self.threads().filter_map(|thread| {
            let stack = thread.stack_start.load(Relaxed)..thread.stack_end.load(Relaxed);
            let live_from = thread.sp.load(Acquire).saturating_sub(os::RED_ZONE);
            stack.contains(&live_from).then_some(stack.start..live_from)
        })
    }

    /// The arguments of the threads that have yet to start.
    fn arguments(&self) -> impl Iterator<Item = usize> {
        self.threads()
            .filter_map(|thread| Some(thread.launch.get()?.argument as usize))
    }

    fn threads(&self) -> impl Iterator<Item = &'static Thread> {
        let threads = self.members.iter().map(|member| member.thread);
        threads.filter(|thread| !thread.gone.load(Relaxed))
    }

    fn enrol(&mut self, central: &mut Central, is_first: bool) -> Option<&'static Thread> {
        if self.members.len() >= self.reap_at {
            for member in self.members.iter() {
                if member.tid != 0 && !tasks::exists(member.tid) {
                    member.thread.withdraw();
                }
            }
            self.reap(central);
            self.reap_at = self.members.len() * 2 + 8;
        }
        let thread = self.add(0)?;
        if !is_first {
            thread.number.store(self.next_number, Relaxed);
            self.next_number = self.next_number.wrapping_add(1);
        }
        Some(thread)
    }

    fn add(&mut self, tid: u32) -> Option<&'static Thread> {
        self.members.reserve()?;
        let thread = match self.spare.last().copied() {
            Some(thread) => {
                self.spare.remove(self.spare.len() - 1);
                thread
            }
            // SAFETY: the mapping is zeroed and kept for good.
            None => unsafe { os::map(size_of::<Thread>())?.cast::<Thread>().as_ref() },
        };
        thread.fiber.take();
        #[cfg(target_os = "linux")]
        thread.state.store(park::RUNNING, Relaxed);
        thread.tid.store(tid, Relaxed);
        thread.stack_end.store(0, Relaxed);
        thread.launch.set(None);
        thread.number.store(0, Relaxed);
        thread.gone.store(false, Relaxed);
        self.members.push(Member { tid, thread })?;
        Some(thread)
    }

    /// Makes an enrolled record the calling thread's.
    fn bind(&mut self, central: &mut Central, thread: &'static Thread) {
        let tid = os::tid();
        let mut id_reused = false;
        for member in self.members.iter_mut() {
            if core::ptr::eq(member.thread, thread) {
                member.tid = tid;
            } else if member.tid == tid {
                member.thread.withdraw();
                id_reused = true;
            }
        }
        if id_reused {
            self.reap(central);
        }
        thread.tid.store(tid, Relaxed);
        let local = os::local();
        local.number.set(thread.number.load(Relaxed));
        local.thread.set(thread);
        local.idle_thread.set(thread);
    }

    /// Takes back the records and caches of the threads that are gone.
    pub fn reap(&mut self, central: &mut Central) {
        self.members.retain(|Member { thread, .. }| {
            let gone = thread.gone.load(Relaxed);
            if gone {
                // SAFETY: its thread no longer runs.
                HEAP.drain(central, unsafe { &mut *thread.cache.get() });
                HEAP.usage.release_small(thread.released.take());
                self.spare.push(thread);
            }
            !gone
        });
    }
}
