//! Reads a stack without faulting, whoever made it.

use core::ops::Range;

use crate::os::{self, PAGE};

const WORD: usize = size_of::<usize>();

/// Words that start in `low..=low + span` are known to be readable.
pub struct Stack {
    low: usize,
    span: usize,
}

impl Stack {
    /// `sp` is in use. Off the thread's own stack, as in a coroutine, only its page is trusted.
    #[inline(always)]
    pub fn in_use(sp: usize, thread_stack: Range<usize>) -> Self {
        if !thread_stack.contains(&(sp + WORD)) {
            return Self::page_of(sp);
        }
        let span = thread_stack.end - WORD - sp;
        Self { low: sp, span }
    }

    /// For registers that may hold anything.
    pub fn untrusted() -> Self {
        static NOTHING: usize = 0;
        let low = &raw const NOTHING as usize;
        Self { low, span: 0 }
    }

    #[inline(always)]
    fn page_of(address: usize) -> Self {
        Self {
            low: address & !(PAGE - 1),
            span: PAGE - WORD,
        }
    }

    /// `None` outside what is already known to be readable.
    #[inline(always)]
    pub fn read_known(&self, address: usize) -> Option<usize> {
        let is_known = address.wrapping_sub(self.low) <= self.span;
        // SAFETY: the word is in the readable range.
        is_known.then(|| unsafe { (address as *const usize).read_unaligned() })
    }

    #[inline(always)]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        self.read_known(address).or_else(|| {
            *self = is_readable(address).then(|| Self::page_of(address))?;
            self.read_known(address)
        })
    }
}

#[cold]
fn is_readable(address: usize) -> bool {
    address >= PAGE && address.is_multiple_of(WORD) && os::read(address, &mut [0; WORD])
}
