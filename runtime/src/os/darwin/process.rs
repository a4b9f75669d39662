//! The process: where it came from, and how it ends.

use alloc::ffi::CString;
use core::ffi::{CStr, c_int};

use super::{File, checked};

pub fn pid() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::getpid() as u32 }
}

pub fn program_path() -> CString {
    let mut path = [0; libc::PATH_MAX as usize];
    // SAFETY: the length is the buffer's, which stays a C string if the path does not fit.
    unsafe {
        mach2::dyld::_NSGetExecutablePath(path.as_mut_ptr(), &mut (path.len() as u32));
        CStr::from_ptr(path.as_ptr()).into()
    }
}

/// The value of an environment variable, unless the process is privileged.
pub fn unprivileged_variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: the name is a C string, and so is a result that is not null.
    unsafe {
        let value = (libc::issetugid() == 0).then(|| libc::getenv(name.as_ptr()))?;
        (!value.is_null()).then(|| CStr::from_ptr(value))
    }
}

/// `None` if it has no name that fits. Unlike `getcwd`, this never allocates.
pub fn working_folder(buffer: &mut [u8]) -> Option<&[u8]> {
    let folder = File::open(c".").filter(|_| buffer.len() >= libc::PATH_MAX as usize)?;
    // SAFETY: the kernel writes at most `PATH_MAX` bytes.
    checked(|| unsafe { libc::fcntl(folder.descriptor(), libc::F_GETPATH, buffer.as_mut_ptr()) })
        .ok()?;
    Some(CStr::from_bytes_until_nul(buffer).ok()?.to_bytes())
}

pub fn is_traced() -> bool {
    const PROC_FLAG_TRACED: u32 = 2;
    // SAFETY: zeroes are a valid record, and the kernel writes at most its size.
    unsafe {
        let mut info: libc::proc_bsdinfo = core::mem::zeroed();
        let (into, size) = ((&raw mut info).cast(), size_of_val(&info) as c_int);
        let _ = checked(|| libc::proc_pidinfo(pid() as _, libc::PROC_PIDTBSDINFO, 0, into, size));
        info.pbi_flags & PROC_FLAG_TRACED != 0
    }
}

/// Has `handler` run at exit, after the destructors of every guarded image. It may call `exit`.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the runtime is never unloaded.
    unsafe { libc::atexit(handler) };
}

pub fn exit(status: c_int) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}
