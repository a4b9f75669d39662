//! Writes section headers for what was added and moved, so that debuggers and `strip` see it.

use std::ops::Range;

use object::elf::{self, SectionFlags, SectionType};
use object::pod::bytes_of_slice;
use object::read::elf::{FileHeader, SectionHeader as _};
use object::{U32, U64};
use weavec_arch::Address;

use super::debugger::{INDEXES, Symbols, Unloaded, plain_header};
use super::relink::{Move, Output};
use super::{File, Header, LE, Rela, SectionHeader, Symbol};
use crate::emit::{Additions, Section};
use crate::error::{Error, Result};
use crate::program::{Program, size};

struct Table<'a> {
    sections: Vec<SectionHeader>,
    names: Vec<u8>,
    out: &'a mut Output,
}

/// The copies, for debuggers.
pub struct Described<'a> {
    pub symbols: Symbols,
    pub dwarf: Vec<Unloaded<'a>>,
}

pub fn write(
    file: &File,
    program: &Program,
    additions: &Additions,
    moves: &[Move],
    described: Described,
    out: &mut Output,
    header: &mut Header,
) -> Result<()> {
    if file.sections.is_empty() {
        return Ok(());
    }
    const DAMAGED: Error = Error::Damaged("its section names cannot be read");
    let names_index = file.header.shstrndx(LE, file.data).map_err(|_| DAMAGED)? as usize;
    let sections = file.sections.iter().as_slice().to_vec();
    let names = sections
        .get(names_index)
        .and_then(|names| names.data(LE, file.data).ok())
        .ok_or(DAMAGED)?
        .to_vec();
    let mut table = Table {
        sections,
        names,
        out,
    };

    // Tools look for unwind tables by name, and it is the copies that run.
    for (index, section) in file.sections.iter().enumerate() {
        let name = file.section_name(section);
        let is_outdated = INDEXES.contains(&name) && !described.dwarf.is_empty();
        if matches!(name, b".eh_frame" | b".eh_frame_hdr") || is_outdated {
            table.sections[index].sh_name = table.name(&[b".original", name].concat());
        }
    }
    let range = |section: &Section| section.address..section.end();
    let pointers_start = if moves
        .iter()
        .any(|moved| moved.to.start == program.free_space)
    {
        additions.pointers.start
    } else {
        program.free_space
    };
    if let Some(area) = &program.globals.area {
        table.add(
            b".weavec.data",
            elf::SHT_PROGBITS,
            elf::SHF_WRITE,
            range(area),
            program.page_size,
        );
    }
    table.add(
        b".weavec.pointers",
        elf::SHT_PROGBITS,
        elf::SHF_WRITE,
        pointers_start..additions.pointers.end,
        8,
    );
    let code_index = table.sections.len();
    table.add(
        b".weavec.text",
        elf::SHT_PROGBITS,
        elf::SHF_EXECINSTR,
        range(&additions.code),
        16,
    );
    table.add(
        b".weavec.rodata",
        elf::SHT_PROGBITS,
        elf::SHF_ALLOC,
        range(&additions.constants),
        8,
    );
    table.add(
        b".eh_frame",
        elf::SHT_PROGBITS,
        elf::SHF_ALLOC,
        range(&additions.frames),
        8,
    );
    table.add(
        b".eh_frame_hdr",
        elf::SHT_PROGBITS,
        elf::SHF_ALLOC,
        range(&additions.frame_search_table),
        4,
    );
    moves.iter().for_each(|moved| table.follow(file, moved));
    table.add_symbols(file, &described.symbols, code_index);
    for section in described.dwarf {
        let old = (file.sections.iter()).position(|it| file.section_name(it) == section.name);
        table.put(old, section);
    }

    let Table {
        mut sections,
        names,
        ..
    } = table;
    sections[names_index]
        .sh_offset
        .set(LE, out.bytes.len() as u64);
    sections[names_index].sh_size.set(LE, names.len() as u64);
    out.bytes.extend(names);
    out.bytes.resize(out.bytes.len().next_multiple_of(8), 0);
    header.e_shoff.set(LE, out.bytes.len() as u64);
    match u16::try_from(sections.len()) {
        Ok(count) if count < elf::SHN_LORESERVE => header.e_shnum.set(LE, count),
        _ => {
            let count = sections.len() as u64;
            header.e_shnum.set(LE, 0);
            sections[0].sh_size.set(LE, count);
        }
    }
    out.bytes.extend_from_slice(bytes_of_slice(&sections));
    Ok(())
}

impl Table<'_> {
    fn name(&mut self, name: &[u8]) -> U32<object::LittleEndian> {
        let offset = self.names.len() as u32;
        self.names.extend(name.iter().chain(&[0]));
        U32::new(LE, offset)
    }

    fn add(
        &mut self,
        name: &[u8],
        kind: SectionType,
        flags: SectionFlags,
        range: Range<Address>,
        align: u64,
    ) -> &mut SectionHeader {
        let section = SectionHeader {
            sh_name: self.name(name),
            sh_type: U32::new(LE, kind),
            sh_flags: U64::new(LE, SectionFlags(flags.0 | elf::SHF_ALLOC.0)),
            sh_addr: U64::new(LE, range.start.0),
            sh_offset: U64::new(LE, self.out.offset_of(range.start)),
            sh_size: U64::new(LE, size(&range)),
            sh_link: U32::new(LE, 0),
            sh_info: U32::new(LE, 0),
            sh_addralign: U64::new(LE, align),
            sh_entsize: U64::new(LE, 0),
        };
        self.sections.push(section);
        self.sections.last_mut().expect("one was just added")
    }

    /// Writes a section at the end of the file, in place of the one at `index`. Gives its index.
    fn put(&mut self, index: Option<usize>, mut new: Unloaded) -> usize {
        let bytes = &mut self.out.bytes;
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        new.header.sh_offset.set(LE, bytes.len() as u64);
        new.header.sh_size.set(LE, new.bytes.len() as u64);
        bytes.extend_from_slice(&new.bytes);
        new.header.sh_name = self.name(new.name);
        match index {
            Some(index) => self.sections[index] = new.header,
            None => self.sections.push(new.header),
        }
        index.unwrap_or(self.sections.len() - 1)
    }

    fn add_symbols(&mut self, file: &File, symbols: &Symbols, code_index: usize) {
        let Some(code_index) = u16::try_from(code_index)
            .ok()
            .filter(|&it| it < elf::SHN_LORESERVE)
        else {
            return;
        };
        let is_table = |it: &SectionHeader| it.sh_type(LE) == elf::SHT_SYMTAB;
        let index = self.sections.iter().position(is_table);
        let contents =
            |index: usize| Some(self.sections.get(index)?.data(LE, file.data).ok()?.to_vec());
        let mut header = index.map_or(plain_header(elf::SHT_SYMTAB, 8), |it| self.sections[it]);
        let names_index = index.map(|_| header.sh_link(LE) as usize);
        let empty = (vec![0; size_of::<Symbol>()], vec![0]);
        let old = index
            .zip(names_index)
            .map(|it| contents(it.0).zip(contents(it.1)));
        // A table that cannot be read stays as it is.
        let Some((mut table, mut names)) = old.unwrap_or(Some(empty)) else {
            return;
        };
        symbols.append_to(&mut table, &mut names, code_index);
        let names = Unloaded {
            name: b".strtab",
            header: plain_header(elf::SHT_STRTAB, 1),
            bytes: names.into(),
        };
        let is_own = |&index: &usize| file.section_name(&self.sections[index]) == b".strtab";
        let names_index = self.put(names_index.filter(is_own), names);
        header.sh_link.set(LE, names_index as u32);
        header.sh_info.set(LE, header.sh_info(LE).max(1));
        header.sh_entsize.set(LE, size_of::<Symbol>() as u64);
        let (name, bytes) = (b".symtab", table.into());
        self.put(
            index,
            Unloaded {
                name,
                header,
                bytes,
            },
        );
    }

    /// Points the sections that described something at its new place.
    fn follow(&mut self, file: &File, moved: &Move) {
        let mut found = false;
        for (section, original) in self.sections.iter_mut().zip(file.sections.iter()) {
            let address = Address(original.sh_addr(LE));
            let is_loaded = original.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0
                && original.sh_type(LE) != elf::SHT_NOBITS;
            let is_whole = moved.tag.is_some() || original.sh_type(LE) == elf::SHT_DYNAMIC;
            let start = match moved.carry(address) {
                _ if !is_loaded || original.sh_size(LE) == 0 => continue,
                _ if is_whole
                    && moved.from == Some(address)
                    && !(moved.tag == Some(elf::DT_RELA) && file.relocations.is_empty()) =>
                {
                    section.sh_size.set(LE, size(&moved.to));
                    moved.to.start
                }
                Some(start)
                    if matches!(original.sh_type(LE), elf::SHT_NOTE)
                        || file.section_name(original) == b".interp" =>
                {
                    start
                }
                _ => continue,
            };
            section.sh_addr.set(LE, start.0);
            section.sh_offset.set(LE, self.out.offset_of(start));
            found = true;
        }
        if !found && moved.tag == Some(elf::DT_RELA) {
            let symbols = file
                .sections
                .iter()
                .position(|section| section.sh_type(LE) == elf::SHT_DYNSYM);
            let section = self.add(
                b".rela.dyn",
                elf::SHT_RELA,
                elf::SHF_ALLOC,
                moved.to.clone(),
                8,
            );
            section.sh_link.set(LE, symbols.unwrap_or(0) as u32);
            section.sh_entsize.set(LE, size_of::<Rela>() as u64);
        }
    }
}
