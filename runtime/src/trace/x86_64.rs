//! What unwinding needs to know about x86-64.

use core::hint::select_unpredictable;
use core::mem::offset_of;

use super::rule::Saved;
use super::stack::Stack;
use crate::os::{self, Registers};

const WORD: usize = size_of::<usize>();

pub const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;

/// The registers from which a stack can be unwound. `pc` is like a return address: the byte
/// before it belongs to the instruction in progress.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

impl Caller {
    pub fn new(pc: usize, sp: usize, fp: usize) -> Self {
        Self { pc, sp, fp }
    }

    /// Whether the frame may end where it starts.
    #[inline(always)]
    pub fn may_be_empty(&self) -> bool {
        false
    }

    /// Where the function that this frame called keeps its return address, and the word there.
    #[inline(always)]
    pub fn return_slot(&self) -> Option<(usize, usize)> {
        Some((self.sp - WORD, self.pc))
    }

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
        let registers = os::registers(context);
        Self::new(registers.pc.wrapping_add(1), registers.sp, registers.fp)
    }
}

/// The body of a naked export, which goes on to `$function` with its first three arguments and then
/// those of [`Entry::new`].
#[cfg(feature = "shared")]
macro_rules! entry_stub {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov rcx, rsp",
            "mov r8, rbp",
            "lea r9, [rip]",
            "jmp {function}",
            ".cfi_endproc",
            function = sym $function,
        )
    };
}
#[cfg(feature = "shared")]
pub(crate) use entry_stub;

/// There is no link register, and an empty argument takes no register.
pub type Link = core::marker::PhantomData<usize>;

/// The registers with which an export was entered.
#[derive(Clone, Copy)]
pub struct Entry {
    pub sp: usize,
    pub fp: usize,
    /// An address in the export.
    pub pc: usize,
}

impl Entry {
    /// # Safety
    /// The values are from `entry_stub!`, whose call has not returned while this is in use.
    #[inline(always)]
    pub unsafe fn new(sp: usize, fp: usize, pc: usize, _: Link) -> Self {
        Self { sp, fp, pc }
    }

    #[inline(always)]
    pub fn frame(self) -> Caller {
        Caller::new(self.pc, self.sp, self.fp)
    }

    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: the call pushed it.
        unsafe { *(self.sp as *const usize) }
    }

    #[inline(always)]
    pub fn caller_sp(self) -> usize {
        self.sp + WORD
    }

    /// Where a return address that was saved on the stack leads.
    #[inline(always)]
    pub fn code_address(saved: usize) -> usize {
        saved
    }
}

/// From the low bits up: the CFA's signed offset (32), and how many words below the CFA the frame
/// pointer is saved, or 1 if it is unchanged (8). Higher bits are ignored.
#[derive(Clone, Copy)]
pub struct Places(pub u64);

impl Places {
    /// `None` if they do not fit.
    pub fn new(offset: i64, saved: Saved) -> Option<Self> {
        let offset = i32::try_from(offset).ok()? as u32;
        let slot = u8::try_from(saved.fp.unwrap_or(-8) / -(WORD as i64)).ok()?;
        (saved.return_address == Some(-8))
            .then_some(Self(u64::from(offset) | u64::from(slot) << 32))
    }

    #[inline(always)]
    pub fn offset(self) -> isize {
        self.0 as i32 as isize
    }

    /// How far the return address lies from the register that leads to the CFA.
    pub fn return_distance(self) -> Option<isize> {
        Some(self.offset() - WORD as isize)
    }

    #[inline(always)]
    pub fn restore(
        self,
        frame: Caller,
        cfa: usize,
        mut read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Caller> {
        let slot = usize::from((self.0 >> 32) as u8);
        let pc = read(cfa.wrapping_sub(WORD))?;
        let saved = read(cfa.wrapping_sub(slot * WORD))?;
        let fp = select_unpredictable(slot == 1, frame.fp, saved);
        Some(Caller::new(pc, cfa, fp))
    }
}

/// The code that was interrupted by the signal whose frame is at `sp`.
#[inline(always)]
pub fn before_signal(sp: usize, stack: &mut Stack) -> Option<Caller> {
    let registers = os::signal_registers(sp, |address| stack.read(address))?;
    let mut read = |offset| stack.read(registers.wrapping_add(offset));
    Some(Caller {
        pc: read(offset_of!(Registers, pc))?.wrapping_add(1),
        sp: read(offset_of!(Registers, sp))?,
        fp: read(offset_of!(Registers, fp))?,
    })
}
