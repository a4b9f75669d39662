//! Makes a copy seem to be where its original is, so that what lies beside that is found.

use core::ffi::{CStr, c_char, c_int};

use super::{diversions, seeming_path};
use crate::module::Module;
use crate::os;

/// The original's path, if `path` is the kernel's link to this program.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn target_of(path: *const c_char) -> Option<&'static CStr> {
    // SAFETY: as the caller promises.
    let path = unsafe { CStr::from_ptr(path.as_ref()?) }.to_str().ok()?;
    let process = path.strip_prefix("/proc/")?.strip_suffix("/exe")?;
    let is_own = matches!(process, "self" | "thread-self") || process.parse() == Ok(os::pid());
    is_own.then(Module::program)?.and_then(seeming_path)
}

/// Replaces what a call that gave `result` has read from the link `path`.
///
/// # Safety
/// As for `readlink`.
unsafe fn reread(result: isize, path: *const c_char, buffer: *mut u8, size: usize) -> isize {
    // SAFETY: as the caller promises.
    unsafe {
        let Some(target) = (result >= 0).then(|| target_of(path)).flatten() else {
            return result;
        };
        let count = target.count_bytes().min(size);
        // Programs count on a cleared buffer to end the text.
        buffer.write_bytes(0, result as usize);
        buffer.copy_from(target.as_ptr().cast(), count);
        count as isize
    }
}

/// # Safety
/// `path` is null or a C string.
unsafe fn resolved(path: *const c_char) -> *const c_char {
    // SAFETY: as the caller promises.
    unsafe { target_of(path) }.map_or(path, CStr::as_ptr)
}

diversions! {
    fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize {
        reread(former::readlink()(path, buffer, size), path, buffer, size)
    }
    fn __readlink_chk(path: *const c_char, buffer: *mut u8, size: usize, room: usize) -> isize {
        reread(former::__readlink_chk()(path, buffer, size, room), path, buffer, size)
    }
    fn readlinkat(folder: c_int, path: *const c_char, buffer: *mut u8, size: usize) -> isize {
        reread(former::readlinkat()(folder, path, buffer, size), path, buffer, size)
    }
    fn __readlinkat_chk(folder: c_int, path: *const c_char, buffer: *mut u8, size: usize, room: usize) -> isize {
        reread(former::__readlinkat_chk()(folder, path, buffer, size, room), path, buffer, size)
    }
    fn realpath(path: *const c_char, buffer: *mut u8) -> *mut u8 {
        former::realpath()(resolved(path), buffer)
    }
    fn __realpath_chk(path: *const c_char, buffer: *mut u8, room: usize) -> *mut u8 {
        former::__realpath_chk()(resolved(path), buffer, room)
    }
    fn canonicalize_file_name(path: *const c_char) -> *mut u8 {
        former::canonicalize_file_name()(resolved(path))
    }
    fn dladdr(address: usize, info: *mut libc::Dl_info) -> c_int {
        let result = former::dladdr()(address, info);
        let library = Module::at(address).filter(|it| result != 0 && it.library_path().is_some());
        if let Some(path) = library.and_then(seeming_path) {
            (*info).dli_fname = path.as_ptr();
        }
        result
    }
    fn getauxval(kind: libc::c_ulong) -> usize {
        let original = Module::program().filter(|_| kind == libc::AT_EXECFN).and_then(seeming_path);
        original.map_or_else(|| former::getauxval()(kind), |path| path.as_ptr().addr())
    }
}
