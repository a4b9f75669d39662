//! The guards' entry code, and the x86-64 calling convention.

use core::arch::naked_asm;
use core::mem::offset_of;

use super::frame::{Frame, WORD};
use crate::trace::Caller;

/// How many integer arguments go in registers.
pub const INTEGERS: usize = 6;

impl Frame {
    /// The export as it was entered, which makes it a report's first frame.
    pub fn caller(&self) -> Caller {
        Caller {
            pc: self.export,
            sp: self.base as usize + WORD,
            // SAFETY: the entry code pushed it.
            fp: unsafe { *self.base },
        }
    }
}

/// Exports `$name`, which enters `$guard`'s rules, after the shortcut `$fast` if there is one.
macro_rules! export {
    ($name:ident, $guard:path $(, $fast:path)?) => {
        #[unsafe(naked)]
        #[cfg_attr(target_os = "linux", unsafe(no_mangle))]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                $(
                    concat!("lea r8, [rip + {guard}] # for ", stringify!($fast)),
                    "lea r9, [rip + 2f]",
                    "jmp {fast}",
                )?
                "2: lea r11, [rip + {guard}]",
                "lea r10, [rip]",
                "jmp {enter}",
                ".cfi_endproc",
                guard = sym $guard,
                enter = sym $crate::guards::machine::enter,
                $(fast = sym $fast,)?
            )
        }
    };
}
pub(super) use export;

/// Runs the guard in `r11` for the export at `r10`. The arguments and the result pass through
/// untouched, whatever their types, and unwinding finds nothing to clean up.
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, {size}",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + {vectors} + 16 * \\n], xmm\\n",
        ".endr",
        "mov [rsp + {result}], rax",
        "mov [rsp + {guard}], r11",
        "mov [rsp + {export}], r10",
        "mov [rsp + {base}], rbp",
        "mov rdi, rsp",
        "call {before}",
        "mov r11, rax",
        "test rdx, rdx",
        "jle 3f",
        // Copy the arguments on the stack, keeping its alignment.
        "lea rax, [rdx * 8]",
        "sub rsp, rax",
        "and rsp, -16",
        "2: mov rax, [rbp + 8 + rdx * 8]",
        "mov [rsp - 8 + rdx * 8], rax",
        "dec rdx",
        "jnz 2b",
        "3: lea rax, [rbp - {size}]",
        "mov rdi, [rax]",
        "mov rsi, [rax + 8]",
        "mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]",
        "mov r8, [rax + 32]",
        "mov r9, [rax + 40]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm\\n, [rax + {vectors} + 16 * \\n]",
        ".endr",
        "mov r10, [rax + {guard}]",
        "mov rax, [rax + {result}]",
        "jns 4f",
        ".cfi_remember_state",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "jmp r11",
        ".cfi_restore_state",
        "4: call r11",
        "lea rsp, [rbp - {size}]",
        "mov [rsp + {result}], rax",
        // Functions with floating arguments come back only for repairs, so the place is free.
        "movups [rsp + {vectors}], xmm0",
        "mov rdi, rsp",
        "call {after}",
        "movups xmm0, [rsp + {vectors}]",
        "mov rax, [rsp + {result}]",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        size = const size_of::<Frame>(),
        vectors = const offset_of!(Frame, vectors),
        result = const offset_of!(Frame, result),
        guard = const offset_of!(Frame, guard),
        export = const offset_of!(Frame, export),
        base = const offset_of!(Frame, base),
        before = sym super::before,
        after = sym super::after,
    )
}

/// Calls the function of the guard in `r10` with the thread parked.
#[cfg(target_os = "linux")]
#[unsafe(naked)]
pub unsafe extern "C" fn parked() {
    naked_asm!(
        ".cfi_startproc",
        "mov r11, r10",
        "lea r10, [rip + {enter}]",
        "jmp {call_parked}",
        ".cfi_endproc",
        enter = sym crate::exports::blocking::enter,
        call_parked = sym crate::exports::machine::call_parked,
    )
}
