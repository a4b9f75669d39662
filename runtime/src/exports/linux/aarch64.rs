//! Exports that pass their arguments on untouched, whatever their number and types.

use core::arch::naked_asm;
use core::ffi::CStr;

use super::{blocking, open};
use crate::os::{callee_saved, pairs};

/// libc has condition variables of one layout only.
pub const CONDITION_VERSION: Option<&CStr> = None;

/// Exports `$name`, which calls `$symbol` between `$enter` and `blocking::leave`.
macro_rules! parked_call {
    ($name:ident, $symbol:path, $enter:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                $crate::os::address_of!(x9, symbol),
                $crate::os::address_of!(x10, enter),
                "b {call_parked}",
                ".cfi_endproc",
                symbol = sym $symbol,
                enter = sym $enter,
                call_parked = sym super::machine::call_parked,
            )
        }
    };
}
pub(super) use parked_call;

/// Has `x10` turn the `Symbol` in `x9` into a function, and calls that with up to eight integer
/// arguments. The caller's registers stay on the stack for a sweep to find.
#[unsafe(naked)]
pub unsafe extern "C" fn call_parked() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        "sub sp, sp, 224",
        ".cfi_def_cfa_offset 224",
        callee_saved!(stp),
        ".cfi_rel_offset x29, 0",
        ".cfi_rel_offset x30, 8",
        pairs!(stp; x0 x1 160, x2 x3 176, x4 x5 192, x6 x7 208),
        "mov x29, sp",
        "mov x0, x9",
        "mov x1, sp",
        "blr x10",
        "mov x16, x0",
        pairs!(ldp; x0 x1 160, x2 x3 176, x4 x5 192, x6 x7 208),
        "blr x16",
        "str x0, [sp, 160]",
        "bl {leave}",
        "ldr x0, [sp, 160]",
        "ldp x29, x30, [sp], 224",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        personality = sym blocking::personality,
        leave = sym blocking::leave,
    )
}

/// Exports `$name`, which runs `$line`s with its arguments saved from `[sp, 16]` on, and then jumps
/// to `x16` with them.
macro_rules! detour {
    ($name:ident, $($line:literal),*; $($operands:tt)*) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -80]!",
                ".cfi_def_cfa_offset 80",
                ".cfi_rel_offset x29, 0",
                ".cfi_rel_offset x30, 8",
                pairs!(stp; x0 x1 16, x2 x3 32, x4 x5 48, x6 x7 64),
                $($line,)*
                pairs!(ldp; x0 x1 16, x2 x3 32, x4 x5 48, x6 x7 64),
                "ldp x29, x30, [sp], 80",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "br x16",
                ".cfi_endproc",
                $($operands)*
            )
        }
    };
}

detour!(makecontext, "bl {}", "mov x16, x0"; sym super::before_makecontext);

// libc searches the paths of whoever it would return to.
detour!(dlopen, "mov x1, x30", "bl {}", "str x0, [sp, 16]", "mov x16, x1"; sym open::before_dlopen);
