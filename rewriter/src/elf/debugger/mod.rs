//! What a debugger needs to name the guarded copies, and to find their source lines.

mod lines;
mod rows;
mod symbols;

use std::borrow::Cow;

use gimli::{EndianSlice, LittleEndian};
use object::elf;
use object::read::elf::SectionHeader as _;
use object::{Object, ObjectSection};
use weavec_arch::Address;
use weavec_loader::address_map::{self, Run};
use weavec_loader::descriptor::Descriptor;
use zerocopy::FromBytes;

pub use symbols::Symbols;

use super::debug::{DebugFiles, Elf, sections};
use super::{File, LE, SectionHeader};
use crate::emit::Additions;
use crate::program::Program;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// A section that is not loaded. It replaces any of the same name.
pub struct Unloaded<'a> {
    pub name: &'a [u8],
    pub header: SectionHeader,
    pub bytes: Cow<'a, [u8]>,
}

/// These list the input's units, and would hide the added ones.
pub const INDEXES: [&[u8]; 2] = [b".gdb_index", b".debug_names"];

/// The guarded code, as runs that each stand for original code.
#[derive(Clone, Copy)]
struct Copies<'a> {
    start: Address,
    map: &'a [u8],
}

impl<'a> Copies<'a> {
    fn of(added: &'a Additions) -> Self {
        let (descriptor, _) = Descriptor::read_from_prefix(&added.constants.bytes)
            .expect("the constants start with the descriptor");
        let [start, end] = [descriptor.address_map.start, descriptor.address_map.end]
            .map(|address| (Address(address) - added.constants.address) as usize);
        Self {
            start: Address(descriptor.code.start),
            map: &added.constants.bytes[start..end],
        }
    }

    /// Each with its address.
    fn runs(self) -> impl Iterator<Item = (Address, Run)> {
        address_map::runs(self.map).map(move |run| (self.start + run.offset.into(), run))
    }
}

pub fn symbols(file: &File, debug: &DebugFiles, program: &Program, added: &Additions) -> Symbols {
    Symbols::of_copies(file, debug.separate(), program, Copies::of(added))
}

/// The input's DWARF, with a unit added for the copies from each of its units.
///
/// gdb reads no separate file for an image with DWARF of its own, so that file's is taken in.
pub fn dwarf<'a>(file: &File<'a>, debug: &'a DebugFiles, added: &Additions) -> Vec<Unloaded<'a>> {
    let source = debug.separate().unwrap_or(file.data);
    let extended = || {
        let (own, shared) = (sections(source)?, debug.shared().and_then(sections));
        let dwarf = own.borrow_with_sup(shared.as_ref(), |it| EndianSlice::new(it, LittleEndian));
        lines::extend(dwarf, Copies::of(added))
    };
    let Some(extended) = extended() else {
        return Vec::new();
    };
    let mut all = Vec::from_iter(extended.into_iter().map(|(id, bytes)| Unloaded {
        name: id.name().as_bytes(),
        header: plain_header(elf::SHT_PROGBITS, 1),
        bytes: bytes.into(),
    }));
    let separate = debug.separate().and_then(|bytes| Elf::parse(bytes).ok());
    for section in separate.iter().flat_map(|it| it.sections()) {
        let (name, header) = (section.name_bytes(), section.elf_section_header());
        if let (Ok(name), Ok(bytes)) = (name, header.data(LE, source))
            && (name.starts_with(b".debug_") || name == b".gnu_debugaltlink")
            && !INDEXES.contains(&name)
            && all.iter().all(|it| it.name != name)
        {
            let (header, bytes) = (*header, bytes.into());
            all.push(Unloaded {
                name,
                header,
                bytes,
            });
        }
    }
    all
}

pub fn plain_header(kind: elf::SectionType, align: u64) -> SectionHeader {
    let zeroes = [0; size_of::<SectionHeader>()];
    let mut header: SectionHeader = *object::pod::from_bytes(&zeroes).expect("it fits").0;
    header.sh_type.set(LE, kind);
    header.sh_addralign.set(LE, align);
    header
}
