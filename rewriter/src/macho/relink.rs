//! Writes the output: a prefix to `__TEXT`, the input's segments, three new ones, and `__LINKEDIT`.
//!
//! A linker leaves no room for more load commands, and the unwinder reads only sections of
//! `__TEXT`, which data follows. So `__TEXT` grows at its front, and all that was there moves up as
//! one piece. Code cannot tell, since it names everything by its distance, and the tables that hold
//! addresses or count from the header are all known.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use object::read::macho::{MachHeader, Section, Segment};
use weavec_arch::Address;

use super::commands::{ADDED_SEGMENTS, FRONT_SECTIONS, Output};
use super::linkedit::{Fixups, Linkedit};
use super::links::LIBRARIES;
use super::signature::Signer;
use super::unwinding::Unwinding;
use super::{File, LE, chains, fixups, read};
use crate::Setting;
use crate::emit::{Additions, Slot};
use crate::error::{Error, Result};
use crate::libraries::LinkChanges;
use crate::program::Program;

/// For the added segments' commands, with plenty left for `install_name_tool` and `codesign`.
const HEADER_ROOM: usize = 2048;
/// What a command takes besides its path.
const PATH_COMMAND: usize = 32;

/// Where things go. Its addresses are the input's.
pub struct Placement {
    /// How much comes before the input's first byte.
    pub prefix: u64,
    /// What is added to every address. At a fixed address that is zero, and the header moves down.
    shift: u64,
    /// It may lie below zero.
    pub header: Address,
    /// The added segments.
    pub added: Range<Address>,
    added_at: u64,
    pub pointers_segment: usize,
    pub segment_count: usize,
    pub runtime_ordinal: u16,
}

impl Placement {
    /// In the output's tables.
    pub fn address(&self, address: Address) -> Address {
        address + self.shift
    }

    /// In the output, for an offset in the input or from its header.
    pub fn offset(&self, offset: u32) -> u32 {
        offset.wrapping_add(self.prefix as u32)
    }

    pub fn added_offset(&self, address: Address) -> u64 {
        self.added_at + (address - self.added.start) as u64
    }

    fn new(
        file: &File,
        added: Range<Address>,
        front_size: usize,
        links: &LinkChanges,
    ) -> Result<Self> {
        let alignment = file
            .sections()
            .map(|it| 1 << it.align(LE).min(15))
            .fold(file.page_size(), u64::max);
        let prefix = (front_size as u64).next_multiple_of(alignment);
        let libraries = file
            .commands
            .iter()
            .filter(|it| LIBRARIES.contains(&it.cmd()))
            .count();
        let sections = file.sections().count() + FRONT_SECTIONS + ADDED_SEGMENTS;
        let limit = if file.is_fixed() && file.base.0 < prefix + file.page_size() {
            "it has a fixed address, with no room below"
        } else if sections > u8::MAX.into() {
            "it has too many sections"
        } else if let Ok(runtime_ordinal) = (libraries + links.first_needed.len()).try_into() {
            return Ok(Self {
                prefix,
                shift: if file.is_fixed() { 0 } else { prefix },
                header: file.base.offset(-(prefix as i64)),
                added_at: prefix + (mapped(file).len() as u64).next_multiple_of(file.page_size()),
                added,
                pointers_segment: file.loads.len() - 1,
                segment_count: file.loads.len() + ADDED_SEGMENTS,
                runtime_ordinal,
            });
        } else {
            "it has too many libraries"
        };
        Err(Error::Limit(limit.into()))
    }
}

/// The output file, up to `__LINKEDIT`.
struct Image<'a> {
    bytes: Vec<u8>,
    file: &'a File<'a>,
    place: &'a Placement,
}

impl Image<'_> {
    fn put(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        let offset = if self.place.added.contains(&address) {
            self.place.added_offset(address) as usize
        } else {
            let inside = self.file.offsets_of(address, bytes.len());
            let inside = inside.filter(|it| it.end <= mapped(self.file).len());
            self.place.prefix as usize
                + inside
                    .ok_or(Error::Damaged("its code or data lies outside its segments"))?
                    .start
        };
        self.overwrite(offset, bytes);
        Ok(())
    }

    fn overwrite(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn fix_up(&mut self, added: &Additions) -> Result<Fixups> {
        let (file, place, mut slots) = (self.file, self.place, added.slots.clone());
        slots.sort_unstable();
        for (slot, offset) in read::initialiser_offsets(file) {
            self.put(slot, &place.offset(offset).to_le_bytes())?;
        }
        let mut put = |slot, word: u64| self.put(slot, &word.to_le_bytes());
        if file.dyld_info()?.is_none() {
            return chains::rebuild(file, &slots, place, put).map(Fixups::Chained);
        }
        for rebase in fixups::Fixups::read(file)?.rebases {
            put(rebase.slot, place.address(rebase.target).0)?;
        }
        for &(at, slot) in &slots {
            if let Slot::Address(target) = slot {
                put(at, place.address(target).0)?;
            }
        }
        fixups::opcodes(&slots, place).map(Fixups::Classic)
    }
}

pub fn relink(
    file: &File,
    program: &Program,
    added: &Additions,
    setting: &Setting,
) -> Result<Vec<u8>> {
    let links = &setting.links;
    let unwinding = Unwinding::new(file, &added.frames)?;
    let table_at = header_room(file, links);
    let descriptions_at = (table_at + unwinding.table.write(file.base).len()).next_multiple_of(8);
    let place = &Placement::new(
        file,
        program.first_addition()..added.constants.end().align_up(program.page_size),
        descriptions_at + unwinding.descriptions_size(),
        links,
    )?;

    let mut image = Image {
        bytes: vec![0; place.added_offset(place.added.end) as usize],
        file,
        place,
    };
    image.overwrite(place.prefix as usize, mapped(file));
    let globals = &program.globals;
    let sections = globals.area.iter().chain([&added.code, &added.constants]);
    for section in (globals.patches.iter().chain(&added.patches)).chain(sections) {
        image.put(section.address, &section.bytes)?;
    }
    let front = [
        (table_at, unwinding.table.write(place.header)),
        (
            descriptions_at,
            unwinding.descriptions_at(place.header + descriptions_at as u64)?,
        ),
    ];
    let front = front.map(|(offset, bytes)| {
        image.overwrite(offset, &bytes);
        let start = place.header + offset as u64;
        start..start + bytes.len() as u64
    });

    let mut linkedit = Linkedit::write(file, image.fix_up(added)?, globals, place)?;
    let signer = Signer::new(
        file,
        setting.source.file_name().unwrap_or_default().as_bytes(),
    );
    let linkedit_size = linkedit.reserve_signature(signer.size(linkedit.end() as usize))?;
    let output = Output {
        file,
        place,
        added,
        links,
        linkedit: &linkedit,
        linkedit_size,
        front,
    };
    let header = output.header()?;
    if header.len() > table_at {
        return Err(Error::Damaged("it names one library many times"));
    }
    image.overwrite(0, &header);
    image.overwrite(place.prefix as usize, &output.inner_header()?);

    let mut bytes = image.bytes;
    bytes.extend(linkedit.bytes);
    let text = file.loads.iter().find(|it| it.is("__TEXT"));
    signer.sign(
        &mut bytes,
        place.prefix + text.map_or(0, |it| it.bytes.len() as u64),
    );
    bytes.extend(payload(file));
    Ok(bytes)
}

fn header_room(file: &File, links: &LinkChanges) -> usize {
    let paths = (links
        .first_needed
        .iter()
        .chain(links.former_rpaths.values()))
    .chain(links.renamed.values());
    let paths: usize = paths.map(|it| PATH_COMMAND + it.len()).sum();
    (file.header.sizeofcmds(LE) as usize + paths + HEADER_ROOM).next_multiple_of(8)
}

/// The input up to `__LINKEDIT`, and what follows that.
fn split<'a>(file: &File<'a>) -> (&'a [u8], &'a [u8]) {
    let (start, size) = file.loads[file.loads.len() - 1].header.file_range(LE);
    let (mapped, rest) = file.data.split_at((start as usize).min(file.data.len()));
    (mapped, &rest[size as usize..])
}

fn mapped<'a>(file: &File<'a>) -> &'a [u8] {
    split(file).0
}

/// A program may look for it at the end of its file.
fn payload<'a>(file: &File<'a>) -> &'a [u8] {
    split(file).1
}
