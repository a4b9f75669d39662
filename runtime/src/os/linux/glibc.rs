//! What the runtime needs of glibc beyond POSIX.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

unsafe extern "C" {
    safe fn __libc_mallinfo() -> libc::mallinfo;
    safe fn __ctype_get_mb_cur_max() -> usize;
    safe fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

/// Some address in libc.
pub fn libc_address() -> usize {
    __libc_mallinfo as *const () as usize
}

/// `MB_CUR_MAX`.
pub fn longest_character() -> usize {
    __ctype_get_mb_cur_max()
}

/// Whether libc's own allocator has ever been seen in use.
pub fn libc_has_allocated() -> bool {
    static SEEN: AtomicBool = AtomicBool::new(false);
    if !SEEN.load(Relaxed) {
        let usage = __libc_mallinfo();
        SEEN.fetch_or(usage.arena != 0 || usage.hblks != 0, Relaxed);
    }
    SEEN.load(Relaxed)
}

/// `fork` takes this lock after its handlers have run, and its holder may be waiting for a stream
/// that is allocating. So it has to come before the heap's.
pub fn lock_streams() {
    _IO_list_lock();
}

/// # Safety
/// The calling thread called [`lock_streams`] before it forked.
pub unsafe fn unlock_streams(in_child: bool) {
    // SAFETY: as the caller promises. In the child, `fork` may have reset the lock already.
    unsafe {
        if in_child {
            _IO_list_resetlock()
        } else {
            _IO_list_unlock()
        }
    }
}
