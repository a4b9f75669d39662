//! The runtime's thread-local words.
//!
//! dyld allocates a thread's `__thread` variables with `malloc`, on first use. So these lie behind
//! a pthread key instead, whose slot is read as `pthread_getspecific` reads it.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use super::machine::read_slot;
use crate::os::{self, Local, PAGE};

// Assembly names it too, through `find_local!`.
core::arch::global_asm!(
    ".private_extern _weavec_local_key",
    ".zerofill __DATA, __bss, _weavec_local_key, 8, 3",
);

unsafe extern "C" {
    /// Zero until the key has been made. No key has that number.
    #[link_name = "weavec_local_key"]
    safe static KEY: AtomicUsize;
}

/// One thread's words, which pass to a later thread when it is gone.
#[repr(C)]
struct Home {
    local: UnsafeCell<Local>,
    /// The port of its thread, once that has begun to end. Otherwise zero.
    leaving: AtomicU32,
    next: *const Self,
}

/// Every home there has ever been.
static HOMES: AtomicPtr<Home> = AtomicPtr::new(ptr::null_mut());

/// The calling thread's words. `Local` is not `Sync`, so the reference stays on its thread.
#[inline(always)]
pub fn local() -> &'static Local {
    let found = match KEY.load(Relaxed) {
        0 => 0,
        // SAFETY: it is a key.
        key => unsafe { read_slot(key) },
    };
    // SAFETY: the slot holds null or the thread's words.
    unsafe { (found as *const Local).as_ref() }.unwrap_or_else(move_in)
}

/// The thread's record, with the slots of its first keys.
pub fn thread_locals() -> Range<usize> {
    // SAFETY: it has no preconditions.
    let record = unsafe { libc::pthread_self() };
    record..record + PAGE
}

#[cold]
fn move_in() -> &'static Local {
    // libSystem may call a guard, or a signal may come, before the home is found.
    // SAFETY: all zeroes are a valid `Local`.
    let meanwhile: Local = unsafe { core::mem::zeroed() };
    set_slot(ptr::from_ref(&meanwhile).cast());
    let home = vacated()
        .or_else(build)
        .unwrap_or_else(|| give_up("memory"));
    set_slot(ptr::from_ref(home).cast());
    // SAFETY: this thread alone has it now.
    unsafe { &*home.local.get() }
}

fn vacated() -> Option<&'static Home> {
    // SAFETY: homes are never unmapped, and their links never change.
    let follow = |home: *const Home| unsafe { home.as_ref() };
    let mut homes = core::iter::successors(follow(HOMES.load(Acquire)), |home| follow(home.next));
    let home = homes.find(|home| {
        let port = home.leaving.load(Acquire);
        port != 0
            && !super::tasks::exists(port)
            && (home.leaving.compare_exchange(port, 0, AcqRel, Relaxed)).is_ok()
    })?;
    // SAFETY: its thread is gone, and all zeroes are a valid `Local`.
    unsafe { home.local.get().write_bytes(0, 1) };
    Some(home)
}

fn build() -> Option<&'static Home> {
    let home = os::map(size_of::<Home>())?.cast::<Home>().as_ptr();
    let _ = HOMES.fetch_update(Release, Acquire, |first| {
        // SAFETY: the mapping is zeroed, and not yet shared.
        unsafe { (*home).next = first };
        Some(home)
    });
    // SAFETY: it is kept for good.
    unsafe { home.as_ref() }
}

/// An ending thread's slots are emptied, though later destructors may still allocate. So this puts
/// the value back, in each of the few rounds that there are.
unsafe extern "C" fn stay(home: *mut c_void) {
    set_slot(home);
    // SAFETY: only a home is in the slot by then.
    unsafe { (*home.cast::<Home>()).leaving.store(super::tid(), Release) };
}

fn set_slot(value: *const c_void) {
    // SAFETY: the destructor expects what the key is given, and a spare key was never used.
    unsafe {
        if KEY.load(Acquire) == 0 {
            let mut key = 0;
            if libc::pthread_key_create(&mut key, Some(stay)) != 0 {
                give_up("pthread keys");
            }
            if KEY
                .compare_exchange(0, key as usize, AcqRel, Acquire)
                .is_err()
            {
                libc::pthread_key_delete(key);
            }
        }
        libc::pthread_setspecific(KEY.load(Acquire) as libc::pthread_key_t, value);
    }
}

fn give_up(lacking: &str) -> ! {
    for part in ["WeaveC: a thread cannot start, for lack of ", lacking, "\n"] {
        os::write_all(libc::STDERR_FILENO, part.as_bytes());
    }
    os::die_by(libc::SIGABRT)
}
