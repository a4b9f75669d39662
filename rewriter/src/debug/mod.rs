//! What DWARF says about functions and their variables.
//!
//! Only what is certain is kept. Whatever is damaged, unusual or contradictory is left out, and
//! the code that it describes is then treated as if it had been stripped.

mod functions;
mod producer;
#[cfg(test)]
mod tests;
mod types;
mod units;

use std::borrow::Cow;
use std::ops::Range;

use gimli::{DwarfSections, EndianSlice, LittleEndian};
use rayon::prelude::*;
use weavec_arch::{Address, Convention, Register};

pub use types::Element;
use types::Type;

pub type Sections<'a> = DwarfSections<Cow<'a, [u8]>>;

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

#[derive(Default)]
pub struct DebugInfo {
    /// Sorted by entry point.
    functions: Vec<(Address, DebugFunction)>,
    /// Sorted by address.
    variables: Vec<Variable>,
}

/// A variable at a fixed address.
pub struct Variable {
    pub address: Address,
    pub name: String,
    /// `None` if its size is not known.
    pub kind: Option<Type>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugFunction {
    pub name: String,
    /// The compiler, where its records say that it did not optimise this function. GCC's do not
    /// always show an `optimize` attribute, so the code must also have a frame pointer.
    pub unoptimised: Option<Compiler>,
    /// Its own and those of what was inlined into it, as far as they live whole at one fixed
    /// place in the frame.
    pub locals: Vec<Local>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Clang,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Local {
    pub name: String,
    /// Never zero.
    pub size: u64,
    pub base: LocalBase,
    pub offset: i64,
    /// An array, structure, class or union.
    pub is_aggregate: bool,
    /// The code of the innermost block that declares it.
    pub scope: Vec<Range<Address>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalBase {
    /// The canonical frame address.
    Cfa,
    /// What the frame or stack pointer holds once the prologue has run.
    Register(Register),
}

impl DebugInfo {
    /// `shared` is the supplementary file, into which `dwz` moves what several files repeat.
    pub fn read(own: &Sections, shared: Option<&Sections>, convention: &Convention) -> Self {
        let dwarf = own.borrow_with_sup(shared, |bytes| Reader::new(bytes, LittleEndian));
        let units = units::Units::new(&dwarf);
        let (all, variables): (Vec<_>, Vec<_>) = (units.own().into_par_iter())
            .filter_map(|unit| functions::in_unit(&units, unit, convention))
            .map(|unit| (unit.functions, unit.variables))
            .unzip();
        let mut variables = Vec::from_iter(variables.into_iter().flatten());
        variables.sort_by_key(|it| it.address);
        let mut all = Vec::from_iter(all.into_iter().flatten());
        all.par_sort_by_key(|(entry, _)| *entry);

        // A linker that folds functions leaves several descriptions of one address.
        let disputed = (all.windows(2))
            .filter(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1)
            .map(|pair| pair[0].0);
        let disputed = crate::program::Addresses::from_iter(disputed);
        all.dedup_by_key(|(entry, _)| *entry);
        all.retain(|(entry, _)| !disputed.contains(*entry));
        Self {
            functions: all,
            variables,
        }
    }

    pub fn function(&self, entry: Address) -> Option<&DebugFunction> {
        let index = self.functions.binary_search_by_key(&entry, |it| it.0);
        index.ok().map(|index| &self.functions[index].1)
    }

    /// Those that start in `range`.
    pub fn variables_in(&self, range: Range<Address>) -> &[Variable] {
        let before = |end| self.variables.partition_point(|it| it.address < end);
        (self.variables.get(before(range.start)..before(range.end))).unwrap_or_default()
    }

    pub fn describes_data_at(&self, address: Address) -> bool {
        let last = self.variables_in(Address(0)..address + 1).last();
        last.is_some_and(|it| it.kind.is_some_and(|kind| address < it.address + kind.size))
    }
}
