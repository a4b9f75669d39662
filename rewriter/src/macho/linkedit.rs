//! Writes `__LINKEDIT`, whose tables Apple's tools expect in one order and without gaps.

use std::collections::HashMap;

use object::macho::{self, LoadCommandType, SymtabCommand};
use object::pod::bytes_of;
use object::read::macho::Nlist;
use weavec_arch::Address;

use super::commands::FRONT_SECTIONS;
use super::relink::Placement;
use super::{File, LE, Symbol, exports, push_number, read};
use crate::error::{Error, Result};
use crate::globals::Globals;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Table {
    Rebases,
    Binds,
    WeakBinds,
    LazyBinds,
    Exports,
    Symbols,
    IndirectSymbols,
    Strings,
    /// One that has a command to itself.
    Of(LoadCommandType),
}

pub struct Linkedit {
    /// Up to where the signature goes.
    pub bytes: Vec<u8>,
    /// Each table's offset in the file, and its size.
    places: HashMap<Table, [u32; 2]>,
    start: u64,
}

/// The tables that make dyld write the added pointers too.
pub enum Fixups {
    /// What goes before the input's rebases and binds.
    Classic([Vec<u8>; 2]),
    Chained(Vec<u8>),
}

impl Linkedit {
    pub fn write(
        file: &File,
        fixups: Fixups,
        globals: &Globals,
        place: &Placement,
    ) -> Result<Self> {
        let mut out = Self {
            bytes: Vec::new(),
            places: HashMap::new(),
            start: place.added_offset(place.added.end),
        };
        match (fixups, file.dyld_info()?) {
            (Fixups::Classic([rebases, binds]), Some(info)) => {
                let streams = [
                    (Table::Rebases, rebases, info.rebase_off, info.rebase_size),
                    (Table::Binds, binds, info.bind_off, info.bind_size),
                    (
                        Table::WeakBinds,
                        vec![],
                        info.weak_bind_off,
                        info.weak_bind_size,
                    ),
                    (
                        Table::LazyBinds,
                        vec![],
                        info.lazy_bind_off,
                        info.lazy_bind_size,
                    ),
                ];
                for (table, mut opcodes, offset, size) in streams {
                    opcodes.extend(file.bytes(offset.get(LE), size.get(LE).into())?);
                    out.add(table, &opcodes);
                }
            }
            (Fixups::Chained(table), _) => {
                out.add(Table::Of(macho::LC_DYLD_CHAINED_FIXUPS), &table)
            }
            (Fixups::Classic(_), None) => {}
        }
        let moved = |address| (globals.place_of(address) - place.header) as u64;
        out.add(Table::Exports, &exports::rebuild(file, moved)?);

        out.copy(file, macho::LC_SEGMENT_SPLIT_INFO)?;
        out.add(
            Table::Of(macho::LC_FUNCTION_STARTS),
            &function_starts(file, place)?,
        );
        out.add(
            Table::Of(macho::LC_DATA_IN_CODE),
            &data_in_code(file, place)?,
        );
        out.copy(file, macho::LC_DYLIB_CODE_SIGN_DRS)?;
        out.copy(file, macho::LC_LINKER_OPTIMIZATION_HINT)?;

        let symbols = file
            .symbols
            .iter()
            .map(|it| moved_symbol(file, it, globals, place));
        out.add(
            Table::Symbols,
            object::pod::bytes_of_slice(&Vec::from_iter(symbols)),
        );
        out.add(Table::IndirectSymbols, file.indirect_symbols()?);
        if let Some(table) =
            file.command::<SymtabCommand<object::LittleEndian>>(&[macho::LC_SYMTAB])?
        {
            out.add(
                Table::Strings,
                file.bytes(table.stroff.get(LE), table.strsize.get(LE).into())?,
            );
        }
        out.bytes.resize(out.bytes.len().next_multiple_of(16), 0);
        Ok(out)
    }

    fn add(&mut self, table: Table, bytes: &[u8]) {
        let (offset, size) = (self.end(), bytes.len().next_multiple_of(8));
        self.bytes.extend(bytes);
        self.bytes.resize((offset - self.start) as usize + size, 0);
        self.places.insert(table, [offset as u32, size as u32]);
    }

    fn copy(&mut self, file: &File, kind: LoadCommandType) -> Result<()> {
        self.add(Table::Of(kind), file.table(kind)?.unwrap_or_default());
        Ok(())
    }

    /// An offset in the file.
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Gives the signature its place, and returns the segment's size.
    pub fn reserve_signature(&mut self, size: usize) -> Result<u64> {
        let end = u32::try_from(self.end() + size as u64);
        let end = end.or(Err(Error::Limit("a Mach-O image may be 4 GiB".into())))?;
        (self.places).insert(
            Table::Of(macho::LC_CODE_SIGNATURE),
            [self.end() as u32, size as u32],
        );
        Ok(u64::from(end) - self.start)
    }

    /// Its offset in the file, and its size.
    pub fn place_of(&self, table: Table) -> [u32; 2] {
        self.places.get(&table).copied().unwrap_or_default()
    }
}

fn function_starts(file: &File, place: &Placement) -> Result<Vec<u8>> {
    let (mut table, mut last) = (Vec::new(), place.header);
    for start in read::function_starts(file)? {
        push_number(&mut table, (start - last) as u64);
        last = start;
    }
    table.extend((!table.is_empty()).then_some(0));
    Ok(table)
}

fn data_in_code(file: &File, place: &Placement) -> Result<Vec<u8>> {
    let mut table = Vec::new();
    for mut entry in read::data_in_code_entries(file)?.iter().copied() {
        entry.offset.set(LE, place.offset(entry.offset.get(LE)));
        table.extend(bytes_of(&entry));
    }
    Ok(table)
}

fn moved_symbol(file: &File, symbol: &Symbol, globals: &Globals, place: &Placement) -> Symbol {
    let addressed = [macho::N_FUN, macho::N_STSYM, macho::N_LCSYM, macho::N_BNSYM];
    let is_address = (symbol.stab()).map_or(symbol.is_definition(), |it| addressed.contains(&it));
    let (mut moved, old) = (*symbol, Address(symbol.n_value(LE)));
    if old == file.base && file.name_of(symbol).starts_with(b"_mh_") {
        moved.n_value.set(LE, place.address(place.header).0);
    } else if is_address && symbol.n_sect != 0 {
        let new = globals.place_of(old);
        moved.n_value.set(LE, place.address(new).0);
        // The slots of moved variables are in the first section that is added at the end.
        let last = file.sections().count();
        let number = if new == old {
            symbol.n_sect.into()
        } else {
            last + 1
        };
        moved.n_sect = (number + FRONT_SECTIONS) as u8;
    }
    moved
}
