//! Writes the output: the input, unmoved, followed by three new segments.

use std::ops::Range;

use object::elf::{self, DynamicTag, ProgramFlags, ProgramType};
use object::pod::{bytes_of, bytes_of_slice};
use object::read::elf::{FileHeader, ProgramHeader as _, SectionHeader as _};
use object::{U32, U64};
use weavec_arch::Address;
use weavec_loader::descriptor::DYNAMIC_TAG;

use super::dynamic::Dynamic;
use super::file::memory_range;
use super::{File, LE, LinkChanges, ProgramHeader, data, headers, sections};
use crate::emit::{Additions, Slot};
use crate::error::{Error, Result};
use crate::program::{Program, size};

/// The output file. Past the input's end, offsets and addresses advance together.
pub struct Output {
    pub bytes: Vec<u8>,
    first_address: Address,
    first_offset: u64,
}

/// A table that now lies elsewhere, and may have grown.
pub struct Move {
    pub from: Option<Address>,
    pub to: Range<Address>,
    pub tag: Option<DynamicTag>,
}

impl Move {
    /// The new place of what started at `address`, inside something that moved whole.
    pub fn carry(&self, address: Address) -> Option<Address> {
        let distance = address - self.from.filter(|_| self.tag.is_none())?;
        (0..size(&self.to) as i64)
            .contains(&distance)
            .then(|| self.to.start.offset(distance))
    }
}

impl Output {
    pub fn offset_of(&self, address: Address) -> u64 {
        self.first_offset + (address - self.first_address) as u64
    }

    fn end(&self) -> Address {
        self.first_address + (self.bytes.len() as u64 - self.first_offset)
    }

    fn put(&mut self, address: Address, bytes: &[u8]) {
        let offset = self.offset_of(address) as usize;
        if offset >= self.bytes.len() {
            self.bytes.resize(offset, 0);
            self.bytes.extend_from_slice(bytes);
        } else {
            self.overwrite(offset, bytes);
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Range<Address> {
        let start = self.end().align_up(8);
        self.put(start, bytes);
        start..self.end()
    }

    fn overwrite(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn place(&self, segment: &mut ProgramHeader, range: Range<Address>) {
        segment.p_offset.set(LE, self.offset_of(range.start));
        segment.p_vaddr.set(LE, range.start.0);
        segment.p_paddr.set(LE, range.start.0);
        segment.p_filesz.set(LE, size(&range));
        segment.p_memsz.set(LE, size(&range));
    }

    fn segment(
        &self,
        kind: ProgramType,
        flags: ProgramFlags,
        range: Range<Address>,
        align: u64,
    ) -> ProgramHeader {
        let zero = U64::new(LE, 0);
        let mut segment = ProgramHeader {
            p_type: U32::new(LE, kind),
            p_flags: U32::new(LE, flags),
            p_offset: zero,
            p_vaddr: zero,
            p_paddr: zero,
            p_filesz: zero,
            p_memsz: zero,
            p_align: U64::new(LE, align),
        };
        self.place(&mut segment, range);
        segment
    }
}

pub fn relink(
    file: &File,
    program: &Program,
    additions: &Additions,
    links: &LinkChanges,
    described: sections::Described,
) -> Result<Vec<u8>> {
    let followed = data::follow_moves(file, &program.globals);
    let followed = followed.as_deref().map(File::parse).transpose()?;
    let file = followed.as_ref().unwrap_or(file);
    let mut out = copy_with_additions(file, program, additions)?;
    let obstructions = headers::obstructions(file);
    let room =
        vec![0; (file.program_headers.len() + headers::MOST_ADDED) * size_of::<ProgramHeader>()];

    let mut dynamic = Dynamic::new(file, &additions.slots, program.position_independent, links)?;
    for (offset, name) in &dynamic.renamed {
        out.overwrite(*offset, &name.to_le_bytes());
    }
    let mut moves = Vec::new();
    for item in obstructions.iter().flatten() {
        if dynamic.tables.iter().all(|(tag, _)| Some(*tag) != item.tag) {
            let to = out.append(file.table(item.range.start, size(&item.range))?);
            moves.push(Move {
                from: Some(item.range.start),
                to,
                tag: item.tag,
            });
        }
    }
    for (tag, table) in &dynamic.tables {
        moves.push(Move {
            from: file.address(*tag),
            to: out.append(table),
            tag: Some(*tag),
        });
    }
    let moved_headers = obstructions.is_none().then(|| out.append(&room).start);

    let tagged = moves.iter().map(|moved| (moved.tag, Some(moved.to.start)));
    let hooks = [
        (elf::DT_INIT, additions.hooks.initialiser),
        (elf::DT_FINI, additions.hooks.finaliser),
    ];
    for (tag, address) in tagged.chain(hooks.map(|(tag, address)| (Some(tag), address))) {
        tag.zip(address)
            .inspect(|&(tag, address)| dynamic.set(tag, address.0));
    }
    dynamic.set(
        DynamicTag(DYNAMIC_TAG.into()),
        additions.constants.address.0,
    );
    let entries = dynamic.to_bytes();
    let old_dynamic = file
        .segment(elf::PT_DYNAMIC)
        .map(|segment| memory_range(segment).start);
    match old_dynamic.and_then(|address| file.offset_of(address)) {
        Some(offset) if dynamic.fits_in_place(file) => out.overwrite(offset, &entries),
        _ => {
            out.put(program.free_space, &entries);
            let to = program.free_space..program.free_space + entries.len() as u64;
            moves.push(Move {
                from: old_dynamic,
                to,
                tag: None,
            });
        }
    }

    let segments = program_headers(file, program, additions, &out, &moves, moved_headers);
    let mut header = *file.header;
    let count = u16::try_from(segments.len())
        .ok()
        .filter(|&count| count < u16::MAX);
    header.e_phnum.set(
        LE,
        count.ok_or(Error::Limit("it has too many segments".into()))?,
    );
    moved_headers.inspect(|&address| header.e_phoff.set(LE, out.offset_of(address)));
    out.overwrite(header.e_phoff(LE) as usize, bytes_of_slice(&segments));
    sections::write(
        file,
        program,
        additions,
        &moves,
        described,
        &mut out,
        &mut header,
    )?;
    out.overwrite(0, bytes_of(&header));
    out.bytes.extend_from_slice(payload(file));
    Ok(out.bytes)
}

fn copy_with_additions(file: &File, program: &Program, additions: &Additions) -> Result<Output> {
    let first_offset = match headers::must_follow_offsets(file) {
        Some(base) => (program.first_addition() - base) as u64,
        None => (file.data.len() as u64).next_multiple_of(program.page_size),
    };
    if !first_offset.is_multiple_of(program.page_size)
        || first_offset > file.data.len() as u64 + size(&program.extent) + (1 << 21)
    {
        return Err(Error::Damaged(
            "its first segment's address and offset disagree",
        ));
    }
    let mut out = Output {
        bytes: Vec::new(),
        first_address: program.first_addition(),
        first_offset,
    };
    let tables = size_of_val(file.symbols) + size_of_val(file.relocations) + file.strings.len();
    out.bytes.reserve(
        out.offset_of(additions.frame_search_table.end()) as usize + 2 * tables + (1 << 20),
    );
    out.bytes.extend_from_slice(file.data);
    for patch in program.globals.patches.iter().chain(&additions.patches) {
        let offset = file
            .offset_of(patch.address)
            .filter(|offset| offset + patch.bytes.len() <= file.data.len());
        out.overwrite(
            offset.ok_or(Error::Damaged("its code lies outside the file"))?,
            &patch.bytes,
        );
    }
    if let Some(area) = &program.globals.area {
        out.put(area.address, &area.bytes);
    }
    for section in [
        &additions.code,
        &additions.constants,
        &additions.frames,
        &additions.frame_search_table,
    ] {
        out.put(section.address, &section.bytes);
    }
    for (at, slot) in &additions.slots {
        if let Slot::Address(target) = slot {
            out.put(*at, &target.0.to_le_bytes());
        }
    }
    Ok(out)
}

fn program_headers(
    file: &File,
    program: &Program,
    additions: &Additions,
    out: &Output,
    moves: &[Move],
    moved_headers: Option<Address>,
) -> Vec<ProgramHeader> {
    let mut segments = file.program_headers.to_vec();
    segments.retain(|segment| segment.p_type(LE) != elf::PT_GNU_EH_FRAME);
    for segment in segments
        .iter_mut()
        .filter(|segment| segment.p_type(LE) != elf::PT_LOAD)
    {
        let range = memory_range(segment);
        let is_dynamic = segment.p_type(LE) == elf::PT_DYNAMIC;
        let follows = is_dynamic || headers::MOVABLE.contains(&segment.p_type(LE));
        if let Some((moved, start)) = moves
            .iter()
            .find_map(|moved| Some((moved, moved.carry(range.start)?)))
            .filter(|_| follows)
        {
            out.place(
                segment,
                start..if is_dynamic {
                    moved.to.end
                } else {
                    start + size(&range)
                },
            );
        }
    }

    let load = |flags, range| out.segment(elf::PT_LOAD, flags, range, program.page_size);
    let loads = [
        load(
            ProgramFlags(elf::PF_R.0 | elf::PF_W.0),
            program.first_addition()..additions.pointers.end,
        ),
        load(
            ProgramFlags(elf::PF_R.0 | elf::PF_X.0),
            additions.code.address..additions.code.end(),
        ),
        load(elf::PF_R, additions.constants.address..out.end()),
    ];
    let after_loads = segments
        .iter()
        .rposition(|segment| segment.p_type(LE) == elf::PT_LOAD)
        .map_or(0, |last| last + 1);
    segments.splice(after_loads..after_loads, loads);
    let search_table = &additions.frame_search_table;
    segments.push(out.segment(
        elf::PT_GNU_EH_FRAME,
        elf::PF_R,
        search_table.address..search_table.end(),
        4,
    ));

    let table_size = size_of_val(&segments[..]) as u64;
    for segment in segments
        .iter_mut()
        .filter(|segment| segment.p_type(LE) == elf::PT_PHDR)
    {
        moved_headers.inspect(|&start| out.place(segment, start..start));
        segment.p_filesz.set(LE, table_size);
        segment.p_memsz.set(LE, table_size);
    }
    segments
}

/// What follows everything that the headers describe. A program may look for it at its old
/// offset or at the end of its file, so it goes in both places.
fn payload<'a>(file: &File<'a>) -> &'a [u8] {
    let segments = file
        .program_headers
        .iter()
        .map(|segment| segment.file_range(LE));
    let sections = file
        .sections
        .iter()
        .filter_map(|section| section.file_range(LE));
    let table = (
        file.header.e_shoff(LE),
        (file.sections.len() * size_of::<super::SectionHeader>()) as u64,
    );
    let end = segments
        .chain(sections)
        .chain([table])
        .map(|(offset, size)| offset.saturating_add(size))
        .max();
    end.and_then(|end| file.data.get(end as usize..))
        .unwrap_or_default()
}
