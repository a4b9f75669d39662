//! The definitions that the runtime's exports stand in front of.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "darwin.rs")]
mod system;

use core::ffi::{CStr, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use system::*;

/// A function of another image, found by name.
///
/// All are looked up together at start-up. A later `dlsym` would be unsafe in a signal handler,
/// and would free the message that the program got from `dlerror`.
pub struct Symbol {
    /// Ends with a zero byte.
    name: &'static str,
    version: Option<&'static CStr>,
    address: AtomicUsize,
}

impl Symbol {
    pub const fn new(name: &'static str, version: Option<&'static CStr>) -> Self {
        assert!(name.as_bytes()[name.len() - 1] == 0);
        Self {
            name,
            version,
            address: AtomicUsize::new(0),
        }
    }

    /// Looks it up as `dlsym` would with this handle.
    #[cfg_attr(all(target_os = "macos", not(feature = "shared")), expect(dead_code))]
    pub(crate) fn resolve_in(&self, handle: *mut c_void) -> Option<usize> {
        let name = CStr::from_bytes_until_nul(self.name.as_bytes()).ok()?;
        let address = look_up(handle, name, self.version);
        self.address.store(address.unwrap_or(0), Relaxed);
        address
    }

    pub fn name(&self) -> &'static [u8] {
        &self.name.as_bytes()[..self.name.len() - 1]
    }

    #[inline]
    pub fn known(&self) -> Option<usize> {
        Some(self.address.load(Relaxed)).filter(|&address| address != 0)
    }

    /// The next definition after the runtime's.
    #[inline]
    pub fn address(&self) -> usize {
        extern "C" fn missing() -> isize {
            crate::os::set_errno(libc::ENOSYS);
            -1
        }
        (self.known().or_else(|| self.resolve_next())).unwrap_or(missing as *const () as usize)
    }

    #[cold]
    fn resolve_next(&self) -> Option<usize> {
        let address = next_definition(self);
        self.address.store(address.unwrap_or(0), Relaxed);
        address
    }
}

/// The definition that a call from the program would reach.
pub(crate) fn find_first(name: &[u8]) -> Option<usize> {
    find_in(libc::RTLD_DEFAULT, name)
}

pub(crate) fn find_in(handle: *mut c_void, name: &[u8]) -> Option<usize> {
    let name = alloc::ffi::CString::new(name).ok()?;
    look_up(handle, &name, None)
}
