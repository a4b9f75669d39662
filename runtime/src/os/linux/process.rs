//! The process: where it came from, and how it ends.

use alloc::ffi::CString;
use alloc::vec;
use core::ffi::{CStr, c_int};

use super::File;

pub fn program_path() -> CString {
    let mut path = vec![0; libc::PATH_MAX as usize];
    // SAFETY: the length is the buffer's, and `AT_EXECFN` is a C string.
    unsafe {
        let (link, buffer) = (c"/proc/self/exe".as_ptr(), path.as_mut_ptr());
        match sys!(SYS_readlinkat, libc::AT_FDCWD, link, buffer, path.len()) {
            // With no interpreter loaded for it, the executable is the dynamic loader itself.
            Ok(length @ 1..) if libc::getauxval(libc::AT_BASE) != 0 => path.truncate(length),
            _ => return CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _).into(),
        }
    }
    CString::new(path).unwrap_or_default()
}

/// `None` if it has no name that fits.
pub fn working_folder(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the length is the buffer's.
    let size = unsafe { sys!(SYS_getcwd, buffer.as_mut_ptr(), buffer.len()) }.ok()?;
    Some(&buffer[..size.checked_sub(1)?])
}

pub fn is_traced() -> bool {
    let mut traced = false;
    let note = |line: &[u8]| traced |= line.starts_with(b"TracerPid:") && line != b"TracerPid:\t0";
    File::open(c"/proc/self/status").and_then(|file| file.for_each_line(&mut [0; 256], note));
    traced
}

/// Has `handler` run at exit. Asked before the dynamic loader has asked, it runs after every
/// destructor. It may call `exit`, and glibc goes on to flush its streams.
pub fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(), argument: usize) -> c_int;
    }
    // SAFETY: the runtime is never unloaded, and a handler may ignore its arguments.
    unsafe { on_exit(handler, 0) };
}

pub fn exit(status: c_int) -> ! {
    loop {
        // SAFETY: it takes only a number.
        let _ = unsafe { sys!(SYS_exit_group, status) };
    }
}
