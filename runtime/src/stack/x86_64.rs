//! The stack's tests and entry points in x86-64 assembly.

use core::arch::{asm, naked_asm};
use core::ops::Range;

use weavec_loader::abi::POISON;
use weavec_loader::frames::MIN_POISON_RUN;

use super::clearance::with_clearances;
use crate::os::{add_local_to_rax, find_local, local_field};

#[inline(always)]
pub fn pointer() -> usize {
    let sp;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, rsp", out(reg) sp, options(pure, nomem, nostack, preserves_flags)) };
    sp
}

/// Smaller numbers are not taken for pointers to records.
pub(super) const LOWEST_RECORD: usize = 1 << 40;

/// Whether a frame that ends at `cfa` may keep its caller's frame pointer at `address`.
pub(super) fn is_frame_record(address: usize, cfa: usize) -> bool {
    address + 16 == cfa
}

/// The addresses that instructions in `code` may name relative to themselves, and some others.
///
/// # Safety
/// `code` is readable.
pub(super) unsafe fn statics_named_in(code: Range<usize>) -> impl Iterator<Item = usize> {
    const OPERAND: usize = 5;
    (code.start..code.end.saturating_sub(OPERAND)).filter_map(|at| {
        // SAFETY: as the caller promises.
        let [modrm, displacement @ ..] = unsafe { *(at as *const [u8; OPERAND]) };
        let distance = i32::from_le_bytes(displacement) as isize;
        (modrm & 0xC7 == 0x05).then(|| (at + OPERAND).wrapping_add_signed(distance))
    })
}

/// Whether a redzone may overlap the `len` bytes at `address`. It changes only `rax` and `rcx`.
///
/// A run of poison that overlaps them covers the last, or one of every eighth. It also covers an
/// aligned group of four: that byte's own, or one beside it.
///
/// # Safety
/// `len` is not 0, and 7 more bytes on each side are readable.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn has_poison_run(address: usize, len: usize) -> bool {
    naked_asm!(
        ".cfi_startproc",
        "lea rcx, [rdi + rsi - 1]",
        "2:",
        "cmp byte ptr [rcx], {poison}",
        "je 4f",
        "3:",
        "cmp rcx, rdi",
        "je 5f",
        "sub rcx, {run}",
        "cmp rcx, rdi",
        "cmovb rcx, rdi",
        "jmp 2b",
        "4:",
        "mov rax, rcx",
        "and rax, -4",
        ".irp offset, -4, 0, 4",
        "cmp dword ptr [rax + \\offset], {poison} * 0x01010101",
        "je 6f",
        ".endr",
        "jmp 3b",
        "5:",
        "xor eax, eax",
        "ret",
        "6:",
        "mov eax, 1",
        "ret",
        ".cfi_endproc",
        poison = const POISON,
        run = const MIN_POISON_RUN,
    )
}

/// Sets the zero flag if the `rsi` bytes at `rdi` are plainly in no redzone of a frame. `rdx` points
/// to the entry point's return address. Changes `rax`, `rcx` and `rdx`.
///
/// # Safety
/// Only for entry points, which have all of the program's frames above them.
#[unsafe(naked)]
pub unsafe extern "C" fn test_access() {
    with_clearances!(
        ".cfi_startproc",
        "mov rax, rdi",
        "sub rax, rsp",
        "mov rcx, rax",
        "shr rcx, {reach_bits}",
        "jnz 8f",
        "cmp byte ptr [rip + {any_frames}], 0",
        "je 8f",
        find_local!(rcx, "9f"),
        local_field!("cmp rsp", "rcx + {stack_start}"),
        "jb 2f",
        local_field!("mov rcx", "rcx + {stack_end}"),
        "cmp rsp, rcx",
        "jae 2f",
        "sub rcx, rdi",
        "jbe 8f",
        "cmp rsi, {longest}",
        "ja 3f",
        "lea rax, [rsi + {run}]",
        "cmp rax, rcx",
        "ja 3f",
        "4:",
        "call {has_poison_run}",
        "test eax, eax",
        "jnz 3f",
        "ret",
        // Off the thread's own stack, only a page that the program touches is safe to read, and
        // only if that is no device.
        "2:",
        "cmp rax, {foreign_reach}",
        "jae 8f",
        "cmp byte ptr [rip + {any_unprobed}], 0",
        "jne 3f",
        "lea rax, [rdi - {run}]",
        "lea rcx, [rdi + rsi + {run}]",
        "xor rax, rcx",
        "cmp rax, {page}",
        "jb 4b",
        "3:",
        "mov rcx, [rdx]",
        "mov eax, ecx",
        "and eax, {spacing} * ({count} - 1)",
        "imul eax, eax, {clearance_size} / {spacing}",
        add_local_to_rax!(),
        local_field!("cmp rcx", "rax + {clearances} + {site}"),
        "jne 9f",
        local_field!("cmp rdx", "rax + {clearances} + {depth}"),
        "jne 9f",
        local_field!("cmp rdi", "rax + {clearances} + {start}"),
        "jb 9f",
        "lea rcx, [rdi + rsi]",
        local_field!("cmp rcx", "rax + {clearances} + {end}"),
        "ja 9f",
        local_field!("mov rcx", "rax + {clearances} + {witness}"),
        "mov rcx, [rcx]",
        local_field!("cmp rcx", "rax + {clearances} + {testimony}"),
        "9:",
        "ret",
        "8:",
        "xor eax, eax",
        "ret",
        ".cfi_endproc";
        has_poison_run = sym has_poison_run,
    )
}

/// Fills the redzones of the `Allocation` at `rdi` with the bytes of `rax`. Changes `rcx` and
/// `rdx`. The upper one has room for a word.
#[unsafe(naked)]
unsafe extern "C" fn fill_redzones() {
    naked_asm!(
        ".cfi_startproc",
        ".irp offset, 16, 24, 32, 40",
        "mov [rdi + \\offset], rax",
        ".endr",
        "mov rcx, [rdi + 8]",
        "lea rcx, [rdi + rcx + 48]",
        "mov rdx, [rdi]",
        "sub rdx, 8",
        "2:",
        "mov [rcx], rax",
        "add rcx, 8",
        "cmp rcx, rdx",
        "jb 2b",
        "mov [rdx], rax",
        "ret",
        ".cfi_endproc",
    )
}

/// Exports `$name`, which keeps `rax`, `rcx`, `rdx` and `rdi` around its body.
macro_rules! entry {
    ($name:ident, $($line:literal),*; $($operands:tt)*) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                ".irp register, rax, rcx, rdx, rdi",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                $($line,)*
                ".irp register, rdi, rdx, rcx, rax",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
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
    "mov rax, [rsi]",
    "mov [rdi], rax",
    // The room, less the smallest redzone.
    "sub rax, rdi",
    "sub rax, 48 + 8",
    "jl 2f",
    "cmp rax, [rsi + 8]",
    "cmova rax, [rsi + 8]",
    "mov [rdi + 8], rax",
    "movabs rax, {poison}",
    "call {fill}",
    "2:",
    "mov [rsi], rdi";
    poison = const i64::from_ne_bytes([POISON; 8]),
}

entry! {
    __weavec_unalloca,
    "xor eax, eax",
    "mov rdi, [rsi]",
    "2:",
    // The argument is on top of the stack.
    "cmp rdi, [rsp]",
    "jae 4f",
    "lea rcx, [rsp + 40]",
    "cmp rdi, rcx",
    "jb 3f",
    "mov rcx, [rdi]",
    "cmp rcx, [rsp]",
    "ja 3f",
    "sub rcx, rdi",
    "jb 3f",
    "sub rcx, 48 + 8",
    "jb 3f",
    "cmp rcx, [rdi + 8]",
    "jb 3f",
    "call {fill}",
    "mov rdi, [rdi]",
    "jmp 2b",
    "3:",
    "mov rdi, [rsp]",
    "4:",
    "cmp rdi, rsi",
    "cmova rdi, rsi",
    "mov [rsi], rdi";
}
