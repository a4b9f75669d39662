//! What is particular to Darwin on AArch64.

use core::arch::{asm, naked_asm};
use core::ffi::{c_int, c_void};

pub(super) use crate::mach::suspension::ARM64_STATES as STATES;

/// The bytes under the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;
/// The width of any address that the kernel hands out.
pub const ADDRESS_BITS: u32 = 47;

#[inline(always)]
pub fn page_size() -> usize {
    16 << 10
}

/// # Safety
/// `key` is a pthread key.
#[inline(always)]
pub(super) unsafe fn read_slot(key: usize) -> usize {
    let slots: usize;
    // SAFETY: the register leads to the thread's slots. Its low bits may number the processor.
    unsafe {
        asm!("mrs {}, tpidrro_el0", out(reg) slots, options(pure, nomem, nostack, preserves_flags));
        *((slots & !7) as *const usize).add(key)
    }
}

/// The operand of `adrp` for the `sym` operand `$symbol`.
macro_rules! page_of {
    ($symbol:ident) => {
        concat!("{", stringify!($symbol), "}@PAGE")
    };
}

/// The offset that goes with [`page_of!`].
macro_rules! offset_in_page {
    ($symbol:ident) => {
        concat!("{", stringify!($symbol), "}@PAGEOFF")
    };
}

/// Puts the address of the thread's `Local` in `$into`, and changes `$scratch`. If the thread has
/// none yet, it goes to `$missing`.
macro_rules! find_local {
    ($into:ident, $scratch:ident, $missing:literal) => {
        concat!(
            concat!("adrp ", stringify!($scratch), ", _weavec_local_key@PAGE\n"),
            concat!(
                "ldr ",
                stringify!($scratch),
                ", [",
                stringify!($scratch),
                ", _weavec_local_key@PAGEOFF]\n"
            ),
            concat!("cbz ", stringify!($scratch), ", ", $missing, "\n"),
            concat!("mrs ", stringify!($into), ", tpidrro_el0\n"),
            concat!("and ", stringify!($into, $into), ", -8\n"),
            concat!(
                "ldr ",
                stringify!($into),
                ", [",
                stringify!($into, $scratch),
                ", lsl 3]\n"
            ),
            concat!("cbz ", stringify!($into), ", ", $missing, "\n"),
        )
    };
}
pub(crate) use {find_local, offset_in_page, page_of};

/// Goes on to `{ours}` if the byte `{is_open}` is set, and otherwise to the import `$name`.
#[cfg(feature = "shared")]
macro_rules! gate {
    ($name:expr) => {
        concat!(
            $crate::os::load_byte!(w16, x16, is_open),
            "cbz w16, 3f\n",
            "b {ours}\n",
            concat!("3: adrp x16, \"_", $name, "\"@GOTPAGE\n"),
            concat!("ldr x16, [x16, \"_", $name, "\"@GOTPAGEOFF]\n"),
            "br x16\n",
        )
    };
}

/// Sets the byte `{flag}`, and goes on to the import `$name`.
#[cfg(feature = "shared")]
macro_rules! flag_and_jump {
    ($name:literal) => {
        concat!(
            $crate::os::address_of!(x16, flag),
            "mov w17, 1\n",
            "strb w17, [x16]\n",
            concat!("b _", $name),
        )
    };
}
#[cfg(feature = "shared")]
pub(crate) use {flag_and_jump, gate};

/// Whether the processor raised `SIGSEGV` or `SIGBUS`. `si_code` is the same if a process sent it.
pub fn is_fault(_: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    /// Aborts of a fetch and of an access, and a misaligned `pc` or `sp`.
    const CLASSES: [u32; 4] = [0x20, 0x24, 0x22, 0x26];
    // SAFETY: a context from the kernel points to the machine's.
    CLASSES.contains(&(unsafe { (*context.uc_mcontext).__es.__esr } >> 26))
}

/// How far into [`call_handler`] its call returns.
pub(super) const HANDLER_RETURN: usize = 16;

/// Calls a signal handler from a frame that starts with the context, for unwinding to find.
#[unsafe(naked)]
pub extern "C" fn call_handler(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void, handler: usize) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x30, -8",
        ".cfi_offset x29, -16",
        "str x2, [sp, -16]!",
        "blr x3",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        "ret",
        ".cfi_endproc",
    )
}
