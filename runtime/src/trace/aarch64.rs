//! What unwinding needs to know about AArch64.

use core::arch::asm;
use core::mem::offset_of;

use super::rule::Saved;
use super::stack::Stack;
use crate::os::{self, Registers};

const WORD: usize = size_of::<usize>();

pub const STACK_POINTER: gimli::Register = gimli::AArch64::SP;
pub const FRAME_POINTER: gimli::Register = gimli::AArch64::X29;
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

/// The registers from which a stack can be unwound. `pc` is like a return address: the byte
/// before it belongs to the instruction in progress.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    /// `x30`, or 0 in a frame that has made a call and so lost it.
    pub link: usize,
    /// Where on the stack `pc` was found, or 0.
    pc_at: usize,
}

/// A return address without its signature. The instruction does nothing on older processors.
#[inline(always)]
fn unsigned(mut address: usize) -> usize {
    // SAFETY: `xpaclri` only changes `x30`.
    unsafe { asm!("hint 7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

impl Caller {
    #[inline(always)]
    pub fn new(pc: usize, sp: usize, fp: usize) -> Self {
        Self::linked(unsigned(pc), sp, fp, 0)
    }

    /// A frame that may still have its return address in `x30`.
    #[inline(always)]
    pub fn linked(pc: usize, sp: usize, fp: usize, link: usize) -> Self {
        Self {
            pc,
            sp,
            fp,
            link,
            pc_at: 0,
        }
    }

    /// Whether the frame may end where it starts.
    #[inline(always)]
    pub fn may_be_empty(&self) -> bool {
        self.link != 0
    }

    /// Where the function that this frame called keeps its return address, and the word there.
    #[inline(always)]
    pub fn return_slot(&self) -> Option<(usize, usize)> {
        // SAFETY: unwinding has read it, in a frame that is still live.
        (self.pc_at != 0).then(|| (self.pc_at, unsafe { *(self.pc_at as *const usize) }))
    }

    /// The function that this is written in, which must not return while the result is in use.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp, link);
        // SAFETY: it only copies registers.
        unsafe {
            asm!(
                "mov {link}, x30",
                "mov {fp}, x29",
                "mov {sp}, sp",
                "adr {pc}, . + 4",
                pc = out(reg) pc,
                sp = out(reg) sp,
                fp = out(reg) fp,
                link = out(reg) link,
                options(nomem, preserves_flags),
            );
        }
        Self::linked(pc, sp, fp, link)
    }

    /// The code that a signal interrupted.
    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        let Registers {
            pc, sp, fp, link, ..
        } = *os::registers(context);
        Self::linked(pc.wrapping_add(1), sp, fp, link)
    }
}

/// The body of a naked export, which goes on to `$function` with its first three arguments and then
/// those of [`Entry::new`].
#[cfg(feature = "shared")]
macro_rules! entry_stub {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov x3, sp",
            "mov x4, x29",
            "adr x5, .",
            "mov x6, x30",
            "b {function}",
            ".cfi_endproc",
            function = sym $function,
        )
    };
}
#[cfg(feature = "shared")]
pub(crate) use entry_stub;

/// The value of `x30`.
pub type Link = usize;

/// The registers with which an export was entered.
#[derive(Clone, Copy)]
pub struct Entry {
    pub sp: usize,
    pub fp: usize,
    /// An address in the export.
    pub pc: usize,
    link: usize,
}

impl Entry {
    /// # Safety
    /// The values are from `entry_stub!`, whose call has not returned while this is in use.
    #[inline(always)]
    pub unsafe fn new(sp: usize, fp: usize, pc: usize, link: Link) -> Self {
        Self { sp, fp, pc, link }
    }

    #[inline(always)]
    pub fn frame(self) -> Caller {
        Caller::linked(self.pc, self.sp, self.fp, self.link)
    }

    #[inline(always)]
    pub fn return_address(self) -> usize {
        self.link
    }

    #[inline(always)]
    pub fn caller_sp(self) -> usize {
        self.sp
    }

    /// Where a return address that was saved on the stack leads.
    #[inline(always)]
    pub fn code_address(saved: usize) -> usize {
        unsigned(saved)
    }
}

/// Where a frame ends, and where its *record* is: the return address, or else the frame pointer.
/// Clang puts that near the frame's end and GCC near its start, so it counts from either.
///
/// From the low bits up, in words: the CFA's offset (23), the record's distance (11), whether that
/// is from the start (1), whether the return address is saved (1), and the frame pointer's signed
/// distance from the record (4). Higher bits are ignored.
#[derive(Clone, Copy)]
pub struct Places(pub u64);

impl Places {
    const DISTANCE_SHIFT: u32 = 23;
    const FROM_START: u64 = 1 << 34;
    const SAVES_RETURN: u64 = 1 << 35;
    const FP_SHIFT: u32 = 36;
    const FP_UNCHANGED: i64 = -8;

    /// `None` if they do not fit.
    pub fn new(offset: i64, saved: Saved) -> Option<Self> {
        let words = |bytes: i64, limit: i64| {
            (bytes % 8 == 0 && (0..limit).contains(&(bytes / 8))).then_some(bytes as u64 / 8)
        };
        let distance = |bytes| Some(words(bytes, 1 << 11)? << Self::DISTANCE_SHIFT);
        let record = saved.return_address.or(saved.fp).unwrap_or(0);
        let fp = match saved.fp {
            Some(fp) => words(fp - record + 7 * 8, 15)? as i64 - 7,
            None => Self::FP_UNCHANGED,
        };
        Some(Self(
            words(offset, 1 << Self::DISTANCE_SHIFT)?
                | distance(-record)
                    .or_else(|| Some(distance(offset + record)? | Self::FROM_START))?
                | saved.return_address.map_or(0, |_| Self::SAVES_RETURN)
                | (fp as u64 & 0xF) << Self::FP_SHIFT,
        ))
    }

    #[inline(always)]
    pub fn offset(self) -> isize {
        (self.0 % (1 << Self::DISTANCE_SHIFT)) as isize * WORD as isize
    }

    /// How far the record lies from the CFA.
    #[inline(always)]
    fn record(self) -> isize {
        let distance = (self.0 >> Self::DISTANCE_SHIFT) as isize % (1 << 11) * WORD as isize;
        match self.0 & Self::FROM_START {
            0 => -distance,
            _ => distance - self.offset(),
        }
    }

    /// How far the return address lies from the register that leads to the CFA, if it is saved.
    pub fn return_distance(self) -> Option<isize> {
        (self.0 & Self::SAVES_RETURN != 0).then(|| self.offset() + self.record())
    }

    #[inline(always)]
    pub fn restore(
        self,
        frame: Caller,
        cfa: usize,
        mut read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Caller> {
        let record = cfa.wrapping_add_signed(self.record());
        let fp = match (self.0 << (60 - Self::FP_SHIFT)) as i64 >> 60 {
            Self::FP_UNCHANGED => frame.fp,
            words => read(record.wrapping_add_signed(words as isize * WORD as isize))?,
        };
        Some(match self.0 & Self::SAVES_RETURN {
            0 => Caller::new(frame.link, cfa, fp),
            _ => Caller {
                pc_at: record,
                ..Caller::new(read(record)?, cfa, fp)
            },
        })
    }
}

/// The code that was interrupted by the signal whose frame is at `sp`.
pub fn before_signal(sp: usize, stack: &mut Stack) -> Option<Caller> {
    let registers = os::signal_registers(sp, |address| stack.read(address))?;
    let first = registers.wrapping_add(offset_of!(Registers, fp));
    let [fp, link, sp, pc] = [0, 1, 2, 3].map(|n| stack.read(first.wrapping_add(n * WORD)));
    Some(Caller::linked(pc?.wrapping_add(1), sp?, fp?, link?))
}
