//! What a guarded process and `weavec-run` say to each other, over a Unix socket.
//!
//! A message is a run of fields: a [`Tag`], a text, and a zero byte. The process sends one, and
//! shuts its side down. The answer starts with its length, as a `u32` in the machine's order.

use core::ffi::CStr;

/// These variables name the socket, if plugins or child processes are to be guarded.
pub const PLUGINS: &CStr = c"WEAVEC_RUN_PLUGINS";
pub const CHILDREN: &CStr = c"WEAVEC_RUN_CHILDREN";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    /// The path of a program to run, in a question or an answer.
    Program = b'p',
    /// A command for the shell, in a question or an answer.
    Command = b'c',
    /// What `dlopen` is given, in a question or an answer.
    Library = b'l',
    Argument = b'a',
    /// `NAME=VALUE`.
    Variable = b'v',
    /// The working folder, and then each change of it.
    Folder = b'f',
    /// Where a bare name is looked for: `PATH` or `LD_LIBRARY_PATH`.
    SearchPath = b's',
    /// The program, and then the library that calls `dlopen`.
    Caller = b'r',
    /// A library that the process holds. Its `Soname` and `RealPath` follow.
    Loaded = b'o',
    Soname = b'n',
    RealPath = b'e',
}

/// The texts that have this tag. A zero byte follows each.
pub fn fields(message: &[u8], tag: u8) -> impl Iterator<Item = &[u8]> {
    let all = message.split_inclusive(|&byte| byte == 0);
    all.filter_map(move |field| field.strip_prefix(&[tag])?.strip_suffix(&[0]))
}
