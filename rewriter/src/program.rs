//! An input file as the pipeline sees it, in any format.

use std::ops::Range;

use weavec_arch::{Address, Memory};

use crate::debug::DebugInfo;
use crate::error::{Error, Result};
use crate::globals::{Data, Globals};
use crate::unwind::Frames;

/// The most address space that an image may span, so that all additions stay within reach.
const LARGEST_IMAGE: u64 = 1792 << 20;

pub fn ensure_within_reach(extent: &Range<Address>) -> Result<()> {
    if size(extent) > LARGEST_IMAGE {
        let (mebibytes, limit) = (size(extent) >> 20, LARGEST_IMAGE >> 20);
        return Err(Error::Limit(format!(
            "its segments span {mebibytes} MiB, and the limit is {limit} MiB"
        )));
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    X86_64,
    Aarch64,
}

impl InstructionSet {
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::Aarch64 => "arm64",
        }
    }
}

#[derive(Clone)]
pub struct Segment<'a> {
    pub address: Address,
    /// The part that comes from the file.
    pub bytes: &'a [u8],
}

#[derive(Clone)]
pub struct Segments<'a>(pub Vec<Segment<'a>>);

impl<'a> Segments<'a> {
    pub fn from(&self, address: Address) -> &'a [u8] {
        let mut rests = self
            .0
            .iter()
            .filter_map(|segment| segment.bytes.get((address - segment.address) as usize..));
        rests.find(|rest| !rest.is_empty()).unwrap_or_default()
    }

    pub fn read<const N: usize>(&self, address: Address) -> Option<[u8; N]> {
        self.from(address).first_chunk().copied()
    }
}

impl Memory for Segments<'_> {
    fn bytes_from(&self, address: Address) -> &[u8] {
        self.from(address)
    }
}

/// Sorted ranges that do not overlap.
#[derive(Clone, Debug, Default)]
pub struct Ranges(Vec<Range<Address>>);

impl Ranges {
    pub fn new(ranges: impl IntoIterator<Item = Range<Address>>) -> Self {
        let mut ranges: Vec<_> = ranges
            .into_iter()
            .filter(|range| !range.is_empty())
            .collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        Self(ranges)
    }

    pub fn position(&self, address: Address) -> Option<usize> {
        let index = self.0.partition_point(|range| range.end <= address);
        self.0.get(index)?.contains(&address).then_some(index)
    }

    pub fn contains(&self, address: Address) -> bool {
        self.position(address).is_some()
    }

    pub fn without(&self, holes: &Self) -> Self {
        let mut rest = Vec::new();
        for range in &self.0 {
            let mut start = range.start;
            let first = holes.0.partition_point(|hole| hole.end <= range.start);
            for hole in holes.0[first..]
                .iter()
                .take_while(|hole| hole.start < range.end)
            {
                rest.push(start..hole.start);
                start = hole.end;
            }
            rest.push(start..range.end);
        }
        Self::new(rest)
    }

    pub fn total_size(&self) -> u64 {
        self.0.iter().map(size).sum()
    }

    pub fn size_within(&self, bounds: &Range<Address>) -> u64 {
        let rest = &self.0[self.0.partition_point(|range| range.end <= bounds.start)..];
        (rest.iter().take_while(|range| range.start < bounds.end))
            .map(|range| size(&(range.start.max(bounds.start)..range.end.min(bounds.end))))
            .sum()
    }

    /// From the first range's start to the last one's end.
    pub fn span(&self) -> Range<Address> {
        self.0
            .first()
            .zip(self.0.last())
            .map(|(first, last)| first.start..last.end)
            .unwrap_or_default()
    }
}

impl std::ops::Deref for Ranges {
    type Target = [Range<Address>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub fn size(range: &Range<Address>) -> u64 {
    (range.end - range.start) as u64
}

/// A sorted set of addresses.
#[derive(Clone, Debug, Default)]
pub struct Addresses(Vec<Address>);

impl Addresses {
    pub fn contains(&self, address: Address) -> bool {
        self.0.binary_search(&address).is_ok()
    }

    pub fn within(&self, range: Range<Address>) -> &[Address] {
        let rest = &self.0[self.0.partition_point(|&address| address < range.start)..];
        &rest[..rest.partition_point(|&address| address < range.end)]
    }

    pub fn all(&self) -> &[Address] {
        &self.0
    }
}

impl FromIterator<Address> for Addresses {
    fn from_iter<I: IntoIterator<Item = Address>>(addresses: I) -> Self {
        let mut addresses: Vec<_> = addresses.into_iter().collect();
        addresses.sort_unstable();
        addresses.dedup();
        Self(addresses)
    }
}

/// A word of data that holds an address in the image's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodePointer {
    pub slot: Address,
    pub target: Address,
}

/// What a library runs when it is loaded and unloaded.
#[derive(Clone, Copy)]
pub struct LibraryHooks {
    pub initialiser: Option<Address>,
    pub finaliser: Option<Address>,
}

pub struct Program<'a> {
    pub segments: Segments<'a>,
    /// Everything that the image maps.
    pub extent: Range<Address>,
    pub position_independent: bool,
    /// `None` for an executable, and wherever the loader itself tells the runtime of a library.
    pub library: Option<LibraryHooks>,
    /// Where instructions may be, less the linker's stubs for imports.
    pub code: Ranges,
    /// Objects that the symbols place among the code.
    pub data_in_code: Ranges,
    /// Never written once the image is loaded.
    pub constant: Ranges,
    /// Functions that the file names: by symbol, as its entry point, or as an initialiser.
    pub named_functions: Addresses,
    /// Labels in the code that may as well be those of tables.
    pub likely_functions: Addresses,
    /// It has not been stripped, so an address with no symbol is no function.
    pub names_all_functions: bool,
    /// Sorted. Without relocations to go by, these are all the words that look like one.
    pub code_pointers: Vec<CodePointer>,
    /// Places in code that must run at their own address, since the loader or kernel knows them.
    pub pinned_code: Addresses,
    /// The word that points to the stack protector's value, where that is an imported variable.
    pub canary_slot: Option<Address>,
    pub frames: Frames<'a>,
    pub debug: DebugInfo,
    pub data: Data,
    /// Empty until the code has been lifted.
    pub globals: Globals,
    /// Where additions may start, on a page of their own.
    pub free_space: Address,
    pub page_size: u64,
    /// How much of the first added pages the format needs for itself.
    pub reserved_writable: u64,
}

impl Program<'_> {
    /// The slots of moved globals come before the free space.
    pub fn first_addition(&self) -> Address {
        (self.globals.area.as_ref()).map_or(self.free_space, |area| area.address)
    }

    pub fn code_pointer_at(&self, slot: Address) -> Option<Address> {
        let index = self
            .code_pointers
            .binary_search_by_key(&slot, |pointer| pointer.slot);
        index.ok().map(|index| self.code_pointers[index].target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(bounds: &[(u64, u64)]) -> Ranges {
        Ranges::new(
            bounds
                .iter()
                .map(|&(start, end)| Address(start)..Address(end)),
        )
    }

    #[test]
    fn ranges_merge_and_subtract() {
        let whole = ranges(&[(30, 50), (0, 10), (5, 20), (60, 60)]);
        assert_eq!(*whole, *ranges(&[(0, 20), (30, 50)]));
        let rest = whole.without(&ranges(&[(0, 2), (8, 9), (15, 35), (48, 70)]));
        assert_eq!(*rest, *ranges(&[(2, 8), (9, 15), (35, 48)]));
        assert!(rest.contains(Address(14)) && !rest.contains(Address(15)));
    }
}
