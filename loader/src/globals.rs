//! Where an image's globals lie.
//!
//! The descriptor names a table of [`Global`]s, which bound library calls and are named in reports,
//! and one of redzones. A redzone in memory that is read-only once the image is loaded holds poison
//! in the file. The runtime fills the others, and marks them all.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::descriptor::Span;

/// The table of them is sorted, and none overlaps another.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct Global {
    /// Where it lies in the guarded image.
    pub extent: Span,
    /// Offsets of its name in the image's names of globals.
    pub name_start: u32,
    pub name_end: u32,
}

/// An access that is checked `shift` bytes from where it happens, in a stand-in for its global that
/// has redzones. The table of them is sorted.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct MirroredAccess {
    /// In the original code.
    pub instruction: u64,
    /// Its global's extent.
    pub bounds: Span,
    pub shift: i64,
}

/// How wide a redzone is, where there is room.
pub const REDZONE_REACH: u64 = 64;
