//! The pages after the image, which hold slots between redzones.

use std::ops::Range;

use weavec_arch::Address;
use weavec_loader::abi::POISON;
use weavec_loader::globals::REDZONE_REACH;

use crate::emit::Section;

/// Slots are stored in the file, zeroes included.
const LARGEST_SLOT: u64 = 1 << 20;
const LARGEST_AREA: usize = 16 << 20;

pub struct Area {
    section: Section,
    redzones: Vec<Range<Address>>,
}

impl Area {
    pub fn at(address: Address) -> Self {
        let (bytes, redzones) = (Vec::new(), Vec::new());
        let section = Section { address, bytes };
        Self { section, redzones }
    }

    /// A slot that starts `phase` bytes after a multiple of `alignment`. Zeroes follow `contents`.
    pub fn add(
        &mut self,
        size: u64,
        alignment: u64,
        phase: u64,
        contents: &[u8],
    ) -> Option<Address> {
        (size <= LARGEST_SLOT && self.section.bytes.len() < LARGEST_AREA).then_some(())?;
        let start = (self.section.end() + REDZONE_REACH).align_up(alignment) + phase;
        self.poison_to(start);
        let contents = contents.iter().copied().chain(std::iter::repeat(0));
        self.section.bytes.extend(contents.take(size as usize));
        Some(start)
    }

    /// `None` if it has no slot. Otherwise its contents, and its redzones.
    pub fn finish(mut self) -> Option<(Section, Vec<Range<Address>>)> {
        self.redzones.first()?;
        self.poison_to(self.section.end() + REDZONE_REACH);
        Some((self.section, self.redzones))
    }

    fn poison_to(&mut self, end: Address) {
        self.redzones.push(self.section.end()..end);
        (self.section.bytes).resize((end - self.section.address) as usize, POISON);
    }
}
