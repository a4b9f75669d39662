//! What unwinding needs to know about x86-64.

use core::mem::offset_of;

use super::Caller;

pub const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;

/// Where a `ucontext_t` keeps the interrupted `[pc, sp, fp]`.
pub const CONTEXT_OFFSETS: [usize; 3] = [
    context_offset(libc::REG_RIP),
    context_offset(libc::REG_RSP),
    context_offset(libc::REG_RBP),
];

const fn context_offset(register: i32) -> usize {
    offset_of!(libc::ucontext_t, uc_mcontext.gregs) + register as usize * size_of::<usize>()
}

impl Caller {
    /// The function that this is written in, which must not return while the result is in use.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: it only copies registers.
        unsafe {
            core::arch::asm!(
                "mov {fp}, rbp",
                "mov {sp}, rsp",
                "lea {pc}, [rip]",
                pc = out(reg) pc,
                sp = out(reg) sp,
                fp = out(reg) fp,
                options(nomem, preserves_flags),
            );
        }
        Self { pc, sp, fp }
    }

    /// The code that a signal interrupted.
    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        let register = |number: i32| context.uc_mcontext.gregs[number as usize] as usize;
        Self {
            pc: register(libc::REG_RIP).wrapping_add(1),
            sp: register(libc::REG_RSP),
            fp: register(libc::REG_RBP),
        }
    }
}
