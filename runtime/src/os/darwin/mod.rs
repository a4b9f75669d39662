//! The Darwin implementation of the OS layer.
//!
//! The kernel's interface is libSystem. dyld never interposes on the calls of the image that asks
//! for it, so the runtime reaches the real functions by their own names.

mod file;
mod local;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
pub mod mappings;
pub mod memory;
mod process;
pub mod signal;
pub mod tasks;

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

pub(super) use libc::__error as errno_location;
pub(super) use memory::private_zone;

pub use file::File;
pub(super) use file::write_some;
pub use local::{local, thread_locals};
pub use machine::*;
pub use process::*;
pub(super) use signal::registers_in;
pub use signal::{die_by, is_signal_return, signal_registers};

/// Begins a function in `global_asm!` that only the runtime can name.
#[cfg(feature = "shared")]
macro_rules! hidden_function {
    ($name:ident) => {
        concat!(
            ".p2align 2\n",
            concat!(".private_extern ", stringify!($name), "\n"),
            concat!(stringify!($name), ":\n"),
        )
    };
}
#[cfg(feature = "shared")]
pub(crate) use hidden_function;

unsafe extern "C" {
    fn __ulock_wait(operation: u32, word: *mut u32, value: u64, microseconds: u32) -> c_int;
    fn __ulock_wake(operation: u32, word: *mut u32, value: u64) -> c_int;
    safe fn clock_gettime_nsec_np(clock: libc::clockid_t) -> u64;
    safe fn pthread_main_thread_np() -> libc::pthread_t;
    safe fn ___mb_cur_max() -> c_int;
}

/// `UL_COMPARE_AND_WAIT`, with `ULF_NO_ERRNO`.
const WAIT_ON_WORD: u32 = 1 | 0x0100_0000;

/// The result of a call that fails with -1, or else its `errno`, which is put back as it was.
fn checked<T: TryInto<usize>>(call: impl FnOnce() -> T) -> Result<usize, c_int> {
    super::keeping_errno(|| call().try_into().map_err(|_| super::errno()))
}

/// The name of the calling thread's port.
pub fn tid() -> u32 {
    // SAFETY: the thread exists.
    unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) }
}

pub fn is_first_thread() -> bool {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_main_np() == 1 }
}

/// Never known: the kernel may start a worker for a dispatch queue at any time.
#[inline]
pub fn single_threaded() -> bool {
    false
}

/// Sleeps while `word` holds `value`; it may wake early. `false` if the time ran out.
pub fn wait(word: &AtomicU32, value: u32, limit: Option<Duration>) -> bool {
    // Zero is no limit.
    let limit = limit.map_or(0, |limit| {
        limit.as_micros().clamp(1, u32::MAX.into()) as u32
    });
    // SAFETY: the kernel only reads the word.
    unsafe { __ulock_wait(WAIT_ON_WORD, word.as_ptr(), value.into(), limit) != -libc::ETIMEDOUT }
}

/// Wakes one thread in [`wait`], or for a higher `count` all.
pub fn wake(word: &AtomicU32, count: i32) {
    const ULF_WAKE_ALL: u32 = 0x100;
    let all = if count > 1 { ULF_WAKE_ALL } else { 0 };
    // SAFETY: the kernel does not touch the word.
    unsafe { __ulock_wake(WAIT_ON_WORD | all, word.as_ptr(), 0) };
}

/// Monotonic time.
pub fn now() -> Duration {
    Duration::from_nanos(clock_gettime_nsec_np(libc::CLOCK_UPTIME_RAW))
}

/// Some address in libSystem's C library.
pub fn libc_address() -> usize {
    libc::abort as *const () as usize
}

/// `MB_CUR_MAX`.
pub fn longest_character() -> usize {
    ___mb_cur_max() as usize
}

/// Where the first thread's stack ends.
pub fn first_frame() -> usize {
    // SAFETY: the first thread's record lasts as long as the process.
    unsafe { libc::pthread_get_stackaddr_np(pthread_main_thread_np()) }.addr()
}

/// The calling thread's stack.
pub fn thread_stack() -> Range<usize> {
    // SAFETY: the thread exists.
    let (end, len): (*mut c_void, _) = unsafe {
        let me = libc::pthread_self();
        (
            libc::pthread_get_stackaddr_np(me),
            libc::pthread_get_stacksize_np(me),
        )
    };
    end.addr().saturating_sub(len)..end.addr()
}

/// The calling thread's stack, if it can be found without allocating.
pub fn known_stack() -> Option<Range<usize>> {
    Some(thread_stack())
}

pub fn yield_now() {
    // SAFETY: it has no preconditions.
    unsafe { libc::sched_yield() };
}
