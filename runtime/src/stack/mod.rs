//! Which bytes of a stack are redzones.
//!
//! Stacks have no shadow. Poison there proves nothing, as it may be data or left by a frame that
//! never returned. So a byte is bad only if it holds poison, unwinding finds a live frame with a
//! redzone there, and the code that touches it is no [`scanner`]. Whatever is in doubt passes.

mod clearance;
mod frame;
mod layouts;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
pub mod machine;
mod scanner;
pub mod signal_stack;

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use weavec_loader::abi::POISON;
use weavec_loader::descriptor::flags;
use weavec_loader::image::Image;

use crate::check::Access;
use crate::os::{self, PAGE};
use crate::thread;
use crate::trace::Caller;
pub use clearance::Clearance;
pub use frame::Object;
use frame::{Frame, Frames, Witness};

const WORD: usize = size_of::<usize>();
/// No stack is taken to reach further above the stack pointer than this power of two.
const REACH_BITS: u32 = 32;
/// The same for a stack of unknown extent: a coroutine's or a signal handler's.
const FOREIGN_REACH: usize = 256 << 10;
/// How many frames are unwound to bound a pointer, when nothing suggests an error.
const ROUTINE_DEPTH: usize = 32;
/// A range longer than this costs more to search for poison than to bound by unwinding.
const LONGEST_SEARCH: usize = 512;

static ANY_FRAMES: AtomicBool = AtomicBool::new(false);
static ANY_VARIABLES: AtomicBool = AtomicBool::new(false);
static ANY_UNPROBED: AtomicBool = AtomicBool::new(false);

pub fn adopt(image: Image) {
    let descriptor = image.descriptor();
    ANY_FRAMES.fetch_or(!image.locate(descriptor.frame_layouts).is_empty(), Relaxed);
    ANY_VARIABLES.fetch_or(descriptor.flags & flags::FRAME_VARIABLES != 0, Relaxed);
    ANY_UNPROBED.fetch_or(descriptor.flags & flags::SHADOW_CHECKS != 0, Relaxed);
}

/// To be called when code is unloaded.
pub fn forget_code() {
    layouts::forget();
    scanner::forget();
}

/// Whether some frames have variables, which bound a call with no poison to show it.
#[inline(always)]
pub fn has_variables() -> bool {
    ANY_VARIABLES.load(Relaxed)
}

/// Whether `address` may be on the stack in use, counting the page below the stack pointer.
#[inline(always)]
pub fn is_near(address: usize) -> bool {
    address.wrapping_add(PAGE).wrapping_sub(machine::pointer()) >> REACH_BITS == 0
}

/// The first byte of a range that a library call may not touch.
#[inline(always)]
pub fn first_bad(address: usize, len: usize) -> Option<usize> {
    if !is_near(address) || !ANY_FRAMES.load(Relaxed) {
        return None;
    }
    let clean = unpoisoned(address, len);
    (clean < len).then(|| first_bad_in_call(address, len, clean))?
}

/// How many bytes from `address` on hold no poison, looking only a short way and no further than
/// `wanted`. Without variables to bound a call, that proves them addressable with no unwinding.
#[inline(always)]
fn unpoisoned(address: usize, wanted: usize) -> usize {
    const FURTHEST: usize = 128;
    const ONES: u64 = u64::from_ne_bytes([1; WORD]);
    let (here, stack) = (machine::pointer(), thread::stack());
    let is_readable =
        stack.start <= here && here <= address && address.saturating_add(FURTHEST) <= stack.end;
    if !is_readable || ANY_VARIABLES.load(Relaxed) {
        return 0;
    }
    let mut offset = 0;
    while offset < wanted.min(FURTHEST) {
        // SAFETY: it lies in the part of the thread's own stack that is in use.
        let word = unsafe { ((address + offset) as *const u64).read_unaligned() };
        let difference = word ^ (ONES * u64::from(POISON));
        let matches = difference.wrapping_sub(ONES) & !difference & (ONES << 7);
        if matches != 0 {
            return offset + matches.trailing_zeros() as usize / 8;
        }
        offset += WORD;
    }
    offset
}

/// Where a library call that starts at `address` has to stop, if that is quick to find.
#[inline(always)]
pub fn limit(address: usize) -> Option<usize> {
    (is_near(address) && ANY_FRAMES.load(Relaxed)).then(|| limit_in_call(address))?
}

#[inline(never)]
fn limit_in_call(address: usize) -> Option<usize> {
    let mut frames = Frames::towards(address, Caller::here(), ROUTINE_DEPTH);
    frames.holder_of(address)?.limit(address)
}

/// The first `clean` bytes, which are not all, are known to hold no poison.
#[inline(never)]
fn first_bad_in_call(address: usize, len: usize, clean: usize) -> Option<usize> {
    let (here, stack) = (Caller::here(), thread::stack());
    let range = address..address.saturating_add(len);
    // Safe to read: the part of the thread's own stack that is in use.
    let is_clear = || {
        let is_readable =
            stack.contains(&here.sp) && here.sp < address && range.end < stack.end - WORD;
        // SAFETY: the margins are in this frame and on the stack.
        is_readable && unsafe { !machine::has_poison_run(address + clean, len - clean) }
    };
    if len <= LONGEST_SEARCH && !ANY_VARIABLES.load(Relaxed) && is_clear() {
        return None;
    }
    let mut frames = Frames::towards(address, here, ROUTINE_DEPTH);
    let bad = |frame: &Frame| match frame.variable_at(address) {
        Some(variable) => (variable.end < range.end).then_some(variable.end),
        None => poisoned_byte(frame, &range),
    };
    let mut found = frames.find_in(&range, bad);
    if found.is_none() && frames.gave_up() && !is_clear() {
        found = Frames::towards(address, here, usize::MAX).find_in(&range, bad);
    }
    let (frame, bad) = found?;
    (!scanner::copies(&range, &frame, here)).then_some(bad)
}

/// The first byte of `range` that is in one of the frame's redzones and holds poison.
fn poisoned_byte(frame: &Frame, range: &Range<usize>) -> Option<usize> {
    let parts = frame
        .redzones()
        .map(|it| it.start.max(range.start)..it.end.min(range.end));
    // SAFETY: the bytes are in a live frame.
    let is_poison = |byte: &usize| unsafe { (*byte as *const u8).read_volatile() } == POISON;
    parts.filter_map(|mut part| part.find(is_poison)).min()
}

/// A check in guarded code that the filter in [`machine`] could not pass.
pub struct Check<'a> {
    pub access: Access,
    pub may_over_read: bool,
    /// It stands for a whole copy or fill.
    pub is_range: bool,
    pub caller: Caller,
    /// The entry point's return address or another name for the check, in its place on the stack.
    pub return_address: &'a usize,
    pub registers: &'a [usize],
}

impl Check<'_> {
    /// The first byte that makes this an error.
    #[inline(never)]
    pub fn first_bad(&self) -> Option<usize> {
        let Access { address, size, .. } = self.access;
        if !is_near(address) {
            return None;
        }
        let range = address..address.saturating_add(size);
        let mut frames = Frames::towards(address, self.caller, usize::MAX);
        let Some((frame, bad)) = frames.find_in(&range, |frame| poisoned_byte(frame, &range))
        else {
            self.clear_surroundings(range);
            return None;
        };
        let is_bad = |byte| poisoned_byte(&frame, &(byte..byte + 1)).is_some();
        if self.may_over_read && self.access.over_reads(is_bad) {
            self.clear(range.clone(), frame.witness_for(&range));
        } else if !self.is_range && scanner::walks(self, &frame) {
            self.clear(0..usize::MAX, None);
        } else if !self.is_range || !scanner::copies(&range, &frame, self.caller) {
            return Some(bad);
        }
        None
    }

    fn clear_surroundings(&self, range: Range<usize>) {
        let mut frames = Frames::towards(range.start, self.caller, usize::MAX);
        match frames.holder_of(range.start) {
            Some(frame) => self.clear(frame.gap_at(range.start), frame.witness_for(&range)),
            None => self.clear(frames.reached()..usize::MAX, None),
        }
    }

    fn clear(&self, range: Range<usize>, witness: Option<Witness>) {
        // A witness that lies below the stack pointer would not last.
        let witness = witness.filter(|it| it.0 >= self.caller.sp);
        Clearance::grant(self.return_address, range, witness);
    }
}

/// Whether a fault at `address` means that the stack at `sp` has no more room.
pub fn is_exhausted(address: usize, sp: usize) -> bool {
    let is_push = (sp.saturating_sub(os::LONGEST_PUSH)..sp).contains(&address);
    let is_in_frame = address.wrapping_sub(sp) >> REACH_BITS == 0;
    is_push || (is_in_frame && !os::read(sp, &mut [0]))
}

/// What a report says of a bad byte.
pub struct Position {
    /// A return address in the frame's function.
    pub pc: usize,
    pub object: Option<Object>,
}

/// Where `bad` lies, for a touch that starts at `start`, if it is in a guarded frame.
pub fn describe(start: usize, bad: usize, caller: Caller) -> Option<Position> {
    let frame = Frames::towards(bad, caller, usize::MAX).holder_of(bad)?;
    Some(Position {
        pc: frame.at.pc,
        object: frame.object_near(start, bad),
    })
}
