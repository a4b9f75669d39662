//! What is particular to Darwin on x86-64.

use core::arch::{asm, naked_asm};
use core::ffi::{c_int, c_void};
use core::mem::offset_of;

pub(super) use crate::mach::suspension::X86_64_STATES as STATES;

const GENERAL_PROTECTION: usize = 13;

/// # Safety
/// `key` is a pthread key.
#[inline(always)]
pub(super) unsafe fn read_slot(key: usize) -> usize {
    let value;
    // SAFETY: the segment starts with the thread's slots.
    unsafe {
        asm!(
            "mov {0}, gs:[{0} * 8]",
            inout(reg) key => value,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    value
}

/// Puts the address of the thread's `Local` in `$into`. If the thread has none yet, it goes to
/// `$missing` with the zero flag clear.
macro_rules! find_local {
    ($into:ident, $missing:literal) => {
        concat!(
            concat!("mov ", stringify!($into), ", [rip + _weavec_local_key]\n"),
            concat!("cmp ", stringify!($into), ", 1\njb ", $missing, "\n"),
            concat!(
                "mov ",
                stringify!($into),
                ", gs:[",
                stringify!($into),
                " * 8]\n"
            ),
            concat!("cmp ", stringify!($into), ", 1\njb ", $missing, "\n"),
        )
    };
}

/// Adds to `rax` what [`find_local!`] has found before.
macro_rules! add_local_to_rax {
    () => {
        "
        push rcx
        .cfi_adjust_cfa_offset 8
        mov rcx, [rip + _weavec_local_key]
        add rax, gs:[rcx * 8]
        pop rcx
        .cfi_adjust_cfa_offset -8
        "
    };
}

/// An instruction whose last operand is in the thread's `Local`.
macro_rules! local_field {
    ($instruction:literal, $address:literal) => {
        concat!($instruction, ", [", $address, "]")
    };
}
pub(crate) use {add_local_to_rax, find_local, local_field};

/// Goes on to `{ours}` if the byte `{is_open}` is set, and otherwise to the import `$name`.
#[cfg(feature = "shared")]
macro_rules! gate {
    ($name:expr) => {
        concat!(
            "cmp byte ptr [rip + {is_open}], 0\n",
            "jne {ours}\n",
            concat!("jmp qword ptr [rip + \"_", $name, "\"@GOTPCREL]\n"),
        )
    };
}

/// Sets the byte `{flag}`, and goes on to the import `$name`.
#[cfg(feature = "shared")]
macro_rules! flag_and_jump {
    ($name:literal) => {
        concat!("mov byte ptr [rip + {flag}], 1\njmp _", $name)
    };
}
#[cfg(feature = "shared")]
pub(crate) use {flag_and_jump, gate};

/// What a signal's context holds of the general registers.
#[repr(C)]
pub struct Registers {
    pub rax: usize,
    rbx_to_rsi: [usize; 5],
    pub fp: usize,
    pub sp: usize,
    r8_to_r15: [usize; 8],
    pub pc: usize,
    pub flags: usize,
}

const _: () = {
    use libc::__darwin_x86_thread_state64 as General;
    assert!(offset_of!(Registers, fp) == offset_of!(General, __rbp));
    assert!(offset_of!(Registers, flags) == offset_of!(General, __rflags));
};

/// The number and the error code of the processor's last exception.
pub fn exception(context: &libc::ucontext_t) -> (usize, usize) {
    // SAFETY: a context from the kernel points to the machine's.
    let state = unsafe { &(*context.uc_mcontext).__es };
    (state.__trapno.into(), state.__err as usize)
}

/// Whether the processor raised `SIGSEGV` or `SIGBUS`. `si_code` is the same if a process sent it.
pub fn is_fault(_: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    const STACK_FAULT: usize = 12;
    const PAGE_FAULT: usize = 14;
    matches!(
        exception(context).0,
        STACK_FAULT | GENERAL_PROTECTION | PAGE_FAULT
    )
}

/// Whether a fault has no address, as when the pointer was not canonical.
pub fn is_general_protection(_: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    exception(context).0 == GENERAL_PROTECTION
}

/// How far into [`call_handler`] its call returns.
pub(super) const HANDLER_RETURN: usize = 8;

/// Calls a signal handler from a frame that starts with the context, for unwinding to find.
#[unsafe(naked)]
pub extern "C" fn call_handler(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void, handler: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rdx",
        "push rdx",
        "call rcx",
        "leave",
        "ret",
        ".cfi_endproc",
    )
}
