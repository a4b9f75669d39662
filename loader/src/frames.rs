//! Where the redzones and variables of guarded functions' frames lie.
//!
//! Guarded code fills a frame's redzones with poison in its prologue and clears them in its
//! epilogue. `longjmp`, exceptions and switched stacks leave poison behind, so poison on a stack is
//! an error only where unwinding finds a live frame whose layout has a redzone there.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::descriptor::Span;

/// The fewest consecutive poison bytes that any redzone on a stack is part of.
pub const MIN_POISON_RUN: u32 = 8;

/// The frame of one stretch of guarded code. The table of them is sorted.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct FrameLayout {
    /// Offsets in the guarded code.
    pub code_start: u32,
    pub code_end: u32,
    /// Indices in the table of regions.
    pub regions_start: u32,
    pub regions_end: u32,
    /// The frame's [`Allocations`], from its canonical frame address. 0 if it has none.
    pub allocations: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct Region {
    /// From the canonical frame address. Leaf functions have regions below the stack pointer.
    pub offset: i32,
    pub size: u32,
    /// Offsets of NUL-terminated text in the image's names. A redzone has [`NO_NAME`] in both.
    pub name: u32,
    pub function: u32,
    /// The original code during which a variable is here. Other data may have its place elsewhere.
    pub scope: Span,
}

pub const NO_NAME: u32 = u32::MAX;

impl Region {
    pub fn is_redzone(&self) -> bool {
        self.name == NO_NAME
    }
}

/// Lies where the stack pointer is when the frame has no `alloca` or variable-length array.
#[repr(C)]
pub struct Allocations {
    /// The latest [`Allocation`], or this structure's own address.
    pub newest: usize,
    /// The size of the one that is being made. It may exceed the room, and is then cut to fit.
    pub pending_size: usize,
}

/// Lies at the stack pointer that an `alloca` leaves. After it come poison up to
/// [`ALLOCATION_DATA`], `size` bytes of data, and poison up to `older`.
#[repr(C)]
pub struct Allocation {
    /// The allocation before it, or the frame's [`Allocations`].
    pub older: usize,
    pub size: usize,
}

/// How far from an [`Allocation`] its data starts.
pub const ALLOCATION_DATA: u32 = 48;
/// How much more stack an `alloca` takes than the program asked for.
pub const ALLOCATION_OVERHEAD: u32 = ALLOCATION_DATA + 32;
