//! Extends the dynamic linking tables with the runtime, its symbols and our relocations.
//!
//! New symbols go at the end of the table, so no existing index or hash chain changes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use object::elf::{self, DynamicTag};
use object::pod::{bytes_of, bytes_of_slice};
use object::read::elf::ProgramHeader;
use object::{I64, U32, U64};
use weavec_arch::Address;
use weavec_loader::paths::{FORMER_ORIGIN_TAG, ORIGINAL_TAG, STAND_IN_TAG};

use super::{Dyn, File, LE, LinkChanges, Rela, SearchPath, Symbol};
use crate::emit::Slot;
use crate::error::Result;

/// The most entries that relinking adds, besides libraries, counting the terminator.
const MOST_ADDED: usize = 13;

/// The writable space that the dynamic section needs if it cannot grow in place.
pub fn space_to_move(file: &File, links: &LinkChanges) -> u64 {
    ((file.dynamic.len() + links.first_needed.len() + MOST_ADDED) * size_of::<Dyn>()) as u64
}

pub struct Dynamic {
    entries: Vec<(DynamicTag, u64)>,
    strings: Vec<u8>,
    /// Words of the input that now name another string, by their offset in the file.
    pub renamed: Vec<(usize, u32)>,
    /// The tables that have grown, by the tag that holds their address.
    pub tables: Vec<(DynamicTag, Vec<u8>)>,
}

impl Dynamic {
    pub fn new(
        file: &File,
        slots: &[(Address, Slot)],
        relocatable: bool,
        links: &LinkChanges,
    ) -> Result<Self> {
        let entries = file
            .dynamic
            .iter()
            .map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE)));
        let mut dynamic = Self {
            entries: entries.collect(),
            strings: file.strings.to_vec(),
            renamed: Vec::new(),
            tables: Vec::new(),
        };
        dynamic.change_links(file, links);
        dynamic.add_string(links.record.as_ref());

        let mut symbols = bytes_of_slice(file.symbols).to_vec();
        let mut indices = BTreeMap::new();
        let mut added = Vec::new();
        for &(at, slot) in slots {
            let (symbol, kind, addend) = match slot {
                Slot::Address(target) if relocatable => (0, file.machine.relative, target.0 as i64),
                Slot::Address(_) => continue,
                Slot::Import(entry) => {
                    let next = (file.symbols.len() + indices.len()) as u32;
                    let index = *indices.entry(entry).or_insert_with(|| {
                        let name = dynamic.add_string(entry.symbol().as_ref());
                        symbols.extend(bytes_of(&import(name)));
                        next
                    });
                    (index, file.machine.import, 0)
                }
            };
            let r_info = Rela::r_info(LE, false, symbol, kind);
            added.push(Rela {
                r_offset: U64::new(LE, at.0),
                r_info,
                r_addend: I64::new(LE, addend),
            });
        }

        let strings = std::mem::take(&mut dynamic.strings);
        dynamic.set(elf::DT_STRSZ, strings.len() as u64);
        dynamic
            .tables
            .extend([(elf::DT_SYMTAB, symbols), (elf::DT_STRTAB, strings)]);
        dynamic.extend_versions_and_hash(file, indices.len())?;
        dynamic.extend_relocations(file, &added);
        Ok(dynamic)
    }

    fn add_string(&mut self, text: &OsStr) -> u64 {
        let offset = self.strings.len() as u64;
        self.strings.extend(text.as_bytes().iter().chain(&[0]));
        offset
    }

    fn change_links(&mut self, file: &File, links: &LinkChanges) {
        for (old, new) in &links.renamed {
            let new = self.add_string(new);
            let is_old = |name: u64| file.string(name) == old.as_bytes();
            for (tag, name) in &mut self.entries {
                if *tag == elf::DT_NEEDED && is_old(*name) {
                    *name = new;
                }
            }
            let sources = version_sources(file).filter(|&(_, name)| is_old(name.into()));
            (self.renamed).extend(sources.map(|(offset, _)| (offset, new as u32)));
        }
        let first = (links.first_needed.iter()).map(|name| (elf::DT_NEEDED, self.add_string(name)));
        let first = Vec::from_iter(first);
        self.entries.splice(..0, first);

        let texts = [
            (elf::DT_SONAME, &links.soname),
            (DynamicTag(FORMER_ORIGIN_TAG.into()), &links.former_origin),
            (DynamicTag(ORIGINAL_TAG.into()), &links.original),
            (DynamicTag(STAND_IN_TAG.into()), &links.stands_in_for),
        ];
        let mut texts = Vec::from_iter(
            (texts.into_iter()).filter_map(|(tag, text)| Some((tag, text.as_ref()?))),
        );
        if let Some(path) = &links.search_path {
            (self.entries).retain(|(tag, _)| ![elf::DT_RPATH, elf::DT_RUNPATH].contains(tag));
            texts.push(match path {
                SearchPath::Rpath(list) => (elf::DT_RPATH, list),
                SearchPath::Runpath(list) => (elf::DT_RUNPATH, list),
            });
        }
        for (tag, text) in texts {
            let offset = self.add_string(text);
            self.set(tag, offset);
        }
    }

    fn extend_versions_and_hash(&mut self, file: &File, imports: usize) -> Result<()> {
        if let Some(address) = file.address(elf::DT_VERSYM) {
            let mut versions = file
                .table::<u8>(address, 2 * file.symbols.len() as u64)?
                .to_vec();
            versions.extend(elf::VER_NDX_GLOBAL.0.to_le_bytes().repeat(imports));
            self.tables.push((elf::DT_VERSYM, versions));
        }
        if let Some(address) = file.address(elf::DT_HASH) {
            let [buckets, chains] = [0, 1].map(|index| {
                file.segments
                    .read(address + 4 * index)
                    .map_or(0, u32::from_le_bytes)
            });
            let size = 4 * (2 + u64::from(buckets) + u64::from(chains));
            let mut hash = file.table::<u8>(address, size)?.to_vec();
            let symbols = file.symbols.len() + imports;
            hash[4..8].copy_from_slice(&(symbols as u32).to_le_bytes());
            hash.resize(4 * (2 + buckets as usize + symbols), 0);
            self.tables.push((elf::DT_HASH, hash));
        }
        Ok(())
    }

    /// Ours go before any that runs a resolver, which is guarded code and may need them.
    fn extend_relocations(&mut self, file: &File, added: &[Rela]) {
        let counted = file
            .value(elf::DT_RELACOUNT)
            .map_or(0, |count| count as usize);
        let (relative, rest) = file
            .relocations
            .split_at(counted.min(file.relocations.len()));
        let table = [relative, added, rest].map(bytes_of_slice).concat();
        if !table.is_empty() {
            self.set(elf::DT_RELASZ, table.len() as u64);
            self.set(elf::DT_RELAENT, size_of::<Rela>() as u64);
            self.tables.push((elf::DT_RELA, table));
        }
    }

    pub fn set(&mut self, tag: DynamicTag, value: u64) {
        match self.entries.iter_mut().rfind(|entry| entry.0 == tag) {
            Some(entry) => entry.1 = value,
            None => self.entries.push((tag, value)),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let entries = self.entries.iter().copied().chain([(elf::DT_NULL, 0)]);
        let entries: Vec<Dyn> = entries
            .map(|(tag, value)| Dyn {
                d_tag: I64::new(LE, tag),
                d_val: U64::new(LE, value),
            })
            .collect();
        bytes_of_slice(&entries).to_vec()
    }

    /// Linkers leave spare entries. Using them keeps `_DYNAMIC` right for code that reads it.
    pub fn fits_in_place(&self, file: &File) -> bool {
        let room = file
            .segment(elf::PT_DYNAMIC)
            .map_or(0, |segment| segment.p_filesz(LE));
        ((self.entries.len() + 1) * size_of::<Dyn>()) as u64 <= room
    }
}

/// The libraries that symbol versions must come from: where each name is referred to, and the name.
fn version_sources(file: &File) -> impl Iterator<Item = (usize, u32)> {
    type Need = elf::Verneed<object::LittleEndian>;
    let read = |at: Address| {
        Some((
            at,
            file.table::<Need>(at, size_of::<Need>() as u64)
                .ok()?
                .first()?,
        ))
    };
    let needs = std::iter::successors(
        file.address(elf::DT_VERNEED).and_then(read),
        move |&(at, need)| {
            let step = Some(need.vn_next.get(LE)).filter(|&step| step > 0)?;
            read(at + step.into())
        },
    );
    needs.filter_map(|(at, need)| {
        Some((
            file.offset_of(at)? + std::mem::offset_of!(Need, vn_file),
            need.vn_file.get(LE),
        ))
    })
}

/// Weak, so that a static linker accepts a guarded library without finding the runtime.
fn import(name: u64) -> Symbol {
    Symbol {
        st_name: U32::new(LE, name as u32),
        st_info: elf::STB_WEAK | elf::STT_FUNC,
        ..Symbol::default()
    }
}
