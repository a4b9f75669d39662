//! Call guards: exports that test what a function of libc reads and writes, and then call it.
//!
//! [`table`] says what each function touches, in the words of [`uses`]. Its export enters
//! [`before`] and, if the extent shows only in the result, [`after`]. The hottest functions first
//! try a shortcut from [`fast`]. No guard takes a lock or allocates unless it finds an error.

mod binding;
mod bounds;
mod call;
mod fast;
mod fence;
mod format;
mod frame;
mod glance;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
mod rules;
mod stand_in;
mod table;
mod text;
mod uses;

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use binding::resolve;

use crate::linking::early;
use crate::next::Symbol;
use call::Call;
use frame::Frame;
use uses::Use;

/// One interposed function.
#[repr(C)]
struct Guard {
    /// First, so that a guard can stand for its symbol in a parked call.
    next: Symbol,
    /// The next definition, once it is known to be libc's. Another library's function of the same
    /// name may take other arguments, and is not checked, unless the function has a [`stand_in`].
    in_libc: AtomicUsize,
    uses: &'static [Use],
    /// It may block, so a sweep must not signal the thread meanwhile.
    parks: bool,
}

impl Guard {
    /// Calls the next definition, unchecked.
    ///
    /// # Safety
    /// As for the C function, which takes and gives only integers and pointers.
    #[inline(always)]
    unsafe fn call(&self, arguments: [usize; 4]) -> usize {
        // SAFETY: as the caller promises.
        unsafe { invoke(self.next.address(), arguments) }
    }
}

/// # Safety
/// As for [`Guard::call`]. A function ignores the arguments that it does not take.
#[inline(always)]
unsafe fn invoke(function: usize, [a, b, c, d]: [usize; 4]) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> usize;
    // SAFETY: as the caller promises.
    unsafe { core::mem::transmute::<usize, Function>(function)(a, b, c, d) }
}

/// How the entry code goes on.
#[repr(C)]
struct Onward {
    function: usize,
    /// How many words of stack arguments to call it with, or [`Onward::JUMP`].
    stack_words: isize,
}

impl Onward {
    /// The function returns straight to the program.
    const JUMP: isize = -1;
}

extern "C" fn before(frame: &mut Frame) -> Onward {
    let guard = frame.guard;
    let is_bound = guard.in_libc.load(Relaxed) != 0;
    let mut stack_words = Onward::JUMP;
    if !is_bound && !early::is_relocated() {
        let caller = frame.caller();
        // SAFETY: only the first thread exists while the first files are relocated.
        let function = unsafe { early::definition_behind(caller.pc, caller.sp as _) };
        return Onward {
            function: function.unwrap_or(0),
            stack_words,
        };
    }
    if is_bound || binding::bind_late(frame) {
        let mut call = Call::begin(frame);
        guard.uses.iter().for_each(|each| call.before(each));
        stack_words = call.stack_words().map_or(Onward::JUMP, |words| words as _);
    }
    let function = match guard.parks {
        true => machine::parked as *const () as usize,
        false => (guard.next.known().or_else(|| stand_in::of(guard)))
            .unwrap_or_else(|| guard.next.address()),
    };
    Onward {
        function,
        stack_words,
    }
}

extern "C" fn after(frame: &mut Frame) {
    let uses = frame.guard.uses;
    // SAFETY: `before` asks to come here only for a call that it began.
    let mut call = unsafe { Call::resume(frame) };
    uses.iter().for_each(|each| call.after(each));
    call.repair();
}
