//! One architecture's image: its load commands, segments and symbols.

use std::ops::Range;

use object::macho::{self, LoadCommandType};
use object::pod::Pod;
use object::read::macho::{MachHeader, Nlist, Section as _, Segment as _, SymbolTable};
use weavec_arch::Address;

use super::{Command, Header, LE, SectionHeader, SegmentHeader, Symbol, refuse};
use crate::error::{Error, Result};
use crate::program::{InstructionSet, Segment, Segments};

pub const DAMAGED_COMMANDS: Error = Error::Damaged("its load commands cannot be read");

pub struct File<'a> {
    pub data: &'a [u8],
    pub header: &'a Header,
    pub instruction_set: InstructionSet,
    pub commands: Vec<Command<'a>>,
    /// In the order by which fixups number them.
    pub loads: Vec<Load<'a>>,
    pub segments: Segments<'a>,
    /// The address of the header, from which most tables count.
    pub base: Address,
    pub symbols: SymbolTable<'a, Header>,
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub header: &'a SegmentHeader,
    pub sections: &'a [SectionHeader],
    pub bytes: &'a [u8],
}

impl Load<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.header.name() == name.as_bytes()
    }

    pub fn range(&self) -> Range<Address> {
        let start = Address(self.header.vmaddr(LE));
        start..start + self.header.vmsize(LE)
    }

    pub fn allows(&self, access: macho::VmProt) -> bool {
        self.header.initprot(LE).0 & access.0 != 0
    }
}

pub fn section_range(section: &SectionHeader) -> Range<Address> {
    let start = Address(section.addr(LE));
    start..start + section.size(LE)
}

impl<'a> File<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let (header, instruction_set) = refuse::by_header(data)?;
        let commands = (header.load_commands(LE, data, 0)).or(Err(Error::Truncated("header")))?;
        let commands: Vec<_> = (commands.collect::<Result<_, _>>()).or(Err(DAMAGED_COMMANDS))?;
        let mut loads = Vec::new();
        for command in &commands {
            if let Some((header, rest)) = command.segment_64().or(Err(DAMAGED_COMMANDS))? {
                loads.push(Load {
                    header,
                    sections: header.sections(LE, rest).or(Err(DAMAGED_COMMANDS))?,
                    bytes: (header.data(LE, data)).or(Err(Error::Truncated("last segment")))?,
                });
            }
        }
        let text = loads.iter().find(|it| it.is("__TEXT"));
        let mapped = loads.iter().filter(|it| !it.range().is_empty());
        let segments = mapped.map(|it| Segment {
            address: it.range().start,
            bytes: it.bytes,
        });
        let mut file = Self {
            base: (text
                .ok_or(Error::Damaged("it has no __TEXT segment"))?
                .range())
            .start,
            segments: Segments(segments.collect()),
            symbols: SymbolTable::default(),
            data,
            header,
            instruction_set,
            commands,
            loads,
        };
        if let Some(table) = file.command::<macho::SymtabCommand<_>>(&[macho::LC_SYMTAB])? {
            file.symbols = (table.symbols(LE, data)).or(Err(Error::Truncated("symbol table")))?;
        }
        Ok(file)
    }

    /// The first command of any of these kinds.
    pub fn command<T: Pod>(&self, kinds: &[LoadCommandType]) -> Result<Option<&'a T>> {
        let found = self.commands.iter().find(|it| kinds.contains(&it.cmd()));
        (found.map(|it| it.data()).transpose()).or(Err(DAMAGED_COMMANDS))
    }

    pub fn dyld_info(&self) -> Result<Option<&'a macho::DyldInfoCommand<object::LittleEndian>>> {
        self.command(&[macho::LC_DYLD_INFO, macho::LC_DYLD_INFO_ONLY])
    }

    /// The part of `__LINKEDIT` that a command of this kind names.
    pub fn table(&self, kind: LoadCommandType) -> Result<Option<&'a [u8]>> {
        let command = self.command::<macho::LinkeditDataCommand<_>>(&[kind])?;
        (command.map(|it| self.bytes(it.dataoff.get(LE), it.datasize.get(LE).into()))).transpose()
    }

    pub fn bytes(&self, offset: u32, size: u64) -> Result<&'a [u8]> {
        let rest = self.data.get(offset as usize..).unwrap_or_default();
        (rest.get(..size as usize)).ok_or(Error::Truncated("linking tables"))
    }

    /// For each stub and each imported pointer, its symbol's index.
    pub fn indirect_symbols(&self) -> Result<&'a [u8]> {
        let table = self.command::<macho::DysymtabCommand<_>>(&[macho::LC_DYSYMTAB])?;
        table.map_or(Ok(&[]), |it| {
            self.bytes(
                it.indirectsymoff.get(LE),
                4 * u64::from(it.nindirectsyms.get(LE)),
            )
        })
    }

    pub fn sections(&self) -> impl Iterator<Item = &'a SectionHeader> {
        self.loads.iter().flat_map(|load| load.sections)
    }

    pub fn section(&self, segment: &str, name: &str) -> Option<&'a SectionHeader> {
        (self.sections())
            .find(|it| it.segment_name() == segment.as_bytes() && it.name() == name.as_bytes())
    }

    /// As much of a section as the file holds.
    pub fn contents(&self, section: &SectionHeader) -> &'a [u8] {
        let rest = self.segments.from(Address(section.addr(LE)));
        &rest[..rest.len().min(section.size(LE) as usize)]
    }

    /// Where in the file the `size` bytes at `address` are.
    pub fn offsets_of(&self, address: Address, size: usize) -> Option<Range<usize>> {
        let bytes = self
            .segments
            .from(address)
            .get(..size)
            .filter(|_| size > 0)?;
        let start = bytes.as_ptr().addr() - self.data.as_ptr().addr();
        Some(start..start + size)
    }

    pub fn is_executable(&self) -> bool {
        self.header.filetype(LE) == macho::MH_EXECUTE
    }

    /// Whether it is loaded only at the addresses that it was linked for.
    pub fn is_fixed(&self) -> bool {
        self.is_executable() && self.header.flags(LE).0 & macho::MH_PIE.0 == 0
    }

    pub fn page_size(&self) -> u64 {
        match self.instruction_set {
            InstructionSet::X86_64 => 4 << 10,
            InstructionSet::Aarch64 => 16 << 10,
        }
    }

    /// As C spells it, without the underscore that Mach-O adds.
    pub fn name_of(&self, symbol: &Symbol) -> &'a [u8] {
        let name = symbol.name(LE, self.symbols.strings()).unwrap_or_default();
        name.strip_prefix(b"_").unwrap_or(name)
    }

    /// The symbols that name a place in the image.
    pub fn definitions(&self) -> impl Iterator<Item = (Address, &'a Symbol)> {
        let defined = self.symbols.iter().filter(|it| it.is_definition());
        defined.map(|it| (Address(it.n_value(LE)), it))
    }

    /// Defined or imported.
    pub fn symbol(&self, name: &str) -> Option<&'a Symbol> {
        (self.symbols.iter()).find(|it| !it.is_stab() && self.name_of(it) == name.as_bytes())
    }

    pub fn export(&self, name: &str) -> Option<Address> {
        let symbol = (self.symbol(name)).filter(|it| it.is_definition() && it.n_type.is_ext());
        symbol.map(|it| Address(it.n_value(LE)))
    }
}
