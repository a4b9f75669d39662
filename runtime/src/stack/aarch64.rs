//! The stack's tests and entry points in AArch64 assembly.

use core::arch::{asm, naked_asm};
use core::ops::Range;

use weavec_loader::abi::POISON;
use weavec_loader::frames::MIN_POISON_RUN;

use super::clearance::with_clearances;
use crate::os::{find_local, load_byte, pairs};

/// Smaller numbers are not taken for pointers to records.
pub(super) const LOWEST_RECORD: usize = 1 << 36;

#[inline(always)]
pub fn pointer() -> usize {
    let sp;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, sp", out(reg) sp, options(pure, nomem, nostack, preserves_flags)) };
    sp
}

/// Whether a frame that ends at `cfa` may keep its caller's frame pointer at `address`.
pub(super) fn is_frame_record(address: usize, cfa: usize) -> bool {
    address + 16 <= cfa
}

/// The addresses that instructions in `code` may name with `adrp` and an offset, and some others.
///
/// # Safety
/// `code` is readable.
pub(super) unsafe fn statics_named_in(code: Range<usize>) -> impl Iterator<Item = usize> {
    let words = move |from: usize| {
        // SAFETY: as the caller promises.
        let read = |at: usize| (at, unsafe { *(at as *const u32) } as usize);
        (from.next_multiple_of(4)..code.end / 4 * 4)
            .step_by(4)
            .map(read)
    };
    // What `add` adds to a register, or where `ldr` reads a word from it.
    let offset = |register: usize, word: usize| match word & 0xFFC0_03E0 ^ register << 5 {
        0x9100_0000 => Some(word >> 10 & 0xFFF),
        0xF940_0000 => Some((word >> 10 & 0xFFF) * 8),
        _ => None,
    };
    let adrps = words(code.start).filter(|(_, word)| word & 0x9F00_0000 == 0x9000_0000);
    adrps.flat_map(move |(at, adrp)| {
        let pages = ((adrp >> 5 << 2 | adrp >> 29 & 3) << 43) as isize >> 43;
        let page = (at & !0xFFF).wrapping_add_signed(pages << 12);
        words(at + 4).filter_map(move |(_, word)| Some(page + offset(adrp & 31, word)?))
    })
}

/// Whether a redzone may overlap the `len` bytes at `address`.
///
/// # Safety
/// `len` is not 0, and 7 more bytes on each side are readable.
#[inline(always)]
pub(super) unsafe fn has_poison_run(address: usize, len: usize) -> bool {
    let found: usize;
    // SAFETY: as the caller promises.
    unsafe {
        asm!(
            "bl {}",
            sym find_poison_run,
            in("x0") address, in("x1") len,
            out("x2") found, out("x3") _, out("x4") _, out("x30") _,
            options(readonly),
        );
    }
    found != 0
}

/// Sets `x2` to 0 unless a redzone may overlap the `x1` bytes at `x0`. Changes `x3` and `x4`.
///
/// A run of poison that overlaps them covers the last, or one of every eighth. It also covers an
/// aligned group of four: that byte's own, or one beside it.
#[unsafe(naked)]
unsafe extern "C" fn find_poison_run() {
    naked_asm!(
        ".cfi_startproc",
        "add x2, x0, x1",
        "sub x2, x2, 1",
        "2:",
        "ldrb w3, [x2]",
        "cmp w3, {poison}",
        "b.eq 4f",
        "3:",
        "cmp x2, x0",
        "b.eq 5f",
        "sub x2, x2, {run}",
        "cmp x2, x0",
        "csel x2, x0, x2, lo",
        "b 2b",
        "4:",
        "mov w4, {poison} * 0x101",
        "movk w4, {poison} * 0x101, lsl 16",
        ".irp offset, -4, 0, 4",
        "and x3, x2, -4",
        "ldur w3, [x3, \\offset]",
        "cmp w3, w4",
        "b.eq 6f",
        ".endr",
        "b 3b",
        "5:",
        "mov x2, 0",
        "6:",
        "ret",
        ".cfi_endproc",
        poison = const POISON,
        run = const MIN_POISON_RUN,
    )
}

/// Sets `x2` to 0 if the `x1` bytes at `x0` are plainly in no redzone of a frame. The stack pointer
/// points to the word that names the check. Changes `x3` to `x5` and the flags.
///
/// # Safety
/// Only for entry points, which have all of the program's frames above them.
#[unsafe(naked)]
pub unsafe extern "C" fn test_access() {
    with_clearances!(
        ".cfi_startproc",
        "mov x4, sp",
        "sub x2, x0, x4",
        "lsr x3, x2, {reach_bits}",
        "cbnz x3, 8f",
        load_byte!(w3, x3, any_frames),
        "cbz w3, 8f",
        find_local!(x5, x3, "9f"),
        "ldr x3, [x5, {stack_start}]",
        "cmp x4, x3",
        "b.lo 2f",
        "ldr x3, [x5, {stack_end}]",
        "cmp x4, x3",
        "b.hs 2f",
        "subs x3, x3, x0",
        "b.ls 8f",
        "cmp x1, {longest}",
        "b.hi 3f",
        "add x2, x1, {run}",
        "cmp x2, x3",
        "b.hi 3f",
        "4:",
        "str x30, [sp, -16]!",
        ".cfi_adjust_cfa_offset 16",
        ".cfi_rel_offset x30, 0",
        "bl {find_poison_run}",
        "ldr x30, [sp], 16",
        ".cfi_adjust_cfa_offset -16",
        ".cfi_restore x30",
        "cbnz x2, 3f",
        "ret",
        // Off the thread's own stack, only a page that the program touches is safe to read, and
        // only if that is no device.
        "2:",
        "cmp x2, {foreign_reach}",
        "b.hs 8f",
        load_byte!(w3, x3, any_unprobed),
        "cbnz w3, 3f",
        "sub x2, x0, {run}",
        "add x3, x0, x1",
        "add x3, x3, {run}",
        "eor x2, x2, x3",
        "cmp x2, {page}",
        "b.lo 4b",
        "3:",
        "ldr x4, [sp]",
        "and x2, x4, {spacing} * ({count} - 1)",
        "mov x3, {clearance_size} / {spacing}",
        "madd x5, x2, x3, x5",
        "ldr x2, [x5, {clearances} + {site}]",
        "cmp x4, x2",
        "ldr x2, [x5, {clearances} + {depth}]",
        "mov x4, sp",
        "ccmp x4, x2, 0, eq",
        "ldr x2, [x5, {clearances} + {start}]",
        "ccmp x0, x2, 0, eq",
        "ldr x2, [x5, {clearances} + {end}]",
        "add x3, x0, x1",
        "ccmp x2, x3, 0, hs",
        "mov x2, 1",
        "b.lo 9f",
        "ldr x2, [x5, {clearances} + {witness}]",
        "ldr x2, [x2]",
        "ldr x3, [x5, {clearances} + {testimony}]",
        "eor x2, x2, x3",
        "9:",
        "ret",
        "8:",
        "mov x2, 0",
        "ret",
        ".cfi_endproc";
        find_poison_run = sym find_poison_run,
    )
}

/// Fills the redzones of the `Allocation` at `x0` with the bytes of `x2`. Changes `x3` and `x4`.
/// The upper one has room for a word.
#[unsafe(naked)]
unsafe extern "C" fn fill_redzones() {
    naked_asm!(
        ".cfi_startproc",
        "stp x2, x2, [x0, 16]",
        "stp x2, x2, [x0, 32]",
        "ldp x4, x3, [x0]",
        "add x3, x3, x0",
        "add x3, x3, 48",
        "sub x4, x4, 8",
        "2:",
        "str x2, [x3], 8",
        "cmp x3, x4",
        "b.lo 2b",
        "str x2, [x4]",
        "ret",
        ".cfi_endproc",
    )
}

/// Exports `$name`, which keeps `x0`, `x2` to `x5` and the flags around its body.
macro_rules! entry {
    ($name:ident, $($line:literal),*; $($operands:tt)*) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "sub sp, sp, 64",
                ".cfi_def_cfa_offset 64",
                pairs!(stp; x0 x30 0, x2 x3 16, x4 x5 32),
                ".cfi_rel_offset x30, 8",
                "mrs x5, nzcv",
                "str x5, [sp, 48]",
                $($line,)*
                "ldr x5, [sp, 48]",
                "msr nzcv, x5",
                pairs!(ldp; x0 x30 0, x2 x3 16, x4 x5 32),
                "add sp, sp, 64",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                fill = sym fill_redzones,
                $($operands)*
            )
        }
    };
}

entry! {
    __weavec_alloca,
    "ldp x2, x3, [x1]",
    "str x2, [x0]",
    // The room, less the smallest redzone.
    "sub x2, x2, x0",
    "subs x2, x2, 48 + 8",
    "b.lt 2f",
    "cmp x2, x3",
    "csel x2, x3, x2, hi",
    "str x2, [x0, 8]",
    "ldr x2, ={poison}",
    "bl {fill}",
    "2:",
    "str x0, [x1]";
    poison = const u64::from_ne_bytes([POISON; 8]),
}

entry! {
    __weavec_unalloca,
    "mov x2, 0",
    "mov x5, x0",
    "ldr x0, [x1]",
    "2:",
    "cmp x0, x5",
    "b.hs 4f",
    "add x3, sp, 64",
    "cmp x0, x3",
    "b.lo 3f",
    "ldp x3, x4, [x0]",
    "cmp x3, x5",
    "b.hi 3f",
    "subs x3, x3, x0",
    "b.lo 3f",
    "subs x3, x3, 48 + 8",
    "b.lo 3f",
    "cmp x3, x4",
    "b.lo 3f",
    "bl {fill}",
    "ldr x0, [x0]",
    "b 2b",
    "3:",
    "mov x0, x5",
    "4:",
    "cmp x0, x1",
    "csel x0, x1, x0, hi",
    "str x0, [x1]";
}
