//! Gives each copy the name of its original.

use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind, elf};
use weavec_arch::Address;

use super::Copies;
use crate::Format;
use crate::elf::debug::Elf;
use crate::elf::{File, LE, Symbol};
use crate::program::{Program, size};

/// The extent and name of each stretch of guarded code that comes from one function.
pub struct Symbols(Vec<(Range<Address>, Vec<u8>)>);

/// `None` for a function that only its unwind entry tells of.
type Function<'a> = (Range<Address>, Option<&'a [u8]>);

/// By address, with one name for each.
fn functions<'a>(file: &File<'a>, debug: Option<&'a [u8]>, program: &Program) -> Vec<Function<'a>> {
    let debug = debug.and_then(|bytes| Elf::parse(bytes).ok());
    let separate = (debug.iter().flat_map(|it| it.symbols()))
        .filter(|it| it.kind() == SymbolKind::Text && it.is_definition())
        .filter_map(|it| {
            let (start, end) = (it.address(), it.address().checked_add(it.size())?);
            Some((it.name_bytes().ok()?, Address(start)..Address(end)))
        });
    let named = file.function_symbols().into_iter().chain(separate);
    let mut all = Vec::from_iter(named.map(|(name, extent)| (extent, Some(name))));
    all.extend(program.frames.all.iter().map(|it| (it.range.clone(), None)));
    all.sort_by_key(|(extent, name)| (extent.start, name.map_or(usize::MAX, <[u8]>::len)));
    all.dedup_by(|other, first| {
        let is_alias = other.0.start == first.0.start;
        if is_alias {
            first.0.end = first.0.end.max(other.0.end);
        }
        is_alias
    });
    all
}

impl Symbols {
    pub(super) fn of_copies(
        file: &File,
        debug: Option<&[u8]>,
        program: &Program,
        copies: Copies,
    ) -> Self {
        let functions = functions(file, debug, program);
        let (mut all, mut current) = (Vec::<(Range<Address>, _)>::new(), None::<&Function>);
        for (start, run) in copies.runs() {
            let (original, end) = (Address(run.original), start + run.length.into());
            let holds = |function: &&Function| function.0.contains(&original);
            if let Some((extent, _)) = current.filter(holds).and(all.last_mut()) {
                extent.end = end;
                continue;
            }
            let before = &functions[..functions.partition_point(|it| it.0.start <= original)];
            current = before.last().filter(holds);
            all.extend(current.map(|(extent, name)| {
                let unnamed = || format!("function_{:#x}", extent.start.0).into_bytes();
                (start..end, name.map_or_else(unnamed, <[u8]>::to_vec))
            }));
        }
        Self(all)
    }

    /// They are weak and hidden, so that they can follow the others and no index changes.
    pub fn append_to(&self, table: &mut Vec<u8>, names: &mut Vec<u8>, section: u16) {
        for (extent, name) in &self.0 {
            let mut symbol = Symbol {
                st_info: elf::STB_WEAK | elf::STT_FUNC,
                ..Symbol::default()
            };
            symbol.st_name.set(LE, names.len() as u32);
            symbol.st_other = symbol.st_other.with_visibility(elf::STV_HIDDEN);
            symbol.st_shndx.set(LE, elf::SymbolSection(section));
            symbol.st_value.set(LE, extent.start.0);
            symbol.st_size.set(LE, size(extent));
            names.extend(name.iter().chain(&[0]));
            table.extend(object::pod::bytes_of(&symbol));
        }
    }
}
