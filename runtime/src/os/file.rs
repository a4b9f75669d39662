//! Reading and writing, on either system.

use core::ffi::{CStr, c_int};

use super::File;
use super::system::{write_some, yield_now};

impl File {
    pub fn open(path: &CStr) -> Option<Self> {
        Self::open_with(path, libc::O_RDONLY)
    }

    /// Reads until `buffer` is full or the file ends. It works on a pipe too.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let mut filled = 0;
        loop {
            match self.read_some(&mut buffer[filled..])? {
                0 => return Some(&buffer[..filled]),
                count => filled += count,
            }
        }
    }
}

/// Writes as much as the descriptor takes.
pub fn write_all(fd: c_int, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match write_some(fd, bytes) {
            Err(libc::EINTR) => {}
            Err(libc::EAGAIN) => yield_now(),
            Ok(0) | Err(_) => return,
            Ok(written) => bytes = &bytes[written..],
        }
    }
}
