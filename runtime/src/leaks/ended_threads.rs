//! libc keeps an ended thread's stack mapped, where stale pointers would hide the thread's leaks.

use core::ffi::c_void;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{options, os, thread};

/// libc discards what lies deeper than this.
const KEPT_BYTES: usize = 24 << 10;
const NO_KEY: usize = usize::MAX;

static KEY: AtomicUsize = AtomicUsize::new(NO_KEY);

pub fn init() {
    let mut key = 0;
    // SAFETY: the destructor ignores its argument.
    if options::get().leaks && unsafe { libc::pthread_key_create(&mut key, Some(at_end)) } == 0 {
        KEY.store(key as usize, Relaxed);
    }
}

/// Has the calling thread wipe its stack when it ends.
pub fn wipe_stack_at_end() {
    let key = KEY.load(Relaxed);
    if key != NO_KEY {
        // SAFETY: the key is ours, and any value but null will do.
        unsafe { libc::pthread_setspecific(key as _, core::ptr::dangling()) };
    }
}

unsafe extern "C" fn at_end(value: *mut c_void) {
    #[inline(never)]
    fn wipe() {
        core::hint::black_box(&mut [0u8; KEPT_BYTES]);
    }
    let (stack, here) = (thread::stack(), (&raw const value).addr());
    if stack.contains(&here) && here - stack.start > KEPT_BYTES + os::PAGE {
        wipe();
    }
}
