//! What the entry code keeps of a call, on any architecture.

use core::mem::MaybeUninit;

use super::Guard;
use super::call::Notes;
use super::machine::INTEGERS;
use super::va_list::VaList;

pub const WORD: usize = size_of::<usize>();

/// A call's registers. It starts with the areas that a `va_list` points to.
#[repr(C, align(16))]
pub struct Frame {
    pub integers: [usize; INTEGERS],
    pub vectors: [u128; 8],
    /// On x86-64 it says, before the call, how many vector registers hold arguments.
    pub result: usize,
    pub guard: &'static Guard,
    /// An address in the export, which has no frame of its own.
    pub export: usize,
    /// Leads to the program's frame pointer, the return address, and the arguments on the stack.
    pub base: *const usize,
    pub notes: MaybeUninit<Notes>,
}

impl Frame {
    #[cfg(any(target_os = "linux", target_arch = "aarch64"))]
    pub fn return_address(&self) -> usize {
        // SAFETY: the call or the entry code stored it.
        unsafe { *self.base.add(1) }
    }

    pub fn stack_arguments(&self) -> usize {
        self.base as usize + 2 * WORD
    }
}

impl VaList {
    /// How many words of the stack it has passed since `start`.
    pub fn stack_words_since(&self, start: &Self) -> usize {
        (self.stack - start.stack) / WORD
    }
}
