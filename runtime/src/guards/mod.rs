//! Call guards: exports that test what a function of libc reads and writes, and then call it.
//!
//! [`table`] says what each function touches, in the words of [`uses`]. Its export enters
//! [`before`] and, if the extent shows only in the result, [`after`]. The hottest functions first
//! try a shortcut from [`fast`]. No guard takes a lock or allocates unless it finds an error.

#[cfg_attr(target_os = "linux", path = "binding/linux.rs")]
#[cfg_attr(target_os = "macos", path = "binding/darwin.rs")]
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
#[cfg(target_os = "linux")]
mod stand_in;
mod table;
mod text;
mod uses;
#[cfg_attr(target_arch = "x86_64", path = "va_list/x86_64.rs")]
#[cfg_attr(
    all(target_arch = "aarch64", target_os = "linux"),
    path = "va_list/aarch64.rs"
)]
#[cfg_attr(
    all(target_arch = "aarch64", target_os = "macos"),
    path = "va_list/apple_aarch64.rs"
)]
mod va_list;

use core::sync::atomic::AtomicUsize;

pub use binding::resolve;

use crate::next::Symbol;
use binding::before;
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
    #[cfg(target_os = "linux")]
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

impl Guard {
    /// Tests what can be before the call, and gives its [`Onward::stack_words`].
    #[inline(always)]
    fn begin(&self, frame: &mut Frame) -> isize {
        let mut call = Call::begin(frame);
        self.uses.iter().for_each(|each| call.before(each));
        call.stack_words().map_or(Onward::JUMP, |words| words as _)
    }
}

extern "C" fn after(frame: &mut Frame) {
    let uses = frame.guard.uses;
    // SAFETY: `before` asks to come here only for a call that it began.
    let mut call = unsafe { Call::resume(frame) };
    uses.iter().for_each(|each| call.after(each));
    call.repair();
}
