//! The functions that only libSystem has, or has under further names.

use super::strings::{strchr, strlen};

guards! {
    plain wcslcpy: [Text(1, Wide), Produces(0, Wide, Size(2))];
    plain __sprintf_object_size_chk: [ObjectSize(1, Byte), PrintsInto(2, Variadic, Unlimited)];
    plain __snprintf_object_size_chk: [ObjectSize(1, Byte), PrintsInto(3, Variadic, Size(2))];
    plain __memccpy_chk: [CopiesUntil];
    plain memset_pattern4, memset_pattern8, memset_pattern16: [Writes(0, Size(2))];
    plain arc4random_buf: [Writes(0, Size(1))];
    plain timingsafe_bcmp: [Reads(0, Size(2)), Reads(1, Size(2))];
    plain strerror_r: [StoresText(1, Size(2))];

    plain fopen_extended, popen_extended: [Text(0, Byte), Text(1, Byte)];
    plain fdopen_extended: [Text(1, Byte)];
    plain syslog_extended: [Prints(1, Byte, Variadic)];
    plain realpath_extended: [Text(0, Byte), ReturnsText(1, Byte)];
    plain getgroups_extended: [ReceivesItems(1, 4, IntItems(0, 4))];
}

/// Where `wanted` is in a string, or else where that ends. `strchrnul` needs macOS 15.4.
///
/// # Safety
/// As for `strchr`.
#[inline(always)]
pub unsafe fn find_or_end(string: usize, wanted: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe {
        match strchr.call([string, wanted, 0, 0]) {
            0 => string + strlen.call([string, 0, 0, 0]),
            found => found,
        }
    }
}
