//! The guards' entry code, and the arm64 calling convention.

use core::arch::naked_asm;
use core::mem::offset_of;

use super::frame::Frame;
use crate::os::pairs;
use crate::trace::Caller;

/// How many integer arguments go in registers.
pub const INTEGERS: usize = 8;

impl Frame {
    /// The export as it was entered, which makes it a report's first frame.
    pub fn caller(&self) -> Caller {
        // SAFETY: the entry code stored it.
        let fp = unsafe { *self.base };
        Caller::linked(
            self.export,
            self.stack_arguments(),
            fp,
            self.return_address(),
        )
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
                    concat!("// for ", stringify!($fast)),
                    $crate::os::address_of!(x4, guard),
                    "adr x5, 2f",
                    "b {fast}",
                )?
                "2:",
                $crate::os::address_of!(x9, guard),
                "adr x10, .",
                "b {enter}",
                ".cfi_endproc",
                guard = sym $guard,
                enter = sym $crate::guards::machine::enter,
                $(fast = sym $fast,)?
            )
        }
    };
}
pub(super) use export;

/// Runs the guard in `x9` for the export at `x10`. The arguments and the result pass through
/// untouched, whatever their types, and unwinding finds nothing to clean up.
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "sub sp, sp, {size}",
        pairs!(stp; x0 x1 0, x2 x3 16, x4 x5 32, x6 x7 48, q0 q1 64, q2 q3 96, q4 q5 128, q6 q7 160),
        "stp x9, x10, [sp, {guard}]",
        "str x29, [sp, {base}]",
        "mov x0, sp",
        "bl {before}",
        "mov x16, x0",
        "mov x11, x1",
        pairs!(ldp; x0 x1 0, x2 x3 16, x4 x5 32, x6 x7 48, q0 q1 64, q2 q3 96, q4 q5 128, q6 q7 160),
        "ldr x9, [sp, {guard}]",
        "tbz x11, 63, 2f",
        ".cfi_remember_state",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "br x16",
        ".cfi_restore_state",
        // Copy the arguments on the stack, in pairs to keep its alignment.
        "2: add x11, x11, 1",
        "lsr x11, x11, 1",
        "3: cbz x11, 4f",
        "add x12, x29, x11, lsl 4",
        "ldp x12, x13, [x12]",
        "stp x12, x13, [sp, -16]!",
        "sub x11, x11, 1",
        "b 3b",
        "4: blr x16",
        "sub sp, x29, {size}",
        "str x0, [sp, {result}]",
        "str q0, [sp, 64]",
        "mov x0, sp",
        "bl {after}",
        "ldr q0, [sp, 64]",
        "ldr x0, [sp, {result}]",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        size = const size_of::<Frame>(),
        result = const offset_of!(Frame, result),
        guard = const offset_of!(Frame, guard),
        base = const offset_of!(Frame, base),
        before = sym super::before,
        after = sym super::after,
    )
}

/// Calls the function of the guard in `x9` with the thread parked.
#[cfg(target_os = "linux")]
#[unsafe(naked)]
pub unsafe extern "C" fn parked() {
    naked_asm!(
        ".cfi_startproc",
        crate::os::address_of!(x10, enter),
        "b {call_parked}",
        ".cfi_endproc",
        enter = sym crate::exports::blocking::enter,
        call_parked = sym crate::exports::machine::call_parked,
    )
}
