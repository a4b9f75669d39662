//! Variable arguments on arm64, as its standard has them.

use super::format::Class;
use super::frame::{Frame, WORD};
use super::uses::Arg;

impl Frame {
    /// What `va_start` gives after this argument, when all before it are integers.
    pub fn values_after(&self, last: Arg) -> VaList {
        VaList {
            stack: self.stack_arguments(),
            integers_end: self.integers.as_ptr_range().end as usize,
            vectors_end: self.vectors.as_ptr_range().end as usize,
            integer_offset: (i32::from(last) - 7) * WORD as i32,
            vector_offset: -(size_of_val(&self.vectors) as i32),
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    pub stack: usize,
    integers_end: usize,
    vectors_end: usize,
    integer_offset: i32,
    vector_offset: i32,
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
            Class::Integer => (&mut self.integer_offset, self.integers_end, 8),
            _ => (&mut self.vector_offset, self.vectors_end, 16),
        };
        if *offset < 0 {
            *offset += size;
            return end.wrapping_add_signed((*offset - size) as isize);
        }
        let size = if class == Class::LongDouble { 16 } else { WORD };
        self.stack = self.stack.next_multiple_of(size) + size;
        self.stack - size
    }
}
