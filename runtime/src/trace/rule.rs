//! One step of unwinding, small enough to cache in part of a word.

use core::hint::select_unpredictable;

use super::Caller;
use super::machine::{self, Places};
use super::stack::Stack;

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
    /// A signal returns through this frame, which holds a `ucontext_t`.
    Signal = 4,
    /// The outermost frame, or one that cannot be unwound.
    Unknown = 8,
}

/// Where a frame keeps its caller's registers, from the CFA. `None` for one that it left alone.
#[derive(Clone, Copy)]
pub struct Saved {
    pub return_address: Option<i64>,
    pub fp: Option<i64>,
}

/// From the low bits up: the [`Places`] (40) and the [`Base`] (4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(u64);

impl Rule {
    const BITS: u32 = 44;
    const BASE_SHIFT: u32 = 40;
    pub const END: Self = Self((Base::Unknown as u64) << Self::BASE_SHIFT);
    pub const SIGNAL: Self = Self((Base::Signal as u64) << Self::BASE_SHIFT);

    /// `None` if it does not fit.
    pub fn new(base: Base, offset: i64, saved: Saved) -> Option<Self> {
        let places = Places::new(offset, saved)?;
        Some(Self(places.0 | (base as u64) << Self::BASE_SHIFT))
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

    /// [`Self::step`] for a frame that is found from its stack or frame pointer, in memory that
    /// is known to be readable. `None` for any other.
    #[inline(always)]
    pub fn step_plainly(self, frame: Caller, stack: &Stack) -> Option<Caller> {
        if self.0 >> Self::BASE_SHIFT > Base::FramePointer as u64 {
            return None;
        }
        let places = Places(self.0);
        let base = select_unpredictable(self.has(Base::FramePointer), frame.fp, frame.sp);
        let cfa = base.wrapping_add_signed(places.offset());
        places.restore(frame, cfa, |address| stack.read_known(address))
    }

    /// Whether the return address is found from the frame pointer rather than the stack pointer,
    /// and how far above it.
    pub fn return_slot(self) -> Option<(bool, isize)> {
        let is_from_fp = self.has(Base::FramePointer);
        let distance = Places(self.0).return_distance()?;
        (is_from_fp || self.has(Base::StackPointer)).then_some((is_from_fp, distance))
    }

    /// The frame that called `frame`. Rules and registers may be wrong, so `stack` may refuse.
    #[inline(always)]
    pub fn step(self, mut frame: Caller, stack: &mut Stack) -> Option<Caller> {
        let places = Places(self.0);
        let cfa = if self.has(Base::StackPointer) {
            frame.sp.wrapping_add_signed(places.offset())
        } else if self.has(Base::FramePointer) {
            frame.fp.wrapping_add_signed(places.offset())
        } else if self.has(Base::Realigned) {
            let cfa_at = frame.fp.wrapping_add_signed(places.offset());
            frame.fp = stack.read(frame.fp)?;
            stack.read(cfa_at)?
        } else if self.has(Base::Signal) {
            return machine::before_signal(frame.sp, stack);
        } else {
            return None;
        };
        places.restore(frame, cfa, |address| stack.read(address))
    }
}
