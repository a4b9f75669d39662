//! Variable arguments on Apple's arm64. All are on the stack, a word each: even `long double`.

use super::format::Class;
use super::frame::{Frame, WORD};
use super::uses::Arg;

impl Frame {
    /// What `va_start` gives, when every named argument is in a register.
    pub fn values_after(&self, _last: Arg) -> VaList {
        let stack = self.stack_arguments();
        VaList { stack }
    }
}

/// A plain pointer, which is passed as one.
#[derive(Clone, Copy)]
pub struct VaList {
    pub stack: usize,
}

impl VaList {
    /// # Safety
    /// `argument` is a `va_list` that a function was given.
    pub unsafe fn from_argument(argument: usize) -> Self {
        Self { stack: argument }
    }

    pub fn as_argument(&mut self) -> usize {
        self.stack
    }

    /// Steps over a value, and gives its address.
    #[inline]
    pub fn step(&mut self, _: Class) -> usize {
        self.stack += WORD;
        self.stack - WORD
    }
}
