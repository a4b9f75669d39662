//! Start-up, `fork` and exit.

use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32};

use crate::allocator::SHARED_CACHE;
use crate::heap::HEAP;
use crate::os::{self, PAGE};
use crate::thread::THREADS;
use crate::{leaks, next, options, report, signals, sweep, thread, trace};

static STARTED: AtomicBool = AtomicBool::new(false);
/// The id of the process that this memory belongs to, in a page that `fork` clears.
static OWNER: AtomicPtr<AtomicU32> = AtomicPtr::new(core::ptr::null_mut());
/// A copy of standard error for statistics and leaks, since many programs close it as they exit.
static SPARE_STDERR: AtomicI32 = AtomicI32::new(-1);
/// Whether the `fork` in progress took the locks.
static FORK_LOCKED: AtomicBool = AtomicBool::new(false);

pub fn has_started() -> bool {
    STARTED.load(Relaxed)
}

/// Makes sweeps possible. Allocation works without it. Only the first call does anything.
pub fn start() {
    if STARTED.swap(true, AcqRel) {
        return;
    }
    // SAFETY: only the first call gets here.
    unsafe { options::init() };
    if let Some(page) = os::map(PAGE) {
        #[cfg(target_os = "linux")]
        os::memory::wipe_on_fork(page.as_ptr() as usize, PAGE);
        OWNER.store(page.as_ptr().cast(), Relaxed);
        is_borrowed();
    }
    thread::current();
    next::resolve();
    trace::init();
    report::init();
    leaks::init();
    #[cfg(target_os = "linux")]
    crate::images::init();
    sweep::init();
    signals::init();
    // SAFETY: the handlers take no arguments, and duplicating a descriptor touches no memory.
    unsafe {
        // On Darwin the malloc zone has these.
        #[cfg(target_os = "linux")]
        libc::pthread_atfork(
            Some(before_fork),
            Some(after_fork),
            Some(after_fork_in_child),
        );
        if options::get().stats || options::get().leaks {
            const OUT_OF_THE_WAY: i32 = 200;
            let spare = libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
            SPARE_STDERR.store(spare, Relaxed);
        }
    }
}

pub fn finish() {
    if options::get().stats {
        os::write_all(error_stream(), sweep::statistics().as_bytes());
    }
}

/// Standard error, or its copy if the program has closed it.
pub fn error_stream() -> i32 {
    let spare = SPARE_STDERR.load(Relaxed);
    // SAFETY: it only asks whether the descriptor is open.
    match spare >= 0 && unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_GETFD) } < 0 {
        true => spare,
        false => libc::STDERR_FILENO,
    }
}

/// Whether this is a child of `vfork`, running in its parent's memory.
pub fn is_borrowed() -> bool {
    // SAFETY: the page is never unmapped.
    unsafe { OWNER.load(Relaxed).as_ref() }.is_some_and(|owner| {
        let pid = os::pid();
        owner
            .compare_exchange(0, pid, Relaxed, Relaxed)
            .is_err_and(|owner| owner != pid)
    })
}

/// Every other lock of the heap and the sweep is taken under these.
pub extern "C" fn before_fork() {
    // A signal handler may fork.
    if !HEAP.central.held_by_me() && !SHARED_CACHE.held_by_me() {
        #[cfg(target_os = "linux")]
        os::lock_streams();
        core::mem::forget((SHARED_CACHE.lock(), HEAP.central.lock()));
        FORK_LOCKED.store(true, Relaxed);
    }
}

pub extern "C" fn after_fork() {
    unlock_after_fork(false);
}

#[cfg_attr(
    target_os = "macos",
    expect(unused_variables, reason = "no streams are locked")
)]
fn unlock_after_fork(in_child: bool) {
    if FORK_LOCKED.swap(false, Relaxed) {
        // SAFETY: `before_fork` took the locks on this thread.
        unsafe {
            HEAP.central.unlock();
            SHARED_CACHE.unlock();
            #[cfg(target_os = "linux")]
            os::unlock_streams(in_child);
        }
    }
}

pub extern "C" fn after_fork_in_child() {
    // Darwin, an old Linux or an emulator has not cleared the page.
    // SAFETY: the page is never unmapped.
    if let Some(owner) = unsafe { OWNER.load(Relaxed).as_ref() } {
        owner.store(os::pid(), Relaxed);
    }
    if let Some(mut registry) = THREADS.lock_unless_mine() {
        registry.forget_others();
    }
    unlock_after_fork(true);
}
