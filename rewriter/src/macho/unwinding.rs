//! The output's two unwind sections, which cover both the originals and the copies.

use weavec_arch::Address;
use weavec_arch::buffer::FUNCTION_ALIGNMENT;

use super::File;
use super::compact::{Encoding, LOW_BITS, Table};
use super::file::section_range;
use crate::emit::Section;
use crate::error::{Error, Result};
use crate::unwind::{Frames, relocate};

const DAMAGED: Error = Error::Damaged("its unwind tables cannot be moved");

pub fn compact_table(file: &File) -> Result<Table> {
    let section = file
        .section("__TEXT", "__unwind_info")
        .map(|it| file.contents(it));
    (section.filter(|it| !it.is_empty()))
        .map_or(Ok(Table::default()), |it| Table::read(it, file.base))
}

pub struct Unwinding<'a> {
    pub table: Table,
    /// The input's descriptions and then the copies', each with the address that it was made for.
    descriptions: [(Address, &'a [u8]); 2],
}

impl<'a> Unwinding<'a> {
    pub fn new(file: &File<'a>, added: &'a Section) -> Result<Self> {
        let own = file.section("__TEXT", "__eh_frame");
        let own = own.map_or((file.base, &[][..]), |it| {
            (section_range(it).start, file.contents(it))
        });
        let mut unwinding = Self {
            table: compact_table(file)?,
            descriptions: [own, (added.address, &added.bytes)],
        };
        let all = unwinding.descriptions_at(file.base)?;
        let mut frames = Frames::of_section(file.base, &all).or(Err(DAMAGED))?.all;
        frames.sort_by_key(|it| it.range.start);

        // Past the table's end an unwinder searches all descriptions. Now the table goes on.
        let encodings = &mut unwinding.table.encodings;
        let end = encodings.keys().next_back().copied().unwrap_or_default();
        let (mut nearest, mut last_end) = (0, None);
        for frame in frames
            .iter()
            .filter(|it| it.range.start >= end && !it.range.is_empty())
        {
            let offset = frame.description().map_or(0, |it| it - file.base);
            // The search goes forwards, so the last description within reach serves for the rest.
            if offset <= LOW_BITS.into() {
                nearest = offset as u32;
            }
            let is_apart =
                |end: &Address| end.align_up(FUNCTION_ALIGNMENT.into()) < frame.range.start;
            encodings.extend(
                last_end
                    .filter(is_apart)
                    .map(|end| (end, Encoding::default())),
            );
            let encoding = Encoding::described_from(nearest, file.instruction_set);
            encodings.insert(frame.range.start, encoding);
            last_end = Some(frame.range.end);
        }
        encodings.extend(last_end.map(|end| (end, Encoding::default())));
        Ok(unwinding)
    }

    /// The contents of `__eh_frame`. The input's descriptions keep their offsets in it.
    pub fn descriptions_at(&self, address: Address) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        for (from, bytes) in self.descriptions {
            all.extend(relocate(bytes, address + all.len() as u64 - from).ok_or(DAMAGED)?);
        }
        all.extend([0; 4]);
        Ok(all)
    }

    /// No less than `__eh_frame` takes.
    pub fn descriptions_size(&self) -> usize {
        self.descriptions.iter().map(|it| it.1.len()).sum::<usize>() + 4
    }
}
