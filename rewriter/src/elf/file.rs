//! An ELF file's tables, found as the dynamic loader finds them: without section headers.

use std::ops::Range;

use object::elf::{self, DynamicTag, ProgramType};
use object::pod::{self, Pod};
use object::read::StringTable;
use object::read::elf::{
    FileHeader, GnuHashTable, HashTable, ProgramHeader as _, SectionHeader as _, SectionTable,
    SymbolTable,
};
use weavec_arch::Address;

use super::{Dyn, Header, LE, Machine, ProgramHeader, Rela, SectionHeader, Symbol, refuse};
use crate::error::{Error, Result};
use crate::program::{Segment, Segments};

pub struct File<'a> {
    pub(super) data: &'a [u8],
    pub(super) header: &'a Header,
    pub(super) machine: Machine,
    pub(super) program_headers: &'a [ProgramHeader],
    pub(super) sections: SectionTable<'a, Header>,
    pub(super) segments: Segments<'a>,
    /// Without the terminator.
    pub(super) dynamic: &'a [Dyn],
    pub(super) strings: &'a [u8],
    pub(super) symbols: &'a [Symbol],
    pub(super) relocations: &'a [Rela],
    pub(super) plt_relocations: &'a [Rela],
}

impl<'a> File<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let (header, machine) = refuse::by_header(data)?;
        let program_headers = header
            .program_headers(LE, data)
            .map_err(|_| Error::Truncated("program headers"))?;
        let loads = program_headers
            .iter()
            .filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
        let segments = loads.map(|load| {
            let bytes = load
                .data(LE, data)
                .map_err(|()| Error::Truncated("last segment"))?;
            Ok(Segment {
                address: Address(load.p_vaddr(LE)),
                bytes,
            })
        });
        let mut file = Self {
            data,
            header,
            machine,
            program_headers,
            segments: Segments(segments.collect::<Result<_>>()?),
            sections: header
                .sections(LE, data)
                .map_err(|_| Error::Truncated("section headers"))?,
            dynamic: &[],
            strings: &[],
            symbols: &[],
            relocations: &[],
            plt_relocations: &[],
        };
        if let Some(segment) = file.segment(elf::PT_DYNAMIC) {
            let entries: &[Dyn] = file.table(Address(segment.p_vaddr(LE)), segment.p_filesz(LE))?;
            file.dynamic = entries
                .split(|entry| entry.d_tag.get(LE) == elf::DT_NULL)
                .next()
                .unwrap_or_default();
            file.read_dynamic_tables()?;
        }
        Ok(file)
    }

    fn read_dynamic_tables(&mut self) -> Result<()> {
        self.strings = self.tagged_table(elf::DT_STRTAB, elf::DT_STRSZ)?;
        self.relocations = self.tagged_table(elf::DT_RELA, elf::DT_RELASZ)?;
        self.plt_relocations = self.tagged_table(elf::DT_JMPREL, elf::DT_PLTRELSZ)?;
        // Some linkers count the PLT's relocations in with the others.
        if self.relocations.as_ptr_range().end == self.plt_relocations.as_ptr_range().end {
            let own = self
                .relocations
                .len()
                .saturating_sub(self.plt_relocations.len());
            self.relocations = &self.relocations[..own];
        }

        let bytes_at = |tag| self.address(tag).map(|address| self.segments.from(address));
        let gnu_hash = bytes_at(elf::DT_GNU_HASH)
            .and_then(|bytes| GnuHashTable::<Header>::parse(LE, bytes).ok());
        let hash =
            bytes_at(elf::DT_HASH).and_then(|bytes| HashTable::<Header>::parse(LE, bytes).ok());
        let counts = [
            gnu_hash.map(|table| table.symbol_table_length(LE).unwrap_or(table.symbol_base())),
            hash.map(|table| table.symbol_table_length()),
            self.all_relocations()
                .map(|relocation| relocation.r_sym(LE, false).saturating_add(1))
                .max(),
        ];
        let count = counts.into_iter().flatten().max().unwrap_or(1);
        if let Some(address) = self.address(elf::DT_SYMTAB) {
            self.symbols = self.table(address, u64::from(count) * size_of::<Symbol>() as u64)?;
        }
        Ok(())
    }

    pub(super) fn table<T: Pod>(&self, address: Address, size: u64) -> Result<&'a [T]> {
        let table =
            pod::slice_from_bytes(self.segments.from(address), size as usize / size_of::<T>());
        table
            .map(|(table, _)| table)
            .map_err(|()| Error::Damaged("a dynamic table lies outside its segments"))
    }

    pub(super) fn tagged_table<T: Pod>(
        &self,
        start: DynamicTag,
        size: DynamicTag,
    ) -> Result<&'a [T]> {
        self.address(start).map_or(Ok(&[]), |address| {
            self.table(address, self.value(size).unwrap_or(0))
        })
    }

    pub(super) fn values(&self, tag: DynamicTag) -> impl Iterator<Item = u64> {
        self.dynamic
            .iter()
            .filter(move |entry| entry.d_tag.get(LE) == tag)
            .map(|entry| entry.d_val.get(LE))
    }

    pub(super) fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.values(tag).last()
    }

    pub(super) fn address(&self, tag: DynamicTag) -> Option<Address> {
        self.value(tag).map(Address)
    }

    pub(super) fn string(&self, offset: u64) -> &'a [u8] {
        let strings: StringTable = StringTable::new(self.strings);
        offset
            .try_into()
            .ok()
            .and_then(|offset| strings.get(offset).ok())
            .unwrap_or_default()
    }

    pub(super) fn needed(&self) -> impl Iterator<Item = &'a [u8]> {
        self.values(elf::DT_NEEDED).map(|name| self.string(name))
    }

    pub(super) fn dynamic_symbol(&self, name: &[u8]) -> Option<&'a Symbol> {
        let is_named = |symbol: &&Symbol| {
            let text = self
                .strings
                .get(symbol.st_name.get(LE) as usize..)
                .unwrap_or_default();
            text.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(&[0]))
        };
        self.symbols.iter().find(is_named)
    }

    /// Empty if it was stripped, or cannot be read.
    pub(super) fn full_table(&self) -> SymbolTable<'a, Header> {
        (self.sections.symbols(LE, self.data, elf::SHT_SYMTAB)).unwrap_or_default()
    }

    pub(super) fn all_relocations(&self) -> impl Iterator<Item = &'a Rela> + use<'a> {
        self.relocations.iter().chain(self.plt_relocations)
    }

    pub(super) fn segment(&self, kind: ProgramType) -> Option<&'a ProgramHeader> {
        self.program_headers
            .iter()
            .find(|segment| segment.p_type(LE) == kind)
    }

    pub(super) fn loads(&self) -> impl Iterator<Item = &'a ProgramHeader> + use<'a> {
        self.program_headers
            .iter()
            .filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
    }

    pub(super) fn section(&self, name: &str) -> Option<&'a SectionHeader> {
        self.sections
            .section_by_name(LE, name.as_bytes())
            .map(|(_, section)| section)
    }

    pub(super) fn section_name(&self, section: &SectionHeader) -> &'a [u8] {
        self.sections.section_name(LE, section).unwrap_or_default()
    }

    /// Where the byte at `address` lies in the file.
    pub(super) fn offset_of(&self, address: Address) -> Option<usize> {
        let bytes = self.segments.from(address);
        (!bytes.is_empty()).then(|| bytes.as_ptr().addr() - self.data.as_ptr().addr())
    }

    pub(super) fn is_executable(&self) -> bool {
        self.header.e_type(LE) == elf::ET_EXEC
            || self
                .value(elf::DT_FLAGS_1)
                .is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
            || self.segment(elf::PT_INTERP).is_some() && self.value(elf::DT_SONAME).is_none()
    }
}

pub fn memory_range(segment: &ProgramHeader) -> Range<Address> {
    let start = Address(segment.p_vaddr(LE));
    start..start + segment.p_memsz(LE)
}

pub fn section_range(section: &SectionHeader) -> Range<Address> {
    let start = Address(section.sh_addr(LE));
    start..start + section.sh_size(LE)
}

pub fn has_flag(segment: &ProgramHeader, flag: elf::ProgramFlags) -> bool {
    segment.p_flags(LE).0 & flag.0 != 0
}
