//! One step of unwinding, small enough to cache in part of a word.

use core::hint::select_unpredictable;

use super::Caller;
use super::machine::CONTEXT_OFFSETS;
use super::stack::Stack;

const WORD: usize = size_of::<usize>();

/// How to find a frame's canonical frame address (CFA): its caller's stack pointer.
///
/// One bit each, so that a step is a few tests and no indirect jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// It is `sp + offset`.
    StackPointer = 0,
    /// It is `fp + offset`.
    FramePointer = 1,
    /// GCC realigned the stack. The CFA is stored at `fp + offset`, and the caller's `fp` at `fp`.
    Realigned = 2,
    /// A signal returns through this frame, whose `sp` points at a `ucontext_t`.
    Signal = 4,
    /// The outermost frame, or one that cannot be unwound.
    Unknown = 8,
}

/// From the low bits up: a signed offset (32), how many words below the CFA the frame pointer is
/// saved, or 0 if it is unchanged (8), and the [`Base`] (4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(u64);

impl Rule {
    const BITS: u32 = 44;
    pub const END: Self = Self((Base::Unknown as u64) << Self::BASE_SHIFT);

    const SLOT_SHIFT: u32 = 32;
    const BASE_SHIFT: u32 = 40;
    const SLOT_MASK: u64 = 0xFF;

    /// `None` if it does not fit. `saved_fp` is relative to the CFA.
    pub fn new(base: Base, offset: i64, saved_fp: i64) -> Option<Self> {
        let offset = i32::try_from(offset).ok()? as u32;
        let slot = u64::try_from(saved_fp / -(WORD as i64)).ok()?;
        let bits = u64::from(offset) | slot << Self::SLOT_SHIFT | (base as u64) << Self::BASE_SHIFT;
        (slot <= Self::SLOT_MASK).then_some(Self(bits))
    }

    /// This rule, with `tag` in the bits that it leaves free.
    pub fn pack(self, tag: u32) -> u64 {
        self.0 | u64::from(tag) << Self::BITS
    }

    #[inline(always)]
    pub fn unpack(word: u64) -> (Self, u32) {
        let rule = Self(word & ((1 << Self::BITS) - 1));
        (rule, (word >> Self::BITS) as u32)
    }

    #[inline(always)]
    fn has(self, base: Base) -> bool {
        match base {
            Base::StackPointer => self.0 >> Self::BASE_SHIFT == 0,
            _ => self.0 >> Self::BASE_SHIFT & base as u64 != 0,
        }
    }

    #[inline(always)]
    fn offset_from(self, base: usize) -> usize {
        base.wrapping_add_signed(self.0 as i32 as isize)
    }

    /// [`Self::step`] for a frame that is found from its stack or frame pointer, in memory that
    /// is known to be readable. `None` for any other.
    #[inline(always)]
    pub fn step_plainly(self, frame: Caller, stack: &Stack) -> Option<Caller> {
        if self.0 >> Self::BASE_SHIFT > Base::FramePointer as u64 {
            return None;
        }
        let slot = (self.0 >> Self::SLOT_SHIFT & Self::SLOT_MASK) as usize;
        let sp = self.offset_from(select_unpredictable(
            self.has(Base::FramePointer),
            frame.fp,
            frame.sp,
        ));
        let pc = stack.read_known(sp.wrapping_sub(WORD))?;
        let saved = stack.read_known(sp.wrapping_sub(slot * WORD))?;
        let fp = select_unpredictable(slot == 0, frame.fp, saved);
        Some(Caller { pc, sp, fp })
    }

    /// The frame that called `frame`. Rules and registers may be wrong, so `stack` may refuse.
    #[inline(always)]
    pub fn step(self, frame: Caller, stack: &mut Stack) -> Option<Caller> {
        let slot = (self.0 >> Self::SLOT_SHIFT & Self::SLOT_MASK) as usize;
        let mut fp = frame.fp;
        let sp = if self.has(Base::StackPointer) {
            self.offset_from(frame.sp)
        } else if self.has(Base::FramePointer) {
            self.offset_from(frame.fp)
        } else if self.has(Base::Realigned) {
            fp = stack.read(frame.fp)?;
            stack.read(self.offset_from(frame.fp))?
        } else if self.has(Base::Signal) {
            let [pc, sp, fp] = CONTEXT_OFFSETS;
            return Some(Caller {
                pc: stack.read(frame.sp.wrapping_add(pc))?.wrapping_add(1),
                sp: stack.read(frame.sp.wrapping_add(sp))?,
                fp: stack.read(frame.sp.wrapping_add(fp))?,
            });
        } else {
            return None;
        };
        if slot != 0 {
            fp = stack.read(sp.wrapping_sub(slot * WORD))?;
        }
        let pc = stack.read(sp.wrapping_sub(WORD))?;
        Some(Caller { pc, sp, fp })
    }
}
