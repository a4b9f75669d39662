//! Stack traces: unwinding without frame pointers, cheaply enough for every `malloc` and `free`.

mod depot;
mod eh_frame;
mod heat;
mod hot;
#[cfg_attr(target_os = "linux", path = "eh_frame_hdr.rs")]
#[cfg_attr(target_os = "macos", path = "compact.rs")]
mod index;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
mod rule;
mod stack;

use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{options, os, side_stack, thread};
use depot::Depot;
pub use hot::recall;
#[cfg(feature = "shared")]
pub(crate) use machine::entry_stub;
pub use machine::{Caller, Entry, Link};
use rule::Rule;
use stack::Stack;

const MAX_DEPTH: usize = 255;
/// Stands before the frames of a stack that was recorded under `__lsan_disable`.
const EXEMPT: usize = 1;

/// The depth that the user asked for, or 0.
static FIXED_DEPTH: AtomicUsize = AtomicUsize::new(0);
static DEPOT: Depot = Depot::new();

/// Names a recorded stack.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TraceId(pub u32);

impl TraceId {
    pub const NONE: Self = Self(0);
    pub const BITS: u32 = 20;

    /// Its return addresses, innermost first.
    pub fn frames(self) -> Vec<usize> {
        let mut frames = Vec::from_iter(DEPOT.open().into_iter().flat_map(|it| it.frames(self)));
        frames.pop_if(|innermost| *innermost == EXEMPT);
        frames.reverse();
        frames
    }

    /// Whether a block that was allocated here is never a leak.
    pub fn is_exempt(self) -> bool {
        (DEPOT.open()).is_some_and(|it| it.frames(self).last() == Some(EXEMPT))
    }
}

pub fn init() {
    if let Some(depth) = options::get().stack_depth {
        FIXED_DEPTH.store(depth.clamp(1, MAX_DEPTH), Relaxed);
        // Earlier constructors may have made places hot.
        hot::forget_sites();
    }
}

/// Records the runtime's entry point `caller` and the innermost frames that led to it.
pub fn capture(caller: &Caller) -> TraceId {
    unwind_and_store(caller).0
}

/// A call of one of the runtime's exports.
pub trait Origin: Copy {
    /// The export's own frame.
    fn caller(self) -> Caller;

    /// As [`capture`] does.
    fn capture(self) -> TraceId;
}

impl Origin for &Caller {
    #[inline(always)]
    fn caller(self) -> Caller {
        *self
    }

    #[inline(always)]
    fn capture(self) -> TraceId {
        capture(self)
    }
}

impl Origin for Entry {
    #[inline(always)]
    fn caller(self) -> Caller {
        self.frame()
    }

    #[inline(always)]
    fn capture(self) -> TraceId {
        if let Some(id) = recall(self) {
            return id;
        }
        let (id, is_hot) = unwind_and_store(&self.frame());
        if is_hot {
            hot::remember(self, id);
        }
        id
    }
}

/// Also says whether the place is hot, and so will always give this stack.
#[inline(never)]
fn unwind_and_store(caller: &Caller) -> (TraceId, bool) {
    let hash_to = |depth| {
        hash_plain_frames(caller, depth)
            .unwrap_or_else(|| recorded_frames(caller, depth).fold(0, mix))
    };
    let depth = match FIXED_DEPTH.load(Relaxed) {
        0 => {
            let place = hash_to(heat::PLACE_DEPTH);
            match heat::count_use(place) {
                depth @ heat::PLACE_DEPTH => {
                    return (DEPOT.store(place, || recorded_frames(caller, depth)), true);
                }
                depth => depth,
            }
        }
        depth => depth,
    };
    let exempt = (os::local().leak_exemptions.get() != 0).then_some(EXEMPT);
    let frames = || exempt.into_iter().chain(recorded_frames(caller, depth));
    let hash = exempt.into_iter().fold(hash_to(depth), mix);
    (DEPOT.store(hash, frames), false)
}

#[inline(always)]
fn mix(hash: u64, pc: usize) -> u64 {
    (hash.rotate_left(23) ^ pc as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// The hash of [`recorded_frames`], for the usual stack: the thread's own, deep enough, and with
/// ordinary frames. It has no branch that depends on a frame's shape.
#[inline(always)]
fn hash_plain_frames(caller: &Caller, depth: usize) -> Option<u64> {
    let stack = Stack::in_use(caller.sp, thread::stack());
    let mut frame = *caller;
    let mut hash = mix(0, frame.pc);
    for _ in 0..depth {
        frame = DEPOT.cached_rule(frame.pc)?.step_plainly(frame, &stack)?;
        hash = mix(hash, frame.pc);
    }
    Some(hash)
}

fn recorded_frames(caller: &Caller, depth: usize) -> impl Iterator<Item = usize> {
    let mut unwinder = Unwinder::new(caller.sp);
    let outer = move |frame: &Caller| unwinder.outer(*frame).filter(|outer| outer.pc != 0);
    let frames = core::iter::successors(Some(*caller), outer);
    frames.take(1 + depth).map(|frame| frame.pc)
}

/// Steps outwards from a running frame, by cached rules.
pub struct Unwinder(Stack);

impl Unwinder {
    #[inline(always)]
    pub fn new(sp: usize) -> Self {
        Self(Stack::in_use(sp, thread::stack()))
    }

    /// The frame that called `frame`.
    #[inline(always)]
    pub fn outer(&mut self, frame: Caller) -> Option<Caller> {
        DEPOT.rule(frame.pc).step(frame, &mut self.0)
    }
}

/// The frames from `innermost` outwards, for a report. Its registers may hold anything.
pub fn walk(innermost: Caller) -> impl Iterator<Item = Caller> {
    let mut stack = Stack::untrusted();
    let outer = move |frame: &Caller| {
        let outer = rule_for(frame.pc).step(*frame, &mut stack)?;
        (outer.pc != 0).then_some(outer)
    };
    core::iter::successors(Some(innermost), outer).take(MAX_DEPTH + 1)
}

/// To be called when code has been unloaded.
pub fn forget_rules() {
    DEPOT.forget_rules();
    hot::forget_sites();
}

fn rule_for(return_address: usize) -> Rule {
    let mut rule = None;
    // Reading the tables takes more stack than a signal handler that allocates may have.
    side_stack::run(&mut || rule = index::rule_at(return_address.wrapping_sub(1)));
    let without_table = || os::is_signal_return(return_address).then_some(Rule::SIGNAL);
    rule.or_else(without_table).unwrap_or(Rule::END)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[inline(never)]
    fn nested<T>(levels: usize, innermost: &dyn Fn() -> T) -> T {
        black_box(match black_box(levels) {
            0 => innermost(),
            _ => nested(levels - 1, innermost),
        })
    }

    fn return_addresses(caller: Caller) -> Vec<usize> {
        walk(caller).map(|frame| frame.pc).collect()
    }

    #[test]
    fn walking_agrees_with_the_system_unwinder() {
        nested(5, &|| {
            let mut theirs = [core::ptr::null_mut(); 200];
            // SAFETY: the length is the buffer's.
            let count = unsafe { libc::backtrace(theirs.as_mut_ptr(), 200) } as usize;
            let theirs = Vec::from_iter(theirs[1..count].iter().map(|pc| *pc as usize));
            assert!(theirs.len() > 6);
            assert_eq!(return_addresses(Caller::here())[1..], theirs);
        });
    }

    #[test]
    fn capturing_records_fewer_frames_as_a_place_gets_hot() {
        nested(20, &|| {
            let here = Caller::here();
            let first = capture(&here);
            forget_rules();
            let mut ids = Vec::from_iter((0..20_000).map(|_| capture(&here)));
            ids.dedup();
            assert_eq!(ids[0], first);
            let expected = [16, 4, 2].map(|depth| return_addresses(here)[..=depth].to_vec());
            assert_eq!(
                Vec::from_iter(ids.into_iter().map(TraceId::frames)),
                expected
            );
        });
    }

    #[test]
    fn wild_registers_end_the_stack() {
        crate::signals::init();
        let pc = Caller::here().pc;
        for wild in [0, 0x1000, 0xF5F5_F5F5_F5F5_F5F0, usize::MAX - 7] {
            let (sp, fp) = (wild, wild);
            assert_eq!(return_addresses(Caller::new(pc, sp, fp)), [pc]);
        }
    }
}
