//! Files, mostly in `/proc`. None stays open, so the program may close or reuse any descriptor.

use core::ffi::{CStr, c_int};

pub struct File(usize);

impl File {
    pub fn open_with(path: &CStr, flags: c_int) -> Option<Self> {
        let flags = flags | libc::O_CLOEXEC | libc::O_NOCTTY;
        // SAFETY: the path is a C string.
        let fd = unsafe { sys!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags, 0o660) };
        fd.ok().map(Self)
    }

    pub fn descriptor(&self) -> c_int {
        self.0 as c_int
    }

    pub(in crate::os) fn read_some(&self, into: &mut [u8]) -> Option<usize> {
        // SAFETY: the kernel writes only inside the slice.
        unsafe { sys!(SYS_read, self.0, into.as_mut_ptr(), into.len()) }.ok()
    }

    pub fn read_at(&self, offset: usize, into: &mut [u8]) -> Option<usize> {
        // SAFETY: the kernel writes only inside the slice.
        unsafe { sys!(SYS_pread64, self.0, into.as_mut_ptr(), into.len(), offset) }.ok()
    }

    /// The whole file, until it is given to [`Self::unmap`].
    pub fn map(&self) -> Option<&'static [u8]> {
        // SAFETY: a new mapping replaces nothing, and has `size` readable bytes.
        unsafe {
            let size = sys!(SYS_lseek, self.0, 0, libc::SEEK_END).ok()?;
            let start = sys!(
                SYS_mmap,
                0,
                size,
                libc::PROT_READ,
                libc::MAP_PRIVATE,
                self.0,
                0
            );
            Some(core::slice::from_raw_parts(start.ok()? as *const u8, size))
        }
    }

    /// # Safety
    /// The bytes came from [`Self::map`], and are no longer used.
    pub unsafe fn unmap(bytes: &[u8]) {
        // SAFETY: as the caller promises.
        unsafe { super::memory::unmap_at(bytes.as_ptr() as usize, bytes.len()) };
    }

    /// # Safety
    /// `argument` is what the request expects.
    pub unsafe fn control<T>(&self, request: u32, argument: &mut T) -> Option<usize> {
        // SAFETY: as the caller promises.
        unsafe { sys!(SYS_ioctl, self.0, request, core::ptr::from_mut(argument)) }.ok()
    }

    /// Visits every line, cut to the buffer's length. `None` if the file could not be read.
    pub fn for_each_line(&self, buffer: &mut [u8], mut visit: impl FnMut(&[u8])) -> Option<()> {
        let (mut offset, mut held, mut cut) = (0, 0, false);
        loop {
            let count = self.read_at(offset, &mut buffer[held..])?;
            if count == 0 {
                return Some(());
            }
            offset += count;
            let end = held + count;
            let mut start = 0;
            while let Some(len) = buffer[start..end].iter().position(|&byte| byte == b'\n') {
                if !core::mem::take(&mut cut) {
                    visit(&buffer[start..start + len]);
                }
                start += len + 1;
            }
            buffer.copy_within(start..end, 0);
            held = end - start;
            if held == buffer.len() {
                if !core::mem::replace(&mut cut, true) {
                    visit(buffer);
                }
                held = 0;
            }
        }
    }

    /// Visits the name of every entry of a directory.
    pub fn for_each_name(&self, buffer: &mut [u8], mut visit: impl FnMut(&[u8])) -> Option<()> {
        const LENGTH_AT: usize = core::mem::offset_of!(libc::dirent64, d_reclen);
        const NAME_AT: usize = core::mem::offset_of!(libc::dirent64, d_name);
        loop {
            // SAFETY: the kernel writes only inside the slice.
            let count = unsafe { sys!(SYS_getdents64, self.0, buffer.as_mut_ptr(), buffer.len()) };
            let mut entries = &buffer[..count.ok()?];
            if entries.is_empty() {
                return Some(());
            }
            while !entries.is_empty() {
                let len = u16::from_ne_bytes([entries[LENGTH_AT], entries[LENGTH_AT + 1]]);
                visit(
                    CStr::from_bytes_until_nul(&entries[NAME_AT..])
                        .ok()?
                        .to_bytes(),
                );
                entries = &entries[len.into()..];
            }
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { sys!(SYS_close, self.0) };
    }
}

pub fn parse_number(text: &[u8], radix: u32) -> Option<usize> {
    usize::from_str_radix(str::from_utf8(text.trim_ascii()).ok()?, radix).ok()
}
