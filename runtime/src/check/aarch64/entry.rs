//! The AArch64 entry points, as [`weavec_loader::abi::Entry`] specifies them.
//!
//! Each tests the shadow in a few instructions and five registers. Only when that fails does
//! [`save_and_judge`] save the rest of the machine and enter Rust.

use core::arch::naked_asm;
use core::sync::atomic::AtomicU8;

use weavec_loader::abi::MIN_REDZONE;

use super::kinds::{self, FROM_STUB, define_entries};
use crate::images;
use crate::os::{load_byte, offset_in_page, pairs};
use crate::report::system::keeping_errno;
use crate::shadow::{VIEW, test_access};
use crate::trace::Caller;

/// 0 until the processor has been asked, which traps; then 1 plus its level of SVE. Darwin
/// does not answer the trap, and has no SVE outside streaming mode.
static HAS_SVE: AtomicU8 = AtomicU8::new(cfg!(target_os = "macos") as u8);

/// What [`save_and_judge`], an entry point and guarded code have pushed.
#[repr(C)]
struct Pushed {
    fp: usize,
    return_to_entry: usize,
    x6_to_x28: [usize; 23],
    fpsr: usize,
    /// Names the check, and through `x30` the caller of a function that has no frame.
    key: usize,
    return_address: usize,
    x0_to_x5: [usize; 6],
    x16: usize,
    link: usize,
}

/// The size of the frame that guarded code makes.
const GUARDED_FRAME: usize = 32;

/// Pushes an entry's part of [`Pushed`], keeps the flags in `x16`, and untags the address.
macro_rules! enter {
    () => {
        concat!(
            ".cfi_startproc\n",
            "hint 34\n", // bti c
            "ldr x16, [sp, 8]\n",
            "eor x16, x30, x16, lsl 16\n",
            "stp x16, x30, [sp, -64]!\n",
            ".cfi_def_cfa_offset 64\n",
            ".cfi_rel_offset x30, 8\n",
            pairs!(stp; x0 x1 16, x2 x3 32, x4 x5 48),
            "mrs x16, nzcv\n",
            "and x0, x0, (1 << 56) - 1\n",
        )
    };
}

/// Undoes [`enter!`].
macro_rules! leave {
    () => {
        concat!(
            "msr nzcv, x16\n",
            pairs!(ldp; x16 x30 0, x0 x1 16, x2 x3 32, x4 x5 48),
            "add sp, sp, 64\n",
            ".cfi_def_cfa_offset 0\n",
            ".cfi_restore x30\n",
        )
    };
}

define_entries! {
    access: [
        enter!(),
        "mov x1, {size}",
        test_access!(),
        "8:",
        "bl {test_stack}",
        "cbnz x2, 6f",
        "5:",
        ".cfi_remember_state",
        leave!(),
        "ldr x0, [sp, 16]",
        "ret",
        ".cfi_restore_state",
        "9:",
        ".if {may_over_read}",
        "bl {over_read}",
        "cbz x2, 8b",
        ".endif",
        "6:",
        "mov w2, {kind}",
        "bl {judge}",
        "b 5b",
        ".cfi_endproc";
    ],
    range: [
        enter!(),
        "cbz x1, 5f",
        // A negative length, most likely, which the short test cannot take.
        "lsr x2, x1, 62",
        "cbnz x2, 9f",
        test_access!(),
        "8:",
        "bl {test_stack}",
        "cbnz x2, 9f",
        "5:",
        ".cfi_remember_state",
        leave!(),
        "ret",
        ".cfi_restore_state",
        "9:",
        "mov w2, {kind}",
        "bl {judge}",
        "b 5b",
        ".cfi_endproc";
    ]
}

/// Sets `x2` to 0 if the load of `x1` bytes at `x0` is aligned and begins in an object or covers
/// one's start. It keeps word-at-a-time string code off the slow path. Changes `x3` to `x5`.
#[unsafe(naked)]
unsafe extern "C" fn test_over_read() {
    naked_asm!(
        ".cfi_startproc",
        "stp x0, x1, [sp, -32]!",
        ".cfi_def_cfa_offset 32",
        "str x30, [sp, 16]",
        ".cfi_rel_offset x30, 16",
        "sub x2, x1, 1",
        "and x2, x2, x0",
        "cbnz x2, 20f",
        "mov x1, 1",
        "21:",
        test_access!(),
        "8:",
        "mov x2, 0",
        "b 20f",
        "9:",
        "add x0, x0, {step}",
        "ldp x2, x3, [sp]",
        "add x2, x2, x3",
        "cmp x0, x2",
        "b.lo 21b",
        "20:",
        "ldr x30, [sp, 16]",
        "ldp x0, x1, [sp], 32",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        step = const MIN_REDZONE,
        view = sym VIEW,
    )
}

/// Stores (`str`) or loads (`ldr`) the vector registers, which take 512 bytes at the stack pointer,
/// or with SVE 35 vector lengths. `x19` is [`HAS_SVE`].
macro_rules! vectors {
    ($move:ident, $first_fault_register:literal) => {
        concat!(
            "cmp w19, 1\n",
            "b.eq 30f\n",
            $first_fault_register,
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n",
            stringify!($move), " p\\n, [sp, \\n, mul vl]\n",
            ".endr\n",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n",
            stringify!($move), " z\\n, [sp, 3 + \\n, mul vl]\n",
            ".endr\n",
            "b 31f\n",
            "30:\n",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n",
            stringify!($move), " q\\n, [sp, 16 * \\n]\n",
            ".endr\n",
            "31:\n",
        )
    };
}

macro_rules! x6_to_x27 {
    ($pair:ident) => {
        pairs!($pair; x6 x7 16, x8 x9 32, x10 x11 48, x12 x13 64, x14 x15 80, x16 x17 96,
            x18 x19 112, x20 x21 128, x22 x23 144, x24 x25 160, x26 x27 176)
    };
}

/// Calls [`judge`] with its first three arguments in place. Changes only `x0` to `x5` and the flags.
#[unsafe(naked)]
unsafe extern "C" fn save_and_judge() {
    naked_asm!(
        ".cfi_startproc",
        ".arch_extension sve",
        "stp x29, x30, [sp, -208]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 208",
        ".cfi_offset x29, -208",
        ".cfi_offset x30, -200",
        x6_to_x27!(stp),
        ".cfi_offset x19, -88",
        "mrs x3, fpsr",
        "stp x28, x3, [sp, 192]",
        load_byte!(w19, x3, has_sve),
        "cbnz w19, 2f",
        "mrs x19, id_aa64pfr0_el1",
        "ubfx x19, x19, 32, 4",
        "add w19, w19, 1",
        concat!("strb w19, [x3, ", offset_in_page!(has_sve), "]"),
        "2:",
        "mov x3, 512",
        "cmp w19, 1",
        "b.eq 3f",
        "cntb x3, all, mul #7",
        "add x3, x3, x3, lsl 2",
        "3:",
        "sub sp, sp, x3",
        vectors!(str, "str p0, [sp]\n rdffr p0.b\n str p0, [sp, 16, mul vl]\n ldr p0, [sp]\n"),
        "mov x3, x29",
        "bl {judge}",
        vectors!(ldr, "ldr p0, [sp, 16, mul vl]\n wrffr p0.b\n"),
        "mov sp, x29",
        "ldp x28, x3, [sp, 192]",
        "msr fpsr, x3",
        x6_to_x27!(ldp),
        "ldp x29, x30, [sp], 208",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x19",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".arch_extension nosve",
        ".cfi_endproc",
        has_sve = sym HAS_SVE,
        judge = sym judge,
    )
}

extern "C" fn judge(address: usize, size: usize, kind: u32, pushed: &Pushed) {
    let (mut pc, mut sp, mut link) = (pushed.return_address, &raw const pushed.x16 as usize, 0);
    if kind & FROM_STUB != 0 {
        let resume = images::at(pc).and_then(|image| image.stub_resume(pc));
        (pc, sp, link) = (resume.unwrap_or(pc), sp + GUARDED_FRAME, pushed.link);
    }
    let caller = Caller::linked(pc, sp, pushed.fp, link);
    // SAFETY: it is nothing but words.
    let words: &[usize; size_of::<Pushed>() / 8] = unsafe { &*core::ptr::from_ref(pushed).cast() };
    if let Some(bytes) = kinds::judge(address, size, kind, caller, &pushed.key, &words[1..]) {
        keeping_errno(|| super::step::repair_after(bytes, pc));
    }
}
