//! Tells code that means to cross frames from code that overflows.
//!
//! Conservative collectors read whole stacks, and some coroutines save and restore them. Both may
//! start at a local's address, just as an overflow does. What gives them away is that they know
//! where to stop: they hold a *bound*, an address in a frame further out. An overflow has only its
//! own object's address and a wrong count.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::frame::{Frame, Frames};
use super::{Check, WORD, machine};
use crate::check::Access;
use crate::heap::HEAP;
use crate::module::Module;
use crate::os::{self, PAGE, signal::Quiet};
use crate::trace::Caller;
use crate::{images, thread};

/// How far a copy may end from its bound, for rounding and the marker's own size.
const SLACK: usize = 16;
/// How much of a record that the program points to is searched.
const RECORD_BYTES: usize = 512;
/// How much of a frame, and of an image's end, is searched.
const FRAME_BYTES: usize = 1024;
const IMAGE_BYTES: usize = 64 << 20;
/// How far from an access its loop may go on.
const LOOP_BYTES: usize = 128;

static SCANNERS: Sites = Sites::new();
/// A search takes long, and an error that does not stop the program may come again.
static OTHERS: Sites = Sites::new();

/// The latest addresses of code that were added.
struct Sites {
    added: AtomicUsize,
    sites: [AtomicUsize; 64],
}

impl Sites {
    const fn new() -> Self {
        Self {
            added: AtomicUsize::new(0),
            sites: [const { AtomicUsize::new(0) }; _],
        }
    }

    fn add(&self, site: usize) {
        self.sites[self.added.fetch_add(1, Relaxed) % self.sites.len()].store(site, Relaxed);
    }

    fn has_near(&self, site: usize, reach: usize) -> bool {
        let mut sites = self.sites.iter().take(self.added.load(Relaxed));
        sites.any(|known| known.load(Relaxed).abs_diff(site) <= reach)
    }
}

pub fn forget() {
    OTHERS.added.store(0, Relaxed);
    SCANNERS.added.store(0, Relaxed);
}

/// Whether the code within `reach` of `site` is a scanner. It searches only the first time.
fn judge(site: usize, reach: usize, search: impl FnOnce() -> bool) -> bool {
    if SCANNERS.has_near(site, reach) {
        return true;
    }
    !OTHERS.has_near(site, 0) && {
        let is_scanner = search();
        (if is_scanner { &SCANNERS } else { &OTHERS }).add(site);
        is_scanner
    }
}

/// Whether a range that overruns something in `frame` is a copy of part of the stack.
#[cold]
pub fn copies(range: &Range<usize>, frame: &Frame, innermost: Caller) -> bool {
    let starts_outside = range.start <= frame.floor() && frame.variable_at(range.start).is_none();
    let ends_outside = range.end >= frame.cfa;
    let program = Program::new(innermost, frame, &[]);
    if range.end > program.stack_end.saturating_add(PAGE) {
        return false;
    }
    if starts_outside && ends_outside {
        return true;
    }
    let site = program.innermost.0.pc;
    // Pointers in frames do not count: an overflow may well have computed its own end.
    (range.start < frame.at.sp || ends_outside)
        && judge(site, 0, || {
            program.stores(&|bound| bound.abs_diff(range.end) <= SLACK)
        })
}

/// Whether an access to one of `frame`'s redzones is a step of a loop over part of the stack.
#[cold]
pub fn walks(check: &Check, frame: &Frame) -> bool {
    let Access {
        address,
        size,
        store,
    } = check.access;
    let site = check.caller.pc;
    // Nothing restores a stack that was never saved.
    if store && SCANNERS.added.load(Relaxed) == 0 {
        return false;
    }
    // An unrolled loop has several accesses.
    judge(site, LOOP_BYTES, || {
        let program = Program::new(check.caller, frame, check.registers);
        let enters = frame.redzones().all(|redzone| address <= redzone.start);
        match size >= WORD && !store {
            true => program.scans_words(address, enters),
            false => program.copies_by_loop(address, enters),
        }
    })
}

/// What the program has at hand, as it touches the frame `owner`.
struct Program<'a> {
    innermost: (Caller, usize),
    owner: &'a Frame,
    registers: &'a [usize],
    /// Above this lie the arguments and the environment, to which any program points.
    stack_end: usize,
}

type Test<'a> = &'a dyn Fn(usize) -> bool;

impl<'a> Program<'a> {
    fn new(from: Caller, owner: &'a Frame, registers: &'a [usize]) -> Self {
        let runtime = os::own_image();
        let mut frames = Frames::towards(from.sp, from, usize::MAX);
        let innermost = frames.find(|(at, _)| !runtime.contains(&at.pc));
        let stack = thread::stack();
        let stack_end = match stack.contains(&from.sp) {
            true if stack.contains(&os::first_frame()) => os::first_frame(),
            true => stack.end,
            false => frames.last().map_or(owner.cfa, |(_, cfa)| cfa) + PAGE,
        };
        let innermost = innermost.unwrap_or((owner.at, owner.cfa));
        Self {
            innermost,
            owner,
            registers,
            stack_end,
        }
    }

    fn is_bound(&self, value: usize, above: usize) -> bool {
        (above..=self.stack_end).contains(&value) || value == thread::stack().end
    }

    /// Reading words is what collectors do, so any bound will serve.
    fn scans_words(&self, address: usize, enters: bool) -> bool {
        // A callee that comes in from below may be bound for a marker in this very frame.
        let is_callee = self.innermost.1 != self.owner.cfa;
        let above = if enters && is_callee {
            address + WORD
        } else {
            self.owner.cfa
        };
        self.holds(&|value| self.is_bound(value, above) && !self.is_link(value))
            || self.stores(&|value| self.is_bound(value, address + WORD))
    }

    /// Other accesses need a stored bound that the loop can be seen to use.
    fn copies_by_loop(&self, address: usize, enters: bool) -> bool {
        let above = if enters { address } else { self.owner.cfa };
        let is_bound = |value| self.is_bound(value, above);
        let behind = self.innermost.0.sp - PAGE..=address;
        let is_used = |bound: usize| {
            self.holds(&|held| held == bound && !self.is_link(held))
                || self.holds(&|start| {
                    behind.contains(&start) && self.holds(&|count| count == bound - start)
                })
        };
        let pc = self.innermost.0.pc;
        let image = Module::extent_at(pc).unwrap_or_default();
        let code = images::at(pc).map_or(0..0, |it| it.locate(it.descriptor().code));
        let code = code.start.max(pc - LOOP_BYTES)..code.end.min(pc + LOOP_BYTES);
        // SAFETY: guarded code is readable.
        let mut statics = unsafe { machine::statics_named_in(code) };
        statics.any(|it| image.contains(&it) && any_word(it..it + WORD, &is_bound))
            || self.stores(&|value| is_bound(value) && is_used(value))
    }

    /// Frame pointers lead outwards in any program.
    fn is_link(&self, value: usize) -> bool {
        let from = self.innermost.0;
        let frames = Frames::towards(from.sp, from, usize::MAX);
        let mut inside = frames.take_while(|(at, _)| at.sp <= value);
        inside.any(|(at, cfa)| at.fp == value && machine::is_frame_record(value, cfa))
    }

    /// Whether a register or a slot of the running function passes the test.
    fn holds(&self, test: Test) -> bool {
        let (at, cfa) = self.innermost;
        // Unoptimised leaves keep their variables below the stack pointer.
        let start = if at.sp == at.fp {
            at.sp - os::RED_ZONE / 2
        } else {
            at.sp
        };
        // An array that is yet to be filled holds what earlier frames left.
        let is_own = cfa == self.owner.cfa;
        let in_array = |slot| {
            is_own
                && self
                    .owner
                    .variable_at(slot)
                    .is_some_and(|it| it.len() > WORD)
        };
        let slots = (start.max(cfa.saturating_sub(FRAME_BYTES))..cfa).step_by(WORD);
        self.registers.iter().copied().any(test)
            || (slots.filter(|slot| !in_array(*slot)))
                // SAFETY: the slot is in the running frame.
                .any(|slot| test(unsafe { (slot as *const usize).read_unaligned() }))
    }

    /// Whether a word off the stack passes the test: a global, a thread-local variable, or a field
    /// of a record that the frames up to the owner's point to.
    fn stores(&self, test: Test) -> bool {
        let test = &|value| super::is_near(value) && test(value);
        let in_image = |pc| {
            let image = Module::extent_at(pc).unwrap_or_default();
            any_word(
                image.start.max(image.end.saturating_sub(IMAGE_BYTES))..image.end,
                test,
            )
        };
        let in_record = &|pointer| any_word(record_at(pointer), test);
        let (at, cfa) = self.innermost;
        let ours = &raw const *os::local() as usize;
        let all = os::thread_locals();
        let [start, end] =
            [ours, ours + size_of::<os::Local>()].map(|at| at.clamp(all.start, all.end));
        let thread_locals = [all.start..start, end..all.end];
        // A guard has spilled its caller's registers below that frame.
        let spills = machine::pointer().max(at.sp - 2 * FRAME_BYTES);
        let frames = if self.registers.is_empty() {
            spills
        } else {
            at.sp
        };
        in_image(at.pc)
            || (Module::at(at.pc) != Module::at(self.owner.at.pc) && in_image(self.owner.at.pc))
            || thread_locals.into_iter().any(|words| any_word(words, test))
            || self.holds(in_record)
            || any_word(frames..self.owner.cfa.min(cfa + FRAME_BYTES), in_record)
    }
}

/// The bytes that `pointer` may stand for, if it points to the heap or to an anonymous mapping.
fn record_at(pointer: usize) -> Range<usize> {
    let end = pointer.saturating_add(RECORD_BYTES);
    if HEAP.contains(pointer) {
        return pointer..HEAP.live_end(pointer).unwrap_or(pointer).min(end);
    }
    let is_record = (machine::LOWEST_RECORD..thread::stack().end.max(os::first_frame()))
        .contains(&pointer)
        && !thread::stack().contains(&pointer)
        && pointer.abs_diff(machine::pointer()) > super::FOREIGN_REACH
        && pointer.abs_diff(os::thread_locals().end) > 2 * PAGE
        && !os::private_range().contains(&pointer)
        && Module::at(pointer).is_none();
    pointer..if is_record { end } else { pointer }
}

/// Whether an aligned word of `bytes` passes the test. Pages that cannot be read are skipped.
fn any_word(bytes: Range<usize>, test: Test) -> bool {
    if bytes.len() < WORD {
        return false;
    }
    let _quiet = Quiet::new();
    let mut found = false;
    for page in (bytes.start / PAGE * PAGE..bytes.end).step_by(PAGE) {
        let words = page.max(bytes.start.next_multiple_of(WORD))..bytes.end.min(page + PAGE);
        // SAFETY: a fault is caught.
        let passes = |word| test(unsafe { (word as *const usize).read_volatile() });
        os::catch_fault(|| found = found || words.clone().step_by(WORD).any(passes));
    }
    found
}
