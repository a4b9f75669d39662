//! Exports that pass their arguments on untouched, whatever their number and types.

use core::arch::naked_asm;
use core::ffi::CStr;

use super::{blocking, open};

/// libc also has condition variables of an older layout, which some `dlsym`s prefer.
pub const CONDITION_VERSION: Option<&CStr> = Some(c"GLIBC_2.3.2");

/// Exports `$name`, which calls `$symbol` between `$enter` and `blocking::leave`.
macro_rules! parked_call {
    ($name:ident, $symbol:path, $enter:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "lea r11, [rip + {symbol}]",
                "lea r10, [rip + {enter}]",
                "jmp {call_parked}",
                ".cfi_endproc",
                symbol = sym $symbol,
                enter = sym $enter,
                call_parked = sym super::machine::call_parked,
            )
        }
    };
}
pub(super) use parked_call;

/// Has `r10` turn the `Symbol` in `r11` into a function, and calls that with up to seven integer
/// arguments. The caller's registers stay on the stack for a sweep to find.
#[unsafe(naked)]
pub unsafe extern "C" fn call_parked() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        ".irp register, rbp, rbx, r12, r13, r14, r15, rdi, rsi, rdx, rcx, r8, r9",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset \\register, 0",
        ".endr",
        "sub rsp, 264",
        ".cfi_adjust_cfa_offset 264",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movups [rsp + 8 + 16 * \\n], xmm\\n",
        ".endr",
        "mov rax, [rsp + 264 + 12 * 8 + 8]",
        "mov [rsp], rax",
        "mov rdi, r11",
        "mov rsi, rsp",
        "call r10",
        "mov r9, [rsp + 264]",
        "mov r8, [rsp + 272]",
        "mov rcx, [rsp + 280]",
        "mov rdx, [rsp + 288]",
        "mov rsi, [rsp + 296]",
        "mov rdi, [rsp + 304]",
        "call rax",
        "mov [rsp], rax",
        "call {leave}",
        "mov rax, [rsp]",
        "add rsp, 264 + 12 * 8",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
        personality = sym blocking::personality,
        leave = sym blocking::leave,
    )
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn makecontext() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, r9",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "call {before}",
        ".irp register, r9, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "mov r11, rax",
        "xor eax, eax",
        "jmp r11",
        ".cfi_endproc",
        before = sym super::before_makecontext,
    )
}

/// Ends in a jump, because libc searches the paths of whoever it would return to.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen() {
    naked_asm!(
        ".cfi_startproc",
        "push rsi",
        ".cfi_adjust_cfa_offset 8",
        "mov rsi, [rsp + 8]",
        "call {before}",
        "pop rsi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax",
        "jmp rdx",
        ".cfi_endproc",
        before = sym open::before_dlopen,
    )
}
