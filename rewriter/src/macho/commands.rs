//! Writes the output's header and load commands.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use object::macho::{self, LoadCommandType, SectionFlags, VmProt};
use object::pod::{Pod, bytes_of};
use object::read::macho::Section as _;
use object::write::macho::{DylibCommand, Encoder, SectionHeader, SegmentCommand};
use object::{LittleEndian, U32, U64};
use weavec_arch::Address;
use weavec_loader::descriptor::{MACHO_SECTION, MACHO_SEGMENT};

use super::file::{DAMAGED_COMMANDS, Load};
use super::linkedit::{Linkedit, Table};
use super::links::{self, LIBRARIES};
use super::relink::Placement;
use super::{Command, File, LE};
use crate::emit::Additions;
use crate::error::Result;
use crate::libraries::LinkChanges;
use crate::program::{InstructionSet, size};

/// The two unwind sections go before the input's.
pub const FRONT_SECTIONS: usize = 2;
pub const ADDED_SEGMENTS: usize = 3;

/// Each names one table in `__LINKEDIT`.
const TABLES: [LoadCommandType; 8] = [
    macho::LC_CODE_SIGNATURE,
    macho::LC_DATA_IN_CODE,
    macho::LC_DYLD_CHAINED_FIXUPS,
    macho::LC_DYLD_EXPORTS_TRIE,
    macho::LC_DYLIB_CODE_SIGN_DRS,
    macho::LC_FUNCTION_STARTS,
    macho::LC_LINKER_OPTIMIZATION_HINT,
    macho::LC_SEGMENT_SPLIT_INFO,
];

/// Those whose addresses and offsets are moved here, and those that have none.
const OTHERS: [LoadCommandType; 22] = [
    macho::LC_BUILD_VERSION,
    macho::LC_DYLD_ENVIRONMENT,
    macho::LC_DYLD_INFO,
    macho::LC_DYLD_INFO_ONLY,
    macho::LC_DYSYMTAB,
    macho::LC_ENCRYPTION_INFO_64,
    macho::LC_ID_DYLIB,
    macho::LC_LAZY_LOAD_DYLIB,
    macho::LC_LOAD_DYLINKER,
    macho::LC_MAIN,
    macho::LC_ROUTINES_64,
    macho::LC_RPATH,
    macho::LC_SEGMENT_64,
    macho::LC_SOURCE_VERSION,
    macho::LC_SUB_CLIENT,
    macho::LC_SUB_FRAMEWORK,
    macho::LC_SUB_LIBRARY,
    macho::LC_SYMTAB,
    macho::LC_TARGET_TRIPLE,
    macho::LC_UNIXTHREAD,
    macho::LC_UUID,
    macho::LC_VERSION_MIN_MACOSX,
];

pub fn is_known(kind: LoadCommandType) -> bool {
    TABLES.contains(&kind) || LIBRARIES.contains(&kind) || OTHERS.contains(&kind)
}

/// Where `LC_UNIXTHREAD` holds the first instruction's address.
pub fn thread_counter_at(file: &File) -> usize {
    match file.instruction_set {
        InstructionSet::X86_64 => 16 + 8 * 16,
        InstructionSet::Aarch64 => 16 + 8 * 32,
    }
}

/// What the commands describe.
pub struct Output<'a> {
    pub file: &'a File<'a>,
    pub place: &'a Placement,
    pub added: &'a Additions,
    pub links: &'a LinkChanges,
    pub linkedit: &'a Linkedit,
    pub linkedit_size: u64,
    /// `__unwind_info` and `__eh_frame`.
    pub front: [Range<Address>; FRONT_SECTIONS],
}

type Segment = (SegmentCommand, Vec<SectionHeader>);

impl Output<'_> {
    /// The one that dyld reads.
    pub fn header(&self) -> Result<Vec<u8>> {
        let (mut commands, mut loads) = (Vec::new(), self.file.loads.iter());
        for command in &self.file.commands {
            match command.cmd() {
                macho::LC_SEGMENT_64 => {
                    let load = loads.next().expect("each was read");
                    commands.extend(self.segments_for(load).iter().map(segment_command));
                }
                macho::LC_CODE_SIGNATURE => {}
                macho::LC_RPATH => {
                    commands.push(command.raw_data().into());
                    commands.extend(with_other_path(command, &self.links.former_rpaths)?);
                }
                kind if LIBRARIES.contains(&kind) => {
                    let renamed = with_other_path(command, &self.links.renamed)?;
                    commands.push(renamed.unwrap_or_else(|| command.raw_data().into()));
                }
                _ => commands.push(self.moved(command)?),
            }
        }
        // Last, so that the other libraries keep their ordinals.
        commands.extend(
            self.links
                .first_needed
                .iter()
                .map(|path| library_command(path)),
        );
        let [offset, size] = self.linkedit.place_of(Table::Of(macho::LC_CODE_SIGNATURE));
        let mut signature = Vec::new();
        encoder().linkedit_data_command(&mut signature, macho::LC_CODE_SIGNATURE, offset, size);
        commands.push(signature);
        Ok(self.headed(&commands))
    }

    /// What replaces the input's header. Code still finds that by its distance, as `__dso_handle`
    /// or `_mh_execute_header`, so it describes the image as if that began there.
    pub fn inner_header(&self) -> Result<Vec<u8>> {
        let mut loads = self.file.loads.iter();
        let moved = self
            .file
            .commands
            .iter()
            .map(|command| match command.cmd() {
                macho::LC_SEGMENT_64 => Ok(segment_command(
                    &self.moved_segment(loads.next().expect("each was read")),
                )),
                _ => self.moved(command),
            });
        Ok(self.headed(&moved.collect::<Result<Vec<_>>>()?))
    }

    fn headed(&self, commands: &[Vec<u8>]) -> Vec<u8> {
        let (mut header, bytes) = (*self.file.header, commands.concat());
        header.ncmds.set(LE, commands.len() as u32);
        header.sizeofcmds.set(LE, bytes.len() as u32);
        [bytes_of(&header), &bytes].concat()
    }

    /// What stands for one of the input's segments in the new header.
    fn segments_for(&self, load: &Load) -> Vec<Segment> {
        let (place, (mut segment, mut sections)) = (self.place, self.moved_segment(load));
        if load.is("__LINKEDIT") {
            return self
                .added_segments()
                .into_iter()
                .chain([(segment, sections)])
                .collect();
        }
        if load.is("__TEXT") {
            segment.vmaddr -= place.prefix;
            segment.vmsize += place.prefix;
            segment.filesize += place.prefix;
            let names = [
                ("__unwind_info", "__old_unwind"),
                ("__eh_frame", "__old_eh_frame"),
            ];
            for (index, (name, retired)) in names.into_iter().enumerate() {
                for old in sections.iter_mut().filter(|it| it.sectname == padded(name)) {
                    (old.sectname, old.flags) = (padded(retired), SectionFlags(0));
                }
                let range = &self.front[index];
                let offset = (range.start - place.header) as u64;
                sections.insert(index, self.section("__TEXT", name, range, offset));
            }
        }
        // It would make dyld refuse the runtime's relative path, and any interposing.
        if load.is("__RESTRICT") {
            segment.segname = padded("__UNRESTRICTED");
            sections
                .iter_mut()
                .for_each(|it| it.segname = segment.segname);
        }
        vec![(segment, sections)]
    }

    fn moved_segment(&self, load: &Load) -> Segment {
        let (place, mut segment) = (self.place, SegmentCommand::from_raw(LE, load.header));
        if load.is("__LINKEDIT") {
            segment.vmaddr = place.address(place.added.end).0;
            segment.vmsize = self.linkedit_size.next_multiple_of(self.file.page_size());
            segment.fileoff = place.added_offset(place.added.end);
            segment.filesize = self.linkedit_size;
        } else if load.range().start < self.file.base {
            segment.vmsize = segment
                .vmsize
                .min(place.address(place.header).0.saturating_sub(segment.vmaddr));
        } else {
            segment.vmaddr = place.address(load.range().start).0;
            segment.fileoff += if segment.fileoff == 0 {
                0
            } else {
                place.prefix
            };
        }
        let sections = load.sections.iter().map(|old| SectionHeader {
            addr: place.address(Address(old.addr(LE))).0,
            offset: Some(old.offset(LE))
                .filter(|&it| it != 0)
                .map_or(0, |it| place.offset(it)),
            ..SectionHeader::from_raw(LE, old)
        });
        (segment, sections.collect())
    }

    fn added_segments(&self) -> [Segment; ADDED_SEGMENTS] {
        let (place, added) = (self.place, self.added);
        let (code, constants) = (&added.code, &added.constants);
        let segment = |name, section, contents: Range<Address>, end: Address, access: VmProt| {
            let offset = place.added_offset(contents.start);
            let length = size(&(contents.start..end));
            let mut section = self.section(name, section, &contents, offset);
            if access == macho::VM_PROT_EXECUTE {
                section.flags = macho::S_ATTR_PURE_INSTRUCTIONS | macho::S_ATTR_SOME_INSTRUCTIONS;
            }
            let command = SegmentCommand {
                segname: padded(name),
                vmaddr: section.addr,
                vmsize: length,
                fileoff: offset,
                filesize: length,
                maxprot: macho::VM_PROT_READ | access,
                initprot: macho::VM_PROT_READ | access,
                nsects: 1,
                flags: macho::SegmentFlags(0),
            };
            (command, vec![section])
        };
        let [write, execute, read] = [
            macho::VM_PROT_WRITE,
            macho::VM_PROT_EXECUTE,
            macho::VM_PROT_READ,
        ];
        [
            segment(
                "__WEAVEC_DATA",
                "__pointers",
                place.added.start..added.pointers.end,
                code.address,
                write,
            ),
            segment(
                "__WEAVEC_TEXT",
                "__text",
                code.address..code.end(),
                constants.address,
                execute,
            ),
            segment(
                MACHO_SEGMENT,
                MACHO_SECTION,
                constants.address..constants.end(),
                place.added.end,
                read,
            ),
        ]
    }

    fn section(
        &self,
        segment: &str,
        name: &str,
        range: &Range<Address>,
        offset: u64,
    ) -> SectionHeader {
        SectionHeader {
            sectname: padded(name),
            segname: padded(segment),
            addr: self.place.address(range.start).0,
            size: size(range),
            offset: offset as u32,
            align: 3,
            reloff: 0,
            nreloc: 0,
            flags: SectionFlags(0),
            reserved1: 0,
            reserved2: 0,
            reserved3: 0,
        }
    }

    /// Any command but a segment's, with its addresses and offsets in the output.
    fn moved(&self, command: &Command) -> Result<Vec<u8>> {
        type E = LittleEndian;
        let (place, mut bytes) = (self.place, command.raw_data().to_vec());
        let move_address =
            |field: &mut U64<E>| field.set(LE, place.address(Address(field.get(LE))).0);
        let place_of = |table| self.linkedit.place_of(table).map(|it| U32::new(LE, it));
        // Where it may, an empty table has no place.
        let unless_empty = |table| match place_of(table) {
            [_, size] if size.get(LE) == 0 => [size; 2],
            other => other,
        };
        match command.cmd() {
            macho::LC_DYLD_INFO | macho::LC_DYLD_INFO_ONLY => {
                let it: &mut macho::DyldInfoCommand<E> = fields(&mut bytes)?;
                [it.rebase_off, it.rebase_size] = unless_empty(Table::Rebases);
                [it.bind_off, it.bind_size] = unless_empty(Table::Binds);
                [it.weak_bind_off, it.weak_bind_size] = unless_empty(Table::WeakBinds);
                [it.lazy_bind_off, it.lazy_bind_size] = unless_empty(Table::LazyBinds);
                [it.export_off, it.export_size] = unless_empty(Table::Exports);
            }
            macho::LC_SYMTAB => {
                let it: &mut macho::SymtabCommand<E> = fields(&mut bytes)?;
                [it.symoff, _] = place_of(Table::Symbols);
                [it.stroff, it.strsize] = place_of(Table::Strings);
            }
            macho::LC_DYSYMTAB => {
                let it: &mut macho::DysymtabCommand<E> = fields(&mut bytes)?;
                [it.indirectsymoff, _] = unless_empty(Table::IndirectSymbols);
                // These repeat the fixups, for loaders from before Mac OS X 10.6.
                [it.extreloff, it.nextrel, it.locreloff, it.nlocrel] = Default::default();
                [it.tocoff, it.ntoc, it.modtaboff, it.nmodtab] = Default::default();
                [it.extrefsymoff, it.nextrefsyms] = Default::default();
            }
            macho::LC_MAIN => {
                let it: &mut macho::EntryPointCommand<E> = fields(&mut bytes)?;
                it.entryoff
                    .set(LE, it.entryoff.get(LE).wrapping_add(place.prefix));
            }
            macho::LC_ENCRYPTION_INFO_64 => {
                let it: &mut macho::EncryptionInfoCommand64<E> = fields(&mut bytes)?;
                it.cryptoff.set(LE, place.offset(it.cryptoff.get(LE)));
            }
            macho::LC_ROUTINES_64 => {
                move_address(&mut fields::<macho::RoutinesCommand64<E>>(&mut bytes)?.init_address);
            }
            macho::LC_UNIXTHREAD => {
                let counter = bytes.get_mut(thread_counter_at(self.file)..);
                move_address(fields(counter.unwrap_or_default())?);
            }
            kind if TABLES.contains(&kind) => {
                let it: &mut macho::LinkeditDataCommand<E> = fields(&mut bytes)?;
                [it.dataoff, it.datasize] = place_of(match kind {
                    macho::LC_DYLD_EXPORTS_TRIE => Table::Exports,
                    _ => Table::Of(kind),
                });
            }
            _ => {}
        }
        Ok(bytes)
    }
}

fn encoder() -> Encoder<LittleEndian> {
    Encoder::new(LE, true)
}

fn fields<T: Pod>(bytes: &mut [u8]) -> Result<&mut T> {
    Ok(object::pod::from_bytes_mut(bytes)
        .or(Err(DAMAGED_COMMANDS))?
        .0)
}

fn padded(name: &str) -> [u8; 16] {
    std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0))
}

fn segment_command((segment, sections): &Segment) -> Vec<u8> {
    let (mut bytes, nsects) = (Vec::new(), sections.len() as u32);
    encoder().segment_command(&mut bytes, &SegmentCommand { nsects, ..*segment });
    sections
        .iter()
        .for_each(|it| encoder().section_header(&mut bytes, it));
    bytes
}

fn library_command(path: &OsStr) -> Vec<u8> {
    let (mut bytes, any) = (Vec::new(), macho::Version(0));
    let command = DylibCommand {
        cmd: macho::LC_LOAD_DYLIB,
        name: path.as_bytes(),
        timestamp: 0,
        current_version: any,
        compatibility_version: any,
    };
    encoder().dylib_command(&mut bytes, &command);
    bytes
}

/// The same command with another path, if `paths` has one for it.
fn with_other_path(
    command: &Command,
    paths: &BTreeMap<OsString, OsString>,
) -> Result<Option<Vec<u8>>> {
    let (at, old) = links::path_in(command)?;
    Ok(paths.get(old).map(|path| {
        let mut bytes = [&command.raw_data()[..at], path.as_bytes()].concat();
        let size = (bytes.len() + 1).next_multiple_of(8);
        bytes.resize(size, 0);
        bytes[4..8].copy_from_slice(&(size as u32).to_le_bytes());
        bytes
    }))
}
