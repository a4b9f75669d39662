//! Collects one unit's functions and variables.

use std::ops::Range;

use gimli::constants::*;
use gimli::{AttributeValue, Operation, UnitRef};
use weavec_arch::{Address, Convention};

use super::types::Types;
use super::units::Units;
use super::{
    Compiler, DebugFunction, DebugInfo, Entry, Local, LocalBase, Reader, Variable, producer,
};

/// Clang gives every function of an optimised unit one of these, from DWARF 4 on.
const ALL_CALLS: [DwAt; 2] = [DW_AT_call_all_calls, DW_AT_GNU_all_call_sites];

/// Where a variable lives.
enum Home {
    Frame(LocalBase, i64),
    /// In memory, but not at a fixed place in the frame.
    Memory,
    /// In a register, in pieces, or in different places at different times.
    Optimised,
    Nowhere,
}

/// A function or block whose children are being read.
struct Scope {
    depth: isize,
    /// `None` within a declaration or an abstract instance, which have no frame.
    function: Option<usize>,
    code: Vec<Range<Address>>,
}

struct Found {
    entry: Address,
    frame_base: Option<LocalBase>,
    function: DebugFunction,
}

struct Collector<'u, 'a> {
    units: &'u Units<'a>,
    convention: &'u Convention,
    index: usize,
    unit: UnitRef<'u, Reader<'a>>,
    types: Types<'u, 'a>,
    compiler: Option<Compiler>,
    scopes: Vec<Scope>,
    found: Vec<Found>,
    variables: Vec<Variable>,
}

/// Not yet sorted. `None` if the unit is damaged, or is not in a language of C's family.
pub fn in_unit(units: &Units, index: usize, convention: &Convention) -> Option<DebugInfo> {
    let unit = units.get(index)?;
    let mut entries = unit.entries();
    let root = entries.next_dfs().ok()??;
    let AttributeValue::Language(language) = root.attr_value(DW_AT_language)? else {
        return None;
    };
    producer::is_like_c(language).then_some(())?;
    let producer = units.text(index, root, DW_AT_producer);
    let mut collector = Collector {
        units,
        convention,
        index,
        unit,
        types: Types::new(units),
        compiler: (producer.filter(|_| unit.header.version() >= 4))
            .and_then(|it| producer::if_not_optimising(&it)),
        scopes: Vec::new(),
        found: Vec::new(),
        variables: Vec::new(),
    };
    while let Some(entry) = entries.next_dfs().ok()? {
        collector.visit(entry)?;
    }
    let found = collector.found.into_iter();
    Some(DebugInfo {
        functions: found.map(|it| (it.entry, it.function)).collect(),
        variables: collector.variables,
    })
}

impl<'a> Collector<'_, 'a> {
    fn visit(&mut self, entry: &Entry<'a>) -> Option<()> {
        let depth = entry.depth();
        while self.scopes.pop_if(|it| it.depth >= depth).is_some() {}
        let parent = self.scopes.last().filter(|it| it.depth + 1 == depth);
        let owner = parent.and_then(|it| it.function);

        if let Some(address) = self.fixed_address(entry) {
            let (name, kind) = (self.name(entry), self.types.of(self.index, entry));
            self.variables.push(Variable {
                address,
                name,
                kind,
            });
        }
        #[allow(non_upper_case_globals, reason = "DWARF's own names")]
        match (entry.tag(), owner) {
            (DW_TAG_subprogram, _) => {
                // A nested function reaches its parent's variables from one common base.
                if let Some(owner) = owner.filter(|_| !entry.has_attr(DW_AT_declaration)) {
                    self.found[owner].function.unoptimised = None;
                }
                let code = self.code(entry)?;
                // A linker leaves discarded functions at zero.
                let start = code.first().map(|it| it.start).filter(|it| it.0 != 0);
                let function = start.map(|start| self.add_function(entry, start));
                self.enter(depth, function, code);
            }
            (DW_TAG_lexical_block | DW_TAG_inlined_subroutine, Some(_)) => {
                self.enter(depth, owner, self.code(entry)?);
            }
            (DW_TAG_GNU_formal_parameter_pack, Some(_)) => {
                self.enter(depth, owner, parent?.code.clone());
            }
            (DW_TAG_variable | DW_TAG_formal_parameter, Some(owner)) => {
                self.add_variable(entry, owner);
            }
            (DW_TAG_call_site | DW_TAG_GNU_call_site, Some(owner)) => {
                self.found[owner].function.unoptimised = None;
            }
            _ => {}
        }
        Some(())
    }

    fn enter(&mut self, depth: isize, function: Option<usize>, code: Vec<Range<Address>>) {
        self.scopes.push(Scope {
            depth,
            function,
            code,
        });
    }

    fn code(&self, entry: &Entry<'a>) -> Option<Vec<Range<Address>>> {
        // A discarded function's address may be one to which nothing can be added.
        let Ok(mut ranges) = self.unit.die_ranges(entry) else {
            return Some(Vec::new());
        };
        let mut code = Vec::new();
        while let Some(range) = ranges.next().ok()? {
            code.push(Address(range.begin)..Address(range.end));
        }
        Some(code)
    }

    fn add_function(&mut self, entry: &Entry<'a>, start: Address) -> usize {
        let frame_base = match self.operations(entry, DW_AT_frame_base).as_deref() {
            Some([Operation::CallFrameCFA]) => Some(LocalBase::Cfa),
            Some(&[Operation::Register { register }]) => self.base(register),
            _ => None,
        };
        let is_unoptimised = |compiler: &Compiler| match compiler {
            Compiler::Gcc => true,
            Compiler::Clang => {
                // Where calls push nothing, even an unoptimised leaf has no frame pointer.
                let frame_pointer = LocalBase::Register(self.convention.frame_pointer);
                !ALL_CALLS.iter().any(|&it| entry.has_attr(it))
                    && (frame_base == Some(frame_pointer) || self.convention.entry_stack_depth == 0)
            }
        };
        self.found.push(Found {
            entry: start,
            frame_base,
            function: DebugFunction {
                name: self.name(entry),
                unoptimised: self.compiler.filter(is_unoptimised),
                locals: Vec::new(),
            },
        });
        self.found.len() - 1
    }

    fn add_variable(&mut self, entry: &Entry<'a>, owner: usize) {
        match self.home(entry, self.found[owner].frame_base) {
            Home::Frame(base, offset) => {
                let kind = self.types.of(self.index, entry);
                if let Some(kind) = kind.filter(|it| it.size > 0 && !it.is_flexible) {
                    let local = Local {
                        name: self.name(entry),
                        size: kind.size,
                        base,
                        offset,
                        is_aggregate: kind.is_aggregate,
                        scope: (self.scopes.last()).map_or(Vec::new(), |it| it.code.clone()),
                    };
                    self.found[owner].function.locals.push(local);
                }
            }
            Home::Memory => {}
            // Clang gives a variable-length array a location list at every level.
            Home::Optimised if self.types.of(self.index, entry).is_none() => {}
            Home::Nowhere if entry.tag() == DW_TAG_variable => {}
            Home::Nowhere | Home::Optimised => self.found[owner].function.unoptimised = None,
        }
    }

    fn home(&self, variable: &Entry<'a>, frame_base: Option<LocalBase>) -> Home {
        if !variable.has_attr(DW_AT_location) {
            return Home::Nowhere;
        }
        let Some(operations) = self.operations(variable, DW_AT_location) else {
            return Home::Optimised;
        };
        let is_no_address = |operation: &Operation<Reader>| {
            use Operation::*;
            matches!(
                operation,
                Register { .. }
                    | Piece { .. }
                    | StackValue
                    | ImplicitValue { .. }
                    | ImplicitPointer { .. }
            )
        };
        let place = match operations[..] {
            [Operation::FrameOffset { offset }] => frame_base.zip(Some(offset)),
            [
                Operation::RegisterOffset {
                    register, offset, ..
                },
            ] => self.base(register).zip(Some(offset)),
            _ if operations.iter().any(is_no_address) => return Home::Optimised,
            _ => None,
        };
        place.map_or(Home::Memory, |(base, offset)| Home::Frame(base, offset))
    }

    fn fixed_address(&self, entry: &Entry<'a>) -> Option<Address> {
        (entry.tag() == DW_TAG_variable).then_some(())?;
        match self.operations(entry, DW_AT_location)?[..] {
            [Operation::Address { address }] => Some(Address(address)),
            [Operation::AddressIndex { index }] => self.unit.address(index).ok().map(Address),
            _ => None,
        }
    }

    /// `None` for a location list.
    fn operations(&self, entry: &Entry<'a>, name: DwAt) -> Option<Vec<Operation<Reader<'a>>>> {
        let expression = entry.attr_value(name)?.exprloc_value()?;
        let mut operations = expression.operations(self.unit.encoding());
        let all = std::iter::from_fn(|| operations.next().transpose());
        all.collect::<Result<_, _>>().ok()
    }

    fn name(&self, entry: &Entry<'a>) -> String {
        (self.units.text(self.index, entry, DW_AT_name)).unwrap_or_default()
    }

    /// Any other register holds a hidden pointer to the variable, which may be anywhere.
    fn base(&self, register: gimli::Register) -> Option<LocalBase> {
        let bases = [self.convention.frame_pointer, self.convention.stack_pointer];
        let base = bases.into_iter().find(|it| register.0 == u16::from(it.0));
        base.map(LocalBase::Register)
    }
}
