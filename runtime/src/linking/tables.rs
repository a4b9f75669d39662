//! A loaded file's dynamic symbols and relocations. Reading them calls nothing, not even `strlen`.

use core::ffi::CStr;
use core::slice;

use libc::Elf64_Sym;
use object::elf;

use super::machine::ADDRESS_RELOCATIONS;
use crate::module::{LinkMap, Module};

/// Valid while the file stays loaded.
#[derive(Clone, Copy)]
pub struct Tables(pub &'static LinkMap);

/// An entry of a dynamic symbol table.
#[derive(Clone, Copy)]
pub struct Entry {
    pub tables: Tables,
    pub raw: &'static Elf64_Sym,
    /// Not an old version, which only a reference to that version gets.
    is_default: bool,
}

/// A word in which the dynamic loader puts a symbol's address.
pub struct Slot {
    pub address: usize,
    pub symbol: Entry,
}

impl Tables {
    pub fn holding(address: usize) -> Option<Self> {
        Some(Self(Module::at(address)?.link_map()))
    }

    pub fn own() -> Self {
        Self::holding(Self::own as *const () as usize).expect("the runtime is loaded")
    }

    pub fn libc() -> Self {
        Self::holding(crate::os::libc_address()).expect("libc is loaded")
    }

    /// The files that were loaded before this one, nearest first.
    pub fn earlier(self) -> impl Iterator<Item = Self> {
        core::iter::successors(self.0.previous(), |map| map.previous()).map(Self)
    }

    /// The files of the runtime's namespace in the order of loading, which for the first ones is
    /// that of lookups. No other thread may be loading or unloading while it is read to its end.
    pub fn all() -> impl Iterator<Item = Self> {
        // SAFETY: `getauxval` has no preconditions.
        let kernel = Self::holding(unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize);
        let first = Self::own().earlier().last().unwrap_or_else(Self::own);
        (core::iter::successors(Some(first.0), |map| map.next()).map(Self))
            .filter(move |&tables| Some(tables) != kernel)
    }

    pub fn holds(self, address: usize) -> bool {
        Self::holding(address) == Some(self)
    }

    pub fn is_program(self) -> bool {
        Module::program().is_some_and(|program| Self(program.link_map()) == self)
    }

    pub fn is_runtime(self) -> bool {
        self.export(b"__weavec_image_loaded").is_some()
    }

    fn table<T>(self, tag: elf::DynamicTag) -> Option<*const T> {
        Some(self.0.table(tag.0 as usize)? as *const T)
    }

    /// Gives an entry by its index.
    fn entries(self) -> impl Fn(usize) -> Option<Entry> {
        const OLD_VERSION: u16 = 0x8000;
        let symbols = self.table::<Elf64_Sym>(elf::DT_SYMTAB);
        let versions = self.table::<u16>(elf::DT_VERSYM);
        // SAFETY: indices come from the file's own tables, which the dynamic loader trusts too.
        move |index| unsafe {
            Some(Entry {
                tables: self,
                raw: &*symbols?.add(index),
                is_default: versions.is_none_or(|table| *table.add(index) & OLD_VERSION == 0),
            })
        }
    }

    /// The entries in the hash chain for `hash`, or in every chain.
    fn hashed(self, hash: Option<u32>) -> impl Iterator<Item = Entry> {
        // SAFETY: this is the layout of the two hash tables. A chain ends with an odd word.
        let indices = unsafe {
            match self.table::<u32>(elf::DT_GNU_HASH) {
                Some(table) => {
                    let [count, first, filter] = table.cast::<[u32; 3]>().read();
                    let start = table.add(4 + 2 * filter as usize);
                    let mut buckets = slice::from_raw_parts(start, count as usize);
                    let chains = buckets.as_ptr_range().end.wrapping_sub(first as usize);
                    if let Some(bucket) = hash.and_then(|hash| hash.checked_rem(count)) {
                        buckets = slice::from_ref(&buckets[bucket as usize]);
                    }
                    let heads = || buckets.iter().copied().filter(|&head| head != 0);
                    let ends = |&index: &u32| *chains.wrapping_add(index as usize) & 1 != 0;
                    let last = heads().max().and_then(|head| (head..).find(ends));
                    heads().min().unwrap_or(0)..last.map_or(0, |last| last + 1)
                }
                None => 0..(self.table::<u32>(elf::DT_HASH)).map_or(0, |table| *table.add(1)),
            }
        };
        indices
            .map(|index| index as usize)
            .filter_map(self.entries())
    }

    /// Its definition of `name`, even if that has been withdrawn.
    pub fn definition(self, name: &[u8]) -> Option<Entry> {
        (self.hashed(Some(elf::gnu_hash(name))))
            .find(|entry| entry.is_defined() && entry.is_called(name))
    }

    pub fn export(self, name: &[u8]) -> Option<Entry> {
        self.definition(name).filter(Entry::is_visible)
    }

    pub fn exports(self) -> impl Iterator<Item = Entry> {
        (self.hashed(None)).filter(|entry| entry.is_defined() && entry.is_visible())
    }

    pub fn slots(self) -> impl Iterator<Item = Slot> {
        let relocations = move |(table, size): (elf::DynamicTag, elf::DynamicTag)| {
            let count = self.0.value(size.0 as usize)? / size_of::<[usize; 3]>();
            // SAFETY: the table is mapped with the file.
            Some(unsafe { slice::from_raw_parts(self.table::<[usize; 3]>(table)?, count) })
        };
        let tables = [
            (elf::DT_RELA, elf::DT_RELASZ),
            (elf::DT_JMPREL, elf::DT_PLTRELSZ),
        ];
        let entry = self.entries();
        (tables.into_iter().filter_map(relocations).flatten())
            .filter(|&&[_, info, addend]| {
                addend == 0 && ADDRESS_RELOCATIONS.contains(&(info as u32))
            })
            .filter_map(move |&[offset, info, _]| {
                Some(Slot {
                    address: self.0.bias.wrapping_add(offset),
                    symbol: entry(info >> 32)?,
                })
            })
    }

    pub fn imports(self) -> impl Iterator<Item = &'static [u8]> {
        (self.slots().filter(|slot| slot.symbol.raw.st_shndx == 0)).map(|slot| slot.symbol.name())
    }
}

impl PartialEq for Tables {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.0, other.0)
    }
}

impl Entry {
    fn name_start(&self) -> *const u8 {
        let names = self.tables.table::<u8>(elf::DT_STRTAB).unwrap_or_default();
        names.wrapping_add(self.raw.st_name as usize)
    }

    pub fn is_called(&self, name: &[u8]) -> bool {
        let start = self.name_start();
        // SAFETY: it stops at the first difference, and so at the terminator.
        (name.iter().chain(&[0]).enumerate()).all(|(at, &byte)| unsafe { *start.add(at) } == byte)
    }

    /// This one does call `strlen`.
    pub fn name(&self) -> &'static [u8] {
        // SAFETY: a file with symbols has a table of their names.
        unsafe { CStr::from_ptr(self.name_start().cast()) }.to_bytes()
    }

    pub fn name_without_calls(&self) -> &'static [u8] {
        let start = self.name_start();
        // SAFETY: it stops at the terminator. A plain read would be compiled to `strlen`.
        unsafe {
            let len = (0..)
                .take_while(|&at| start.add(at).read_volatile() != 0)
                .count();
            slice::from_raw_parts(start, len)
        }
    }

    fn start(&self) -> usize {
        self.tables.0.bias.wrapping_add(self.raw.st_value as usize)
    }

    pub fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.start()) < self.raw.st_size as usize
    }

    fn is_defined(&self) -> bool {
        self.raw.st_shndx != 0 && self.raw.st_value != 0 && self.is_default
    }

    fn is_visible(&self) -> bool {
        self.raw.st_info >> 4 != elf::STB_LOCAL.0
    }

    pub fn is_weak(&self) -> bool {
        self.raw.st_info >> 4 == elf::STB_WEAK.0
    }

    /// Whether its value is a resolver, which chooses a function for this processor.
    pub fn is_indirect(&self) -> bool {
        self.raw.st_info & 0xf == elf::STT_GNU_IFUNC.0
    }

    /// What a reference to this definition is bound to.
    pub fn address(&self) -> usize {
        let value = self.start();
        if !self.is_indirect() {
            return value;
        }
        // SAFETY: this is how the dynamic loader calls a resolver.
        unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(value)() }
    }
}

impl Slot {
    pub fn value(&self) -> usize {
        // SAFETY: the dynamic loader wrote there.
        unsafe { (self.address as *const usize).read_unaligned() }
    }
}
