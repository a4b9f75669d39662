//! Finding the definitions behind the guards. dyld has bound them all before a gate opens.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

use super::frame::Frame;
use super::{Onward, table};

/// Its other version has a name of its own.
pub const REALPATH_VERSION: Option<&CStr> = None;

pub fn resolve() {
    table::all().for_each(|guard| guard.in_libc.store(guard.next.address(), Relaxed));
}

pub extern "C" fn before(frame: &mut Frame) -> Onward {
    let guard = frame.guard;
    Onward {
        stack_words: guard.begin(frame),
        function: guard.next.address(),
    }
}

/// `memcpy` is another name of `memmove`, and dyld interposes by address.
pub fn memcpy_may_overlap(_: &Frame) -> bool {
    true
}
