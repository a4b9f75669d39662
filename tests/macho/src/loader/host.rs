//! Linux's own dynamic loader.

use std::ffi::{CStr, CString, c_int, c_void};

use anyhow::{Result, bail};

/// A library that glibc has loaded.
pub struct Library(*mut c_void);

// SAFETY: glibc's handles belong to no thread.
unsafe impl Send for Library {}
// SAFETY: nor does using one change it.
unsafe impl Sync for Library {}

impl Library {
    pub fn open(path: &str, scope: c_int) -> Result<Self> {
        // SAFETY: the path is a C string, as is the message after a failure.
        unsafe {
            let handle = libc::dlopen(CString::new(path)?.as_ptr(), libc::RTLD_NOW | scope);
            if handle.is_null() {
                bail!("{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
            }
            Ok(Self(handle))
        }
    }

    /// What was added to its link-time addresses.
    pub fn bias(&self) -> usize {
        // SAFETY: a handle is a link map, which starts with the bias.
        unsafe { *self.0.cast() }
    }

    /// # Safety
    /// Nothing in it is used again.
    pub unsafe fn close(&self) {
        // SAFETY: as the caller promises.
        unsafe { libc::dlclose(self.0) };
    }
}

/// The first definition in the process: the runtime's if it has one, or else glibc's.
pub fn find(name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}
