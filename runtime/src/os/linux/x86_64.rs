//! What is particular to Linux on x86-64.

use core::arch::asm;
use core::mem::offset_of;
use core::ops::Range;

use crate::os::private::Zone;
use crate::os::{ADDRESS_BITS, Local, PAGE};

/// The most that glibc gives the static thread-local data of a library that is opened late.
pub(super) const LOCAL_ALIGNMENT: usize = 64;

pub(super) fn user_space_end() -> usize {
    (1 << ADDRESS_BITS) - PAGE
}

#[inline(always)]
pub(in crate::os) fn private_zone() -> Zone {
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

/// Where the thread-local variables of the first images lie.
pub fn thread_locals() -> Range<usize> {
    let pointer: usize;
    // SAFETY: the thread's control block starts with its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(readonly, nostack, preserves_flags)) };
    pointer - PAGE..pointer
}

/// Puts in `$into` what [`local_field!`] needs. Where a thread can be without a [`Local`], it goes
/// to `$missing` with the zero flag clear.
macro_rules! find_local {
    ($into:ident, $missing:literal) => {
        concat!("mov ", stringify!($into), ", [rip + weavec_local@GOTTPOFF]")
    };
}

/// Adds to `rax` what [`find_local!`] has found before.
macro_rules! add_local_to_rax {
    () => {
        "add rax, [rip + weavec_local@GOTTPOFF]"
    };
}

/// An instruction whose last operand is in the thread's [`Local`].
macro_rules! local_field {
    ($instruction:literal, $address:literal) => {
        concat!($instruction, ", fs:[", $address, "]")
    };
}
pub(crate) use {add_local_to_rax, find_local, local_field};

/// What a signal's context holds of the general registers.
#[repr(C)]
pub struct Registers {
    r8_to_rsi: [usize; 10],
    pub fp: usize,
    rbx_and_rdx: [usize; 2],
    pub rax: usize,
    rcx: usize,
    pub sp: usize,
    pub pc: usize,
    pub flags: usize,
}

const REGISTERS_AT: usize = offset_of!(libc::ucontext_t, uc_mcontext.gregs);
const _: () = {
    assert!(offset_of!(Registers, fp) == 8 * libc::REG_RBP as usize);
    assert!(offset_of!(Registers, flags) == 8 * libc::REG_EFL as usize);
};

/// The address of a context's [`Registers`].
pub(in crate::os) fn registers_in(context: *const libc::ucontext_t) -> *const Registers {
    context.wrapping_byte_add(REGISTERS_AT).cast()
}

/// The address of the [`Registers`] in the signal frame at `sp`.
#[inline(always)]
pub fn signal_registers(sp: usize, _read: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    Some(sp.wrapping_add(REGISTERS_AT))
}

/// Whether this is a signal return without a table. libc's has one.
pub fn is_signal_return(_address: usize) -> bool {
    false
}

/// The number and the error code of the processor's last exception.
pub fn exception(context: &libc::ucontext_t) -> (usize, usize) {
    let register = |number: i32| context.uc_mcontext.gregs[number as usize] as usize;
    (register(libc::REG_TRAPNO), register(libc::REG_ERR))
}

/// Whether a fault has no address, as when the pointer was not canonical.
pub fn is_general_protection(info: &libc::siginfo_t, _: &libc::ucontext_t) -> bool {
    info.si_code == libc::SI_KERNEL
}

/// Where a signal handler returns to. Debuggers and unwinders know these bytes.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn return_from_signal() {
    core::arch::naked_asm!("mov rax, {number}", "syscall", number = const libc::SYS_rt_sigreturn)
}
