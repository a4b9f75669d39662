//! The parts of the OS layer that need AArch64 instructions.

use core::arch::{asm, naked_asm};
use core::ops::Range;

use super::framed::{Body, run_body};
use super::{registers, registers_mut};

/// What a signal's context holds of the general registers.
#[repr(C)]
pub struct Registers {
    /// `x0` to `x28`.
    pub general: [usize; 29],
    pub fp: usize,
    pub link: usize,
    pub sp: usize,
    pub pc: usize,
}

/// How far under the stack pointer a function may write without moving it first.
pub const LONGEST_PUSH: usize = 1024;

/// A pointer without the bits that the processor ignores.
#[inline(always)]
pub fn untagged(pointer: usize) -> usize {
    pointer & (usize::MAX >> 8)
}

/// Stores (`stp`) or loads (`ldp`) the 160 bytes of callee-saved registers at the stack pointer.
macro_rules! callee_saved {
    ($pair:ident) => {
        $crate::os::pairs!($pair; x29 x30 0, x19 x20 16, x21 x22 32, x23 x24 48, x25 x26 64,
            x27 x28 80, d8 d9 96, d10 d11 112, d12 d13 128, d14 d15 144)
    };
}

/// Stores (`stp`) or loads (`ldp`) pairs of registers, at offsets from the stack pointer.
macro_rules! pairs {
    ($pair:ident; $($first:ident $second:ident $offset:literal),*) => {
        concat!($(stringify!($pair $first, $second), ", [sp, ", $offset, "]\n"),*)
    };
}

/// Puts the address of the `sym` operand `$symbol` in a register.
#[cfg(feature = "shared")]
macro_rules! address_of {
    ($register:ident, $symbol:ident) => {
        concat!(
            concat!(
                "adrp ",
                stringify!($register),
                ", ",
                $crate::os::page_of!($symbol),
                "\n"
            ),
            concat!(
                "add ",
                stringify!($register, $register),
                ", ",
                $crate::os::offset_in_page!($symbol),
                "\n"
            ),
        )
    };
}

/// Loads the byte at the `sym` operand `$symbol` into `$into`, by way of `$page`.
macro_rules! load_byte {
    ($into:ident, $page:ident, $symbol:ident) => {
        concat!(
            concat!(
                "adrp ",
                stringify!($page),
                ", ",
                $crate::os::page_of!($symbol),
                "\n"
            ),
            concat!("ldrb ", stringify!($into), ", [", stringify!($page), ", "),
            concat!($crate::os::offset_in_page!($symbol), "]\n"),
        )
    };
}
#[cfg(feature = "shared")]
pub(crate) use address_of;
#[cfg(all(feature = "shared", target_os = "linux"))]
pub(crate) use callee_saved;
pub(crate) use {load_byte, pairs};

/// Pushes the callee-saved registers, stores the stack pointer in `sp`, and runs `body`.
#[unsafe(naked)]
pub(super) extern "C" fn call_framed(body: &mut Body, sp: *mut usize) -> bool {
    naked_asm!(
        ".cfi_startproc",
        "sub sp, sp, 160",
        ".cfi_def_cfa_offset 160",
        callee_saved!(stp),
        ".cfi_rel_offset x29, 0",
        ".cfi_rel_offset x30, 8",
        "mov x29, sp",
        "str x29, [x1]",
        "bl {run_body}",
        "mov w0, 1",
        "b {leave_frame}",
        ".cfi_endproc",
        run_body = sym run_body,
        leave_frame = sym leave_frame,
    )
}

/// The end of [`call_framed`].
#[unsafe(naked)]
unsafe extern "C" fn leave_frame() {
    naked_asm!(callee_saved!(ldp), "add sp, sp, 160", "ret")
}

/// Makes a signal handler return `false` from the [`call_framed`] that stored `sp`.
pub(super) fn abandon_frame(context: &mut libc::ucontext_t, sp: usize) {
    let registers = registers_mut(context);
    registers.sp = sp;
    registers.pc = leave_frame as *const () as usize;
    registers.general[0] = 0;
}

/// Makes instructions that were just written visible to every processor's fetches.
///
/// # Safety
/// The range is readable.
pub unsafe fn publish_code(code: Range<usize>) {
    // SAFETY: cache maintenance changes no data.
    unsafe {
        for word in code.clone().step_by(4) {
            asm!("dc cvau, {}", in(reg) word, options(nostack));
        }
        asm!("dsb ish", options(nostack));
        for word in code.step_by(4) {
            asm!("ic ivau, {}", in(reg) word, options(nostack));
        }
        asm!("dsb ish", "isb", options(nostack));
    }
}

/// `None` if it cannot be read.
pub fn instruction_at(pc: usize) -> Option<u32> {
    let mut bytes = [0; 4];
    super::read(pc, &mut bytes).then(|| u32::from_le_bytes(bytes))
}

/// Whether a fault came of using a pointer that was read from poison, perhaps with an offset added.
pub fn follows_poisoned_pointer(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    // The top byte does not survive a jump, nor always reach the handler.
    let poison = usize::from_ne_bytes([weavec_loader::abi::POISON; 8]);
    let is_poison = |value: usize| untagged(value ^ poison) >> 32 == 0;
    let Registers {
        general,
        fp,
        link,
        pc,
        ..
    } = registers(context);
    // An emulator may give no address at all for one that is so far out.
    let base = || (general.iter().chain([fp, link])).nth(instruction_at(*pc)? as usize >> 5 & 31);
    // SAFETY: a fault has an address.
    match unsafe { info.si_addr() } as usize {
        _ if is_poison(*pc) => true,
        0 => base().is_some_and(|base| is_poison(*base)),
        address => is_poison(address),
    }
}
