//! Interposing.
//!
//! dyld binds every other image's imports to the *gates* that `__interpose` lists, if the runtime
//! is loaded at launch. A gate leads on to libSystem until the runtime has started, so nothing
//! here runs while libSystem initialises, and a second copy of the runtime stays out of the way.

use core::sync::atomic::AtomicBool;

pub static ARE_OPEN: AtomicBool = AtomicBool::new(false);

/// Puts each function in the place of libSystem's of that name, and records a
/// [`crate::next::Interposer`] for it.
macro_rules! interpose {
    ($($name:ident = $ours:path),+ $(,)?) => {$(
        core::arch::global_asm!(
            ".p2align 2",
            concat!("weavec_gate_", stringify!($name), ":"),
            $crate::os::gate!($crate::exports::gates::import!($name)),
            ".pushsection __DATA, __interpose, regular, no_dead_strip",
            ".p2align 3",
            concat!(".quad weavec_gate_", stringify!($name)),
            concat!(".quad \"_", $crate::exports::gates::import!($name), "\""),
            ".popsection",
            ".pushsection __DATA, __weavec_next, regular, no_dead_strip",
            ".p2align 6",
            concat!(".quad \"_", $crate::exports::gates::import!($name), "\", {ours}"),
            concat!(".asciz \"", stringify!($name), "\""),
            ".p2align 6",
            ".popsection",
            ours = sym $ours,
            is_open = sym $crate::exports::gates::ARE_OPEN,
        );
    )+};
}

/// The symbol that the system's headers give a function. Those that end in `_extended` are what
/// the headers choose unless strict POSIX is asked for.
macro_rules! import {
    (stat) => {
        $crate::exports::gates::with_wide_inodes!(stat)
    };
    (lstat) => {
        $crate::exports::gates::with_wide_inodes!(lstat)
    };
    (fstat) => {
        $crate::exports::gates::with_wide_inodes!(fstat)
    };
    (fstatat) => {
        $crate::exports::gates::with_wide_inodes!(fstatat)
    };
    (statfs) => {
        $crate::exports::gates::with_wide_inodes!(statfs)
    };
    (fstatfs) => {
        $crate::exports::gates::with_wide_inodes!(fstatfs)
    };
    (opendir) => {
        $crate::exports::gates::with_wide_inodes!(opendir)
    };
    (scandir) => {
        $crate::exports::gates::with_wide_inodes!(scandir)
    };
    (fdopen_extended) => {
        "fdopen$DARWIN_EXTSN"
    };
    (fopen_extended) => {
        "fopen$DARWIN_EXTSN"
    };
    (getgroups_extended) => {
        "getgroups$DARWIN_EXTSN"
    };
    (popen_extended) => {
        "popen$DARWIN_EXTSN"
    };
    (realpath_extended) => {
        "realpath$DARWIN_EXTSN"
    };
    (syslog_extended) => {
        "syslog$DARWIN_EXTSN"
    };
    ($name:ident) => {
        stringify!($name)
    };
}

/// On x86-64 the plain names take smaller records.
#[cfg(target_arch = "x86_64")]
macro_rules! with_wide_inodes {
    ($name:ident) => {
        concat!(stringify!($name), "$INODE64")
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! with_wide_inodes {
    ($name:ident) => {
        stringify!($name)
    };
}
pub(crate) use {import, interpose, with_wide_inodes};
