//! The parts of the OS layer that need x86-64 instructions.

use core::arch::{asm, naked_asm};

use super::Local;
use super::framed::{Body, run_body};
use super::private::Zone;

/// The bytes under the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;
/// How far under the stack pointer a function may write without moving it first.
pub const LONGEST_PUSH: usize = RED_ZONE + 8;
/// The most that glibc gives the static thread-local data of a library that is opened late.
pub(super) const LOCAL_ALIGNMENT: usize = 64;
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

pub(super) fn user_space_end() -> usize {
    (1 << ADDRESS_BITS) - super::PAGE
}

#[inline(always)]
pub(super) fn private_zone() -> Zone {
    Zone::WIDE
}

/// The calling thread's words. `Local` is not `Sync`, so the reference stays on its thread.
#[inline(always)]
pub fn local() -> &'static Local {
    let address: *const Local;
    // SAFETY: this is the initial-exec TLS sequence, and all zeroes are a valid `Local`.
    unsafe {
        asm!(
            "mov {0}, fs:0",
            "add {0}, [rip + weavec_local@GOTTPOFF]",
            out(reg) address,
            options(pure, nomem, nostack),
        );
        &*address
    }
}

/// # Safety
/// The system call must be sound with these arguments.
#[inline]
pub(super) unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel's calling convention; the rest is up to the caller.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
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
    let registers = &mut context.uc_mcontext.gregs;
    registers[libc::REG_RSP as usize] = sp as i64;
    registers[libc::REG_RIP as usize] = leave_frame as *const () as i64;
    registers[libc::REG_RAX as usize] = 0;
}

/// Whether a fault came of using a pointer that was read from poison.
pub fn follows_poisoned_pointer(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    info.si_code == libc::SI_KERNEL && holds_poisoned_pointer(context)
}

/// Whether a register holds a pointer that was read from poison, perhaps with an offset added.
pub fn holds_poisoned_pointer(context: &libc::ucontext_t) -> bool {
    let upper_half = i32::from_ne_bytes([weavec_loader::abi::POISON; 4]);
    let general = &context.uc_mcontext.gregs[..=libc::REG_RIP as usize];
    general
        .iter()
        .any(|&value| (value >> 32) as i32 == upper_half)
}
