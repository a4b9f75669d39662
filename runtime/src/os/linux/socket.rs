//! A connection to a Unix socket. It allocates nothing, so a child of `vfork` may use it.

use core::ffi::CStr;

pub struct Connection(usize);

fn retrying(mut call: impl FnMut() -> Result<usize, i32>) -> Option<usize> {
    loop {
        match call() {
            Err(libc::EINTR) => {}
            result => return result.ok(),
        }
    }
}

impl Connection {
    pub fn to(path: &CStr) -> Option<Self> {
        let mut address = [0; size_of::<libc::sockaddr_un>()];
        let (family, name) = address.split_at_mut(size_of::<libc::sa_family_t>());
        family.copy_from_slice(&(libc::AF_UNIX as libc::sa_family_t).to_ne_bytes());
        let path = path.to_bytes_with_nul();
        name.get_mut(..path.len())?.copy_from_slice(path);
        let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC;
        // SAFETY: the one pointer is to the address, and the length is its own.
        unsafe {
            let socket = Self(sys!(SYS_socket, libc::AF_UNIX, kind, 0).ok()?);
            retrying(|| sys!(SYS_connect, socket.0, address.as_ptr(), address.len()))?;
            Some(socket)
        }
    }

    pub fn send(&self, mut bytes: &[u8]) -> Option<()> {
        while !bytes.is_empty() {
            let (start, size, flags) = (bytes.as_ptr(), bytes.len(), libc::MSG_NOSIGNAL);
            // SAFETY: the length is the slice's.
            let sent = retrying(|| unsafe { sys!(SYS_sendto, self.0, start, size, flags, 0, 0) })?;
            bytes = &bytes[sent..];
        }
        Some(())
    }

    pub fn finish_sending(&self) -> Option<usize> {
        // SAFETY: it takes only numbers.
        unsafe { sys!(SYS_shutdown, self.0, libc::SHUT_WR) }.ok()
    }

    /// Fills all of `buffer`.
    pub fn receive(&self, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            let (start, size) = (buffer.as_mut_ptr(), buffer.len());
            // SAFETY: the length is the slice's.
            let count = retrying(|| unsafe { sys!(SYS_read, self.0, start, size) });
            buffer = &mut buffer[count.filter(|&count| count > 0)?..];
        }
        Some(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        let _ = unsafe { sys!(SYS_close, self.0) };
    }
}
