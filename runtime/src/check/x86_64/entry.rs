//! The x86-64 entry points, as [`weavec_loader::abi::Entry`] specifies them.
//!
//! Each tests the shadow in a few instructions and four registers. Only when that fails does
//! [`save_and_judge`] save the rest of the machine and enter Rust.

use core::arch::naked_asm;
use core::sync::atomic::AtomicU8;

use weavec_loader::abi::MIN_REDZONE;

use super::kinds::{self, FROM_STUB, define_entries};
use crate::images;
use crate::os::RED_ZONE;
use crate::report::system::keeping_errno;
use crate::shadow::{VIEW, test_access};
use crate::trace::Caller;

/// The x87, SSE, AVX and AVX-512 components, and where the last of them ends.
const XSAVE_COMPONENTS: u32 = 0b1110_0111;
const XSAVE_SIZE: usize = 2688;

/// 0 until the processor has been asked, which is slow in a virtual machine; then 1 plus OSXSAVE.
static HAS_XSAVE: AtomicU8 = AtomicU8::new(0);

macro_rules! push {
    ($($register:ident)*) => {
        concat!($("push ", stringify!($register), "\n.cfi_adjust_cfa_offset 8\n"),*)
    };
}

macro_rules! pop {
    ($($register:ident)*) => {
        concat!($("pop ", stringify!($register), "\n.cfi_adjust_cfa_offset -8\n"),*)
    };
}

define_entries! {
    access: [
        ".cfi_startproc",
        ".cfi_def_cfa_offset 16 + {red_zone}",
        ".cfi_offset rip, -8 - {red_zone}",
        push!(rsi rax rcx rdx),
        "mov esi, {size}",
        test_access!(),
        "8:",
        "lea rdx, [rsp + 40]",
        "call {test_stack}",
        "jnz 6f",
        "5:",
        ".cfi_remember_state",
        pop!(rdx rcx rax rsi rdi),
        "ret {red_zone}",
        ".cfi_restore_state",
        "9:",
        ".if {may_over_read}",
        "call {over_read}",
        "jz 8b",
        ".endif",
        "6:",
        "mov edx, {kind}",
        "lea rcx, [rsp + 40]",
        "call {judge}",
        "jmp 5b",
        ".cfi_endproc";
        red_zone = const RED_ZONE,
    ],
    range: [
        ".cfi_startproc",
        push!(rax rcx rdx),
        "test rsi, rsi",
        "jz 5f",
        // A negative length, most likely, which the short test cannot take.
        "mov rax, rsi",
        "shr rax, 62",
        "jnz 9f",
        test_access!(),
        "8:",
        "lea rdx, [rsp + 24]",
        "call {test_stack}",
        "jnz 9f",
        "5:",
        ".cfi_remember_state",
        pop!(rdx rcx rax),
        "ret",
        ".cfi_restore_state",
        "9:",
        "mov edx, {kind}",
        "lea rcx, [rsp + 24]",
        "call {judge}",
        "jmp 5b",
        ".cfi_endproc";
    ]
}

/// Sets the zero flag if the load of `rsi` bytes at `rdi` is aligned and begins in an object or
/// covers one's start. It keeps word-at-a-time string code off the slow path. Changes `rax`, `rcx`
/// and `rdx`.
#[unsafe(naked)]
unsafe extern "C" fn test_over_read() {
    naked_asm!(
        ".cfi_startproc",
        push!(rdi rsi),
        "lea eax, [rsi - 1]",
        "test eax, edi",
        "jnz 20f",
        "mov esi, 1",
        "21:",
        test_access!(),
        "8:",
        "xor eax, eax",
        "jmp 20f",
        "9:",
        "add rdi, {step}",
        "mov rax, rdi",
        "sub rax, [rsp + 8]",
        "cmp rax, [rsp]",
        "jb 21b",
        "test rsp, rsp",
        "20:",
        pop!(rsi rdi),
        "ret",
        ".cfi_endproc",
        step = const MIN_REDZONE,
        view = sym VIEW,
    )
}

/// Calls [`judge`] with its first four arguments in place. Changes only `rax`, `rcx` and `rdx`.
#[unsafe(naked)]
unsafe extern "C" fn save_and_judge() {
    naked_asm!(
        ".cfi_startproc",
        push!(rbp),
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "pushfq",
        "cld",
        ".irp register, rbx, rdi, rsi, r8, r9, r10, r11, r12, r13, r14, r15",
        "push \\register",
        ".endr",
        ".cfi_offset rbx, -32",
        "mov r8, rdx",
        "mov r9, rcx",
        "sub rsp, {size}",
        "and rsp, -64",
        "movzx ebx, byte ptr [rip + {has_xsave}]",
        "test ebx, ebx",
        "jnz 2f",
        "mov eax, 1",
        "cpuid",
        "mov ebx, 1",
        "bt ecx, 27",
        "adc ebx, 0",
        "mov [rip + {has_xsave}], bl",
        "2:",
        "dec ebx",
        "jnz 3f",
        "fxsave64 [rsp]",
        "jmp 4f",
        "3:",
        "xor edx, edx",
        // `xrstor` needs zeros in the parts of the header that `xsave` does not write.
        ".irp word, 0, 1, 2, 3, 4, 5, 6, 7",
        "mov [rsp + 512 + 8 * \\word], rdx",
        ".endr",
        "mov eax, {components}",
        "xsave64 [rsp]",
        "4:",
        "mov rdx, r8",
        "mov rcx, r9",
        "mov r8, [rbp]",
        "lea r9, [rbp - 8]",
        "call {judge}",
        "test ebx, ebx",
        "jnz 5f",
        "fxrstor64 [rsp]",
        "jmp 6f",
        "5:",
        "xor edx, edx",
        "mov eax, {components}",
        "xrstor64 [rsp]",
        "6:",
        "lea rsp, [rbp - 64]",
        ".irp register, r11, r10, r9, r8, rsi, rdi, rbx",
        "pop \\register",
        ".endr",
        "popfq",
        "pop rbp",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        ".cfi_restore rbx",
        "ret",
        ".cfi_endproc",
        size = const XSAVE_SIZE,
        components = const XSAVE_COMPONENTS,
        has_xsave = sym HAS_XSAVE,
        judge = sym judge,
    )
}

/// `return_address` is the entry point's, in its place on the stack. `flags` will be restored.
extern "C" fn judge(
    address: usize,
    size: usize,
    kind: u32,
    return_address: &usize,
    fp: usize,
    flags: *mut u64,
) {
    let mut pc = *return_address;
    let mut sp = &raw const *return_address as usize + size_of::<usize>();
    if kind & FROM_STUB != 0 {
        let resume = images::at(pc).and_then(|image| image.stub_resume(pc));
        (pc, sp) = (resume.unwrap_or(pc), sp + RED_ZONE);
    }
    let (caller, registers) = (
        Caller { pc, sp, fp },
        saved_registers(flags, return_address),
    );
    if let Some(bytes) = kinds::judge(address, size, kind, caller, return_address, registers) {
        // SAFETY: the word is in the caller's frame, and nothing else refers to it.
        keeping_errno(|| super::step::repair_after(bytes, pc, unsafe { &mut *flags }));
    }
}

/// The program's general registers, among the words that an entry and [`save_and_judge`] pushed.
fn saved_registers(flags: *const u64, return_address: &usize) -> &[usize] {
    const BELOW_FLAGS: usize = 11;
    let start = flags.cast::<usize>().wrapping_sub(BELOW_FLAGS);
    let len = (&raw const *return_address as usize - start as usize) / size_of::<usize>();
    // SAFETY: both functions are still running.
    unsafe { core::slice::from_raw_parts(start, len) }
}
