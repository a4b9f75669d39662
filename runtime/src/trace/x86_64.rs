//! What unwinding needs to know about x86-64.

use super::Caller;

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
}
