//! The parts of the OS layer that need x86-64 instructions.

use core::arch::{asm, global_asm, naked_asm};

use super::Local;

pub const PAGE: usize = 4096;
pub const HUGE_PAGE: usize = 2 << 20;
/// The bytes under the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;
/// Where the runtime maps its memory: above PIE images and their `brk`, and terabytes below
/// where the kernel starts to place mappings.
pub(super) const PRIVATE_ZONE: usize = 0x6800_0000_0000;
pub(super) const USER_SPACE_END: usize = 0x7fff_ffff_f000;

global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl weavec_local",
    ".hidden weavec_local",
    ".balign 64",
    "weavec_local: .zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
);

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

type Body<'a> = &'a mut dyn FnMut();

extern "C" fn run_body(body: &mut Body) {
    body();
}

/// Pushes the callee-saved registers, stores the stack pointer in `sp`, and runs `body`.
#[unsafe(naked)]
extern "C" fn call_framed(body: &mut Body, sp: *mut usize) -> bool {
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

/// Runs `body` with a stack pointer above which lies every value that its callers hold.
pub fn with_registers_on_stack(mut body: impl FnMut(usize)) {
    let sp = core::cell::Cell::new(0);
    let mut with_sp: Body = &mut || body(sp.get());
    call_framed(&mut with_sp, sp.as_ptr());
}

/// Runs `body`, and abandons it with `false` if it faults. It must own nothing that needs to be
/// dropped, and a [`super::signal::Quiet`] must be in force.
pub fn catch_fault(mut body: impl FnMut()) -> bool {
    let recovery = &local().recovery;
    let outer = recovery.get();
    let finished = call_framed(&mut (&mut body as _), recovery.as_ptr());
    recovery.set(outer);
    finished
}

/// If the fault happened inside [`catch_fault`], makes the signal handler return there.
pub fn recover_from_fault(context: &mut libc::ucontext_t) -> bool {
    let sp = local().recovery.get();
    if sp != 0 {
        let registers = &mut context.uc_mcontext.gregs;
        registers[libc::REG_RSP as usize] = sp as i64;
        registers[libc::REG_RIP as usize] = leave_frame as *const () as i64;
        registers[libc::REG_RAX as usize] = 0;
    }
    sp != 0
}

/// Whether a register holds a pointer that was read from poison, perhaps with an offset added.
pub fn holds_poisoned_pointer(context: &libc::ucontext_t) -> bool {
    let upper_half = i32::from_ne_bytes([weavec_loader::abi::POISON; 4]);
    let general = &context.uc_mcontext.gregs[..=libc::REG_RIP as usize];
    general
        .iter()
        .any(|&value| (value >> 32) as i32 == upper_half)
}
