//! Files. None stays open, and no call here is a cancellation point.

use core::ffi::{CStr, c_char, c_int, c_void};

use super::checked;

unsafe extern "C" {
    #[link_name = "open$NOCANCEL"]
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    #[link_name = "read$NOCANCEL"]
    fn read(fd: c_int, into: *mut u8, len: usize) -> isize;
    #[link_name = "write$NOCANCEL"]
    fn write(fd: c_int, bytes: *const u8, len: usize) -> isize;
    #[link_name = "close$NOCANCEL"]
    fn close(fd: c_int) -> c_int;
}

pub struct File(c_int);

impl File {
    pub fn open_with(path: &CStr, flags: c_int) -> Option<Self> {
        let flags = flags | libc::O_CLOEXEC | libc::O_NOCTTY;
        // SAFETY: the path is a C string.
        let fd = checked(|| unsafe { open(path.as_ptr(), flags, 0o660) });
        Some(Self(fd.ok()? as c_int))
    }

    pub fn descriptor(&self) -> c_int {
        self.0
    }

    pub(in crate::os) fn read_some(&self, into: &mut [u8]) -> Option<usize> {
        // SAFETY: the kernel writes only inside the slice.
        checked(|| unsafe { read(self.0, into.as_mut_ptr(), into.len()) }).ok()
    }

    /// The whole file, until it is given to [`Self::unmap`].
    pub fn map(&self) -> Option<&'static [u8]> {
        let (anywhere, read, private) = (core::ptr::null_mut(), libc::PROT_READ, libc::MAP_PRIVATE);
        // SAFETY: a new mapping replaces nothing, and has `size` readable bytes.
        unsafe {
            let size = checked(|| libc::lseek(self.0, 0, libc::SEEK_END)).ok()?;
            let start = checked(|| libc::mmap(anywhere, size, read, private, self.0, 0) as isize);
            Some(core::slice::from_raw_parts(start.ok()? as *const u8, size))
        }
    }

    /// # Safety
    /// The bytes came from [`Self::map`], and are no longer used.
    pub unsafe fn unmap(bytes: &[u8]) {
        // SAFETY: as the caller promises.
        let _ = checked(|| unsafe { libc::munmap(bytes.as_ptr() as *mut c_void, bytes.len()) });
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = checked(|| unsafe { close(self.0) });
    }
}

pub(in crate::os) fn write_some(fd: c_int, bytes: &[u8]) -> Result<usize, c_int> {
    // SAFETY: the kernel only reads the slice.
    checked(|| unsafe { write(fd, bytes.as_ptr(), bytes.len()) })
}
