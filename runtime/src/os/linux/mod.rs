//! The Linux implementation of the OS layer.

/// Makes a system call, and gives its result or `errno`.
macro_rules! sys {
    ($name:ident $(, $argument:expr)*) => {
        $crate::os::system::checked_syscall(libc::$name, &[$($argument as usize),*])
    };
}

mod file;
mod glibc;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
pub mod mappings;
pub mod memory;
mod operators;
mod process;
pub mod signal;
mod socket;
pub mod tasks;

use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use core::time::Duration;

pub(super) use libc::__errno_location as errno_location;

pub use file::File;
pub use glibc::*;
pub use machine::*;
pub use operators::some_image_hides_its_operators;
pub use process::*;
pub use signal::die_by;
pub use socket::Connection;

core::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl weavec_local",
    ".hidden weavec_local",
    ".balign {alignment}",
    "weavec_local: .zero {size}",
    ".popsection",
    size = const size_of::<super::Local>(),
    alignment = const machine::LOCAL_ALIGNMENT,
);

/// Begins a function in `global_asm!` that only the runtime can name.
#[cfg(feature = "shared")]
macro_rules! hidden_function {
    ($name:ident) => {
        concat!(
            concat!(".globl ", stringify!($name), "\n"),
            concat!(".hidden ", stringify!($name), "\n"),
            concat!(".type ", stringify!($name), ", @function\n"),
            concat!(stringify!($name), ":\n"),
        )
    };
}
#[cfg(feature = "shared")]
pub(crate) use hidden_function;

unsafe extern "C" {
    safe static __libc_single_threaded: AtomicU8;
    safe static __libc_stack_end: *const c_void;
}

/// # Safety
/// The system call must be sound with these arguments.
#[inline]
unsafe fn checked_syscall(number: libc::c_long, given: &[usize]) -> Result<usize, c_int> {
    let arguments = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: as the caller promises.
    match unsafe { machine::syscall(number, arguments) } {
        error @ -4095..0 => Err(-error as c_int),
        result => Ok(result as usize),
    }
}

pub fn pid() -> u32 {
    // SAFETY: it has no arguments and no effect.
    unsafe { sys!(SYS_getpid) }.unwrap_or(0) as u32
}

pub fn tid() -> u32 {
    // SAFETY: it has no arguments and no effect.
    unsafe { sys!(SYS_gettid) }.unwrap_or(0) as u32
}

pub fn is_first_thread() -> bool {
    tid() == pid()
}

/// Whether the process has never had a second thread.
#[inline]
pub fn single_threaded() -> bool {
    __libc_single_threaded.load(Relaxed) != 0
}

pub fn yield_now() {
    // SAFETY: it has no arguments.
    let _ = unsafe { sys!(SYS_sched_yield) };
}

pub(super) fn write_some(fd: c_int, bytes: &[u8]) -> Result<usize, c_int> {
    // SAFETY: the kernel only reads the slice.
    unsafe { sys!(SYS_write, fd, bytes.as_ptr(), bytes.len()) }
}

/// Sleeps while `word` holds `value`; it may wake early. `false` if the time ran out.
pub fn wait(word: &AtomicU32, value: u32, limit: Option<Duration>) -> bool {
    let limit = limit.map(|limit| libc::timespec {
        tv_sec: limit.as_secs() as _,
        tv_nsec: limit.subsec_nanos().into(),
    });
    let limit = limit
        .as_ref()
        .map_or(core::ptr::null(), core::ptr::from_ref);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only reads the word and the limit.
    let result = unsafe { sys!(SYS_futex, word.as_ptr(), operation, value, limit) };
    result != Err(libc::ETIMEDOUT)
}

/// Wakes up to `count` threads in [`wait`].
pub fn wake(word: &AtomicU32, count: i32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel does not touch the word.
    let _ = unsafe { sys!(SYS_futex, word.as_ptr(), operation, count) };
}

/// Monotonic time. It comes from the kernel because a preloaded `clock_gettime` may allocate.
pub fn now() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the kernel writes one `timespec`.
    let _ = unsafe { sys!(SYS_clock_gettime, libc::CLOCK_MONOTONIC, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The value of an environment variable, unless the process is privileged.
pub fn unprivileged_variable(name: &CStr) -> Option<&'static CStr> {
    unsafe extern "C" {
        fn secure_getenv(name: *const libc::c_char) -> *const libc::c_char;
    }
    // SAFETY: the name is a C string, and so is a result that is not null.
    unsafe {
        let value = secure_getenv(name.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value))
    }
}

/// Where the first thread's frames end, and the program's arguments begin.
pub fn first_frame() -> usize {
    __libc_stack_end as usize
}

/// The calling thread's stack, if it can be found without allocating.
pub fn known_stack() -> Option<Range<usize>> {
    is_first_thread().then(main_stack)
}

/// The addresses that the first thread's stack may grow over.
pub fn main_stack() -> Range<usize> {
    /// Stands in for an unlimited stack.
    const LARGEST: u64 = 1 << 32;
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the kernel writes one `rlimit`.
    let _ = unsafe { sys!(SYS_getrlimit, libc::RLIMIT_STACK, &raw mut limit) };
    let end = first_frame().next_multiple_of(super::PAGE);
    end.saturating_sub(limit.rlim_cur.min(LARGEST) as usize)..end
}

/// The start and size of the stack that these attributes, or else the defaults, ask for. The start
/// means nothing unless the program brings the memory.
pub fn planned_stack(attributes: Option<&libc::pthread_attr_t>) -> (usize, usize) {
    let mut defaults = core::mem::MaybeUninit::uninit();
    let (mut start, mut len) = (core::ptr::null_mut(), 0);
    // SAFETY: the attributes are initialised, and the defaults own no memory.
    unsafe {
        libc::pthread_attr_init(defaults.as_mut_ptr());
        let attributes = attributes.unwrap_or(defaults.assume_init_ref());
        libc::pthread_attr_getstack(attributes, &mut start, &mut len);
        libc::pthread_attr_getstacksize(attributes, &mut len);
    }
    (start as usize, len)
}

/// Nearly [`thread_stack`], from what [`planned_stack`] gave, and without allocating.
pub fn estimated_thread_stack((start, len): (usize, usize)) -> Range<usize> {
    // SAFETY: it has no preconditions.
    let record = unsafe { libc::pthread_self() } as usize;
    // glibc keeps its record of a thread at the top of the stack.
    match record.wrapping_sub(start) < len {
        true => start..start + len,
        false => record.saturating_sub(len) + super::PAGE..record,
    }
}

/// The stack of a thread that `pthread_create` started. This allocates.
pub fn thread_stack() -> Range<usize> {
    let mut attributes = core::mem::MaybeUninit::uninit();
    let (mut start, mut len) = (core::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only between their initialisation and their destruction.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut len);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    start as usize..start as usize + len
}
