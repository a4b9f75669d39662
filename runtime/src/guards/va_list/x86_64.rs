//! Variable arguments on x86-64.

use core::mem::offset_of;

use super::format::Class;
use super::frame::{Frame, WORD};
use super::uses::Arg;

impl Frame {
    /// What `va_start` gives after this argument, when all before it are integers.
    pub fn values_after(&self, last: Arg) -> VaList {
        VaList {
            integer_offset: (u32::from(last) + 1) * WORD as u32,
            vector_offset: offset_of!(Self, vectors) as u32,
            stack: self.stack_arguments(),
            registers: core::ptr::from_ref(self) as usize,
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    vector_offset: u32,
    pub stack: usize,
    registers: usize,
}

impl VaList {
    /// # Safety
    /// `argument` is a `va_list` that a function was given.
    pub unsafe fn from_argument(argument: usize) -> Self {
        // SAFETY: as the caller promises; it is passed by reference.
        unsafe { *(argument as *const Self) }
    }

    pub fn as_argument(&mut self) -> usize {
        core::ptr::from_mut(self).expose_provenance()
    }

    /// Steps over a value, and gives its address.
    #[inline]
    pub fn step(&mut self, class: Class) -> usize {
        let (offset, end, size) = match class {
            Class::Integer => (&mut self.integer_offset, offset_of!(Frame, vectors), 8),
            Class::Double => (&mut self.vector_offset, offset_of!(Frame, result), 16),
            Class::LongDouble => {
                self.stack = self.stack.next_multiple_of(16) + 16;
                return self.stack - 16;
            }
        };
        if (*offset as usize) < end {
            *offset += size;
            self.registers + (*offset - size) as usize
        } else {
            self.stack += WORD;
            self.stack - WORD
        }
    }
}
