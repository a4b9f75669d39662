//! What reports ask of the system, in the terms that they use.

use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::Deref;

pub use crate::os::keeping_errno;
use crate::os::{self, File};

/// A file's contents.
pub struct Mapped(&'static [u8]);

impl Mapped {
    pub fn open(path: &CStr) -> Option<Self> {
        let file = File::open_with(path, libc::O_RDONLY | libc::O_NONBLOCK)?;
        file.map().map(Self)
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
        unsafe { File::unmap(self.0) };
    }
}

/// `path` as seen from the present working folder, if that has a name.
pub fn absolute(path: &[u8]) -> Vec<u8> {
    let mut folder = vec![0u8; libc::PATH_MAX as usize];
    match os::working_folder(&mut folder) {
        Some(folder) if !path.starts_with(b"/") => [folder, b"/", path].concat(),
        _ => path.into(),
    }
}

/// Runs `work`, from an ordinary stack, with no alternate signal stack. The kernel would take that
/// for unused, though the frames of an interrupted handler may be on it.
pub fn without_signal_stack(work: impl FnOnce()) {
    let old = os::signal::exchange_stack(Some(&os::signal::NO_STACK));
    work();
    let _ = old.and_then(|old| os::signal::exchange_stack(Some(&old)));
}
