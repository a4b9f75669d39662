//! The system calls that reports need. They bypass the C library's functions, which may be
//! interposed, be cancellation points, or hold a lock.

use alloc::ffi::CString;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_void};
use core::ops::Deref;

use libc::syscall;

use super::machine;
use crate::os::{self, File};

const MASK_SIZE: usize = size_of::<u64>();

/// A file's contents.
pub struct Mapped(&'static [u8]);

impl Mapped {
    pub fn open(path: &CStr) -> Option<Self> {
        let file = File::open_with(path, libc::O_RDONLY | libc::O_NONBLOCK)?;
        let fd = file.descriptor();
        // SAFETY: a successful mapping has `size` readable bytes until it is dropped.
        unsafe {
            let size = usize::try_from(syscall(libc::SYS_lseek, fd, 0usize, libc::SEEK_END));
            let (size, read, private) = (size.ok()?, libc::PROT_READ, libc::MAP_PRIVATE);
            let start = syscall(libc::SYS_mmap, 0usize, size, read, private, fd, 0usize);
            (start != -1).then(|| Self(core::slice::from_raw_parts(start as *const u8, size)))
        }
    }
}

impl Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no borrow of it is left.
        unsafe { syscall(libc::SYS_munmap, self.0.as_ptr(), self.0.len()) };
    }
}

pub fn program_path() -> CString {
    let mut path = vec![0; libc::PATH_MAX as usize];
    // SAFETY: the length is the buffer's, and `AT_EXECFN` is a C string.
    unsafe {
        let (link, buffer) = (c"/proc/self/exe".as_ptr(), path.as_mut_ptr());
        let length = syscall(
            libc::SYS_readlinkat,
            libc::AT_FDCWD,
            link,
            buffer,
            path.len(),
        );
        // With no interpreter loaded for it, the executable is the dynamic loader itself.
        if length <= 0 || libc::getauxval(libc::AT_BASE) == 0 {
            return CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _).into();
        }
        path.truncate(length as usize);
    }
    CString::new(path).unwrap_or_default()
}

/// `path` as seen from the present working folder, if that has a name.
pub fn absolute(path: &[u8]) -> Vec<u8> {
    let mut folder = vec![0u8; libc::PATH_MAX as usize];
    // SAFETY: the length is the buffer's.
    let size = unsafe { syscall(libc::SYS_getcwd, folder.as_mut_ptr(), folder.len()) };
    match size {
        1.. if !path.starts_with(b"/") => [&folder[..size as usize - 1], b"/", path].concat(),
        _ => path.into(),
    }
}

pub fn is_traced() -> bool {
    let mut traced = false;
    let note = |line: &[u8]| traced |= line.starts_with(b"TracerPid:") && line != b"TracerPid:\t0";
    File::open(c"/proc/self/status").and_then(|file| file.for_each_line(&mut [0; 256], note));
    traced
}

/// Runs `work` with `errno` kept as it is.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's.
    unsafe {
        let saved = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = saved;
        result
    }
}

/// Runs `work`, from an ordinary stack, with no alternate signal stack. The kernel would take that
/// for unused, though the frames of an interrupted handler may be on it.
pub fn without_signal_stack(work: impl FnOnce()) {
    let old = os::signal::exchange_stack(Some(&os::signal::NO_STACK));
    work();
    let _ = old.and_then(|old| os::signal::exchange_stack(Some(&old)));
}

/// The kernel's `struct sigaction`.
#[repr(C)]
#[derive(Default)]
pub struct Disposition {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

impl Disposition {
    pub fn handler(handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)) -> Self {
        const SA_RESTORER: c_int = 0x0400_0000;
        Self {
            handler: handler as usize,
            flags: (libc::SA_SIGINFO | libc::SA_ONSTACK | SA_RESTORER) as u64,
            restorer: machine::return_from_signal as *const () as usize,
            mask: u64::MAX,
        }
    }

    /// Returns the one that it displaces.
    pub fn install(&self, signal: c_int) -> Self {
        let mut old = Self::default();
        // SAFETY: both have the kernel's layout.
        unsafe { syscall(libc::SYS_rt_sigaction, signal, self, &mut old, MASK_SIZE) };
        old
    }
}

pub fn raise(signal: c_int) {
    // SAFETY: it takes only numbers.
    unsafe { syscall(libc::SYS_tgkill, os::pid(), os::tid(), signal) };
}

pub fn exit(status: c_int) -> ! {
    loop {
        // SAFETY: it takes only a number.
        unsafe { syscall(libc::SYS_exit_group, status) };
    }
}
