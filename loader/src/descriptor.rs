//! The record that marks a file as guarded and says where its additions are.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The ELF dynamic tag whose value is the descriptor's link-time address.
pub const DYNAMIC_TAG: u32 = 0x6057_5643;

/// In a Mach-O image the descriptor starts this segment, and this section of it.
pub const MACHO_SEGMENT: &str = "__WEAVEC_CONST";
pub const MACHO_SECTION: &str = "__descriptor";

pub const MAGIC: [u8; 8] = *b"WeaveC\0\0";

/// The version of everything in this crate.
pub const VERSION: u32 = 1;

/// A range of link-time addresses.
#[repr(C)]
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn contains(self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}

/// Lives in read-only memory, little-endian and 8-byte aligned, and needs no relocation.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Descriptor {
    pub magic: [u8; 8],
    pub version: u32,
    /// A union of the constants in [`flags`].
    pub flags: u32,
    /// Its own link-time address, from which the load bias follows.
    pub address: u64,
    /// The guarded copies of the image's functions.
    pub code: Span,
    /// The stubs that probes jump to.
    pub stubs: Span,
    /// The [`crate::address_map`] of `code`.
    pub address_map: Span,
    /// Whole pages of pointers that the rewriter added. The runtime makes them read-only once
    /// the image is relocated.
    pub sealed: Span,
    /// An array of [`crate::frames::FrameLayout`].
    pub frame_layouts: Span,
    /// An array of [`crate::frames::Region`].
    pub frame_regions: Span,
    /// The text that the regions name.
    pub frame_names: Span,
    /// Sorted [`Span`]s of original code that the user excluded from checking.
    pub excluded: Span,
    /// An array of [`crate::globals::Global`].
    pub globals: Span,
    /// The [`Span`]s beside them that hold poison.
    pub global_redzones: Span,
    /// An array of [`crate::globals::MirroredAccess`].
    pub mirrored_accesses: Span,
    /// The text that the globals name.
    pub global_names: Span,
}

pub mod flags {
    /// Every access asks the runtime, with no probe in front.
    pub const SHADOW_CHECKS: u32 = 1;
    /// Some frame's regions include a variable.
    pub const FRAME_VARIABLES: u32 = 2;
    /// Its code may read whole data segments, redzones and all.
    pub const SCANS_DATA: u32 = 1 << 8;
    /// Its excluded code cannot write to the heap, nor call anything that would.
    pub const EXCLUDED_CODE_ONLY_READS: u32 = 1 << 9;
}
