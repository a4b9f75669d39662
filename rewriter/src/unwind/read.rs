//! Finds the input's frame descriptions.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, FrameDescriptionEntry, Pointer,
    UnwindSection,
};
use weavec_arch::Address;

use super::{Bytes, Trace, bytes};
use crate::error::{Error, Result};
use crate::program::Segments;

const DAMAGED: Error = Error::Damaged("its unwind tables cannot be read");

fn unreadable(error: gimli::Error) -> Error {
    match error {
        gimli::Error::UnknownAugmentation => Error::unsupported(
            "its unwind tables have an unknown extension, as for arm64's B key or tagged stacks",
        ),
        _ => DAMAGED,
    }
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub range: Range<Address>,
    pub rules: Rules,
    pub personality: Option<Pointer>,
    pub exception_table: Option<Address>,
    pub is_signal_frame: bool,
    /// It holds absolute addresses, which the loader would have to relocate in a copy.
    pub needs_relocation: bool,
}

#[derive(Clone, Debug)]
pub enum Rules {
    /// By the description at this address.
    Described(Address),
    Traced(Box<Trace>),
}

impl Frame {
    pub fn description(&self) -> Option<Address> {
        match self.rules {
            Rules::Described(address) => Some(address),
            Rules::Traced(_) => None,
        }
    }
}

pub struct Frames<'a> {
    pub(super) section: EhFrame<Bytes<'a>>,
    pub(super) bases: BaseAddresses,
    address: Address,
    /// Sorted by start.
    pub all: Vec<Frame>,
}

impl<'a> Frames<'a> {
    /// Reads by the search table, as unwinders do, or else from the section itself.
    pub fn read(
        segments: &Segments<'a>,
        header: Option<Address>,
        section: Option<Range<Address>>,
    ) -> Result<Self> {
        let mut frames = Self::at(Address(0), &[]);
        if let Some(header) = header {
            let bases = BaseAddresses::default().set_eh_frame_hdr(header.0);
            let parsed = EhFrameHdr::from(bytes(segments.from(header))).parse(&bases, 8);
            let parsed = parsed.map_err(unreadable)?;
            if let Some(table) = parsed.table() {
                let start = Address(parsed.eh_frame_ptr().pointer());
                frames = Self::at(start, segments.from(start));
                let mut entries = table.iter(&bases);
                while let Some((_, entry)) = entries.next().map_err(unreadable)? {
                    frames.add(&frames.parse(Address(entry.pointer())).map_err(unreadable)?);
                }
            }
        }
        if let Some(section) = section.filter(|_| frames.all.is_empty()) {
            let data = segments
                .from(section.start)
                .get(..(section.end - section.start) as usize);
            frames = Self::of_section(section.start, data.ok_or(DAMAGED)?).map_err(unreadable)?;
        }
        frames.all.sort_by_key(|frame| frame.range.start);
        Ok(frames)
    }

    pub fn of_section(address: Address, data: &'a [u8]) -> gimli::Result<Self> {
        let mut frames = Self::at(address, data);
        let (section, bases) = (frames.section, frames.bases.clone());
        let mut entries = section.entries(&bases);
        while let Some(entry) = entries.next()? {
            if let CieOrFde::Fde(partial) = entry {
                frames.add(&partial.parse(EhFrame::cie_from_offset)?);
            }
        }
        Ok(frames)
    }

    fn at(address: Address, data: &'a [u8]) -> Self {
        let mut section = EhFrame::from(bytes(data));
        section.set_address_size(8);
        // It adds one instruction, which no other architecture that we read has a use for.
        section.set_vendor(gimli::Vendor::AArch64);
        let bases = BaseAddresses::default().set_eh_frame(address.0);
        Self {
            section,
            bases,
            address,
            all: Vec::new(),
        }
    }

    pub(super) fn parse(&self, at: Address) -> gimli::Result<FrameDescriptionEntry<Bytes<'a>>> {
        let offset = EhFrameOffset((at - self.address) as usize);
        self.section
            .fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset)
    }

    fn add(&mut self, entry: &FrameDescriptionEntry<Bytes<'a>>) {
        let start = Address(entry.initial_address());
        let personality = entry.cie().personality_with_encoding();
        let encodings = [
            personality.map(|(encoding, _)| encoding),
            entry.cie().lsda_encoding(),
        ];
        // A null pointer to the exception table reads, if it is relative, as its own place.
        let description = self.address + entry.offset() as u64;
        let own_bytes = description..description + entry.entry_len() as u64 + 4;
        let exception_table = entry.lsda().map(|pointer| Address(pointer.pointer()));
        self.all.push(Frame {
            range: start..start + entry.len(),
            rules: Rules::Described(description),
            personality: entry.personality(),
            exception_table: exception_table.filter(|at| at.0 != 0 && !own_bytes.contains(at)),
            is_signal_frame: entry.is_signal_trampoline(),
            needs_relocation: encodings
                .into_iter()
                .flatten()
                .any(|encoding| encoding.application() != gimli::DW_EH_PE_pcrel),
        });
    }
}
