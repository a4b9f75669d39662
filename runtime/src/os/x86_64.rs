//! The parts of the OS layer that need x86-64 instructions.

use core::arch::naked_asm;

use super::framed::{Body, run_body};
use super::{is_general_protection, registers, registers_mut};

/// The bytes under the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;
/// How far under the stack pointer a function may write without moving it first.
pub const LONGEST_PUSH: usize = RED_ZONE + 8;
/// The width of any address that the kernel hands out unasked.
pub const ADDRESS_BITS: u32 = 47;

#[inline(always)]
pub fn page_size() -> usize {
    super::PAGE
}

/// A pointer without the bits that the processor ignores.
#[inline(always)]
pub fn untagged(pointer: usize) -> usize {
    pointer
}

/// Pushes the callee-saved registers, stores the stack pointer in `sp`, and runs `body`.
#[unsafe(naked)]
pub(super) extern "C" fn call_framed(body: &mut Body, sp: *mut usize) -> bool {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15, rsi",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset \\register, 0",
        ".endr",
        "mov [rsi], rsp",
        "call {run_body}",
        "mov eax, 1",
        "jmp {leave_frame}",
        ".cfi_endproc",
        run_body = sym run_body,
        leave_frame = sym leave_frame,
    )
}

/// The end of [`call_framed`].
#[unsafe(naked)]
unsafe extern "C" fn leave_frame() {
    naked_asm!(
        ".irp register, rsi, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".endr",
        "ret",
    )
}

/// Makes a signal handler return `false` from the [`call_framed`] that stored `sp`.
pub(super) fn abandon_frame(context: &mut libc::ucontext_t, sp: usize) {
    let registers = registers_mut(context);
    registers.sp = sp;
    registers.pc = leave_frame as *const () as usize;
    registers.rax = 0;
}

/// Whether a fault came of using a pointer that was read from poison.
pub fn follows_poisoned_pointer(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    is_general_protection(info, context) && holds_poisoned_pointer(context)
}

/// Whether a register holds a pointer that was read from poison, perhaps with an offset added.
pub fn holds_poisoned_pointer(context: &libc::ucontext_t) -> bool {
    let upper_half = i32::from_ne_bytes([weavec_loader::abi::POISON; 4]);
    // SAFETY: on either system the record starts with the sixteen general registers and `rip`.
    let general: &[usize; 17] = unsafe { &*core::ptr::from_ref(registers(context)).cast() };
    general
        .iter()
        .any(|&value| (value >> 32) as i32 == upper_half)
}
