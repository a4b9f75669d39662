//! Decides how each indirect jump reaches guarded code.
//!
//! A jump through a table reads a copy of that table. Whatever is not proven of it (which table,
//! how long) is guessed, and the guess is tested as it runs, so a wrong one costs only time.

use std::collections::{BTreeMap, HashMap};

use weavec_arch::{
    Address, Architecture, Decode, Dispatch, DispatchGuard, Flow, Instruction, Operation, Role,
    TableFormat,
};

use super::Function;
use crate::lift::Lifted;
use crate::program::Program;

const LONGEST_TRACE: usize = 24;
const LONGEST_GUESSED_TABLE: u32 = 4096;

pub struct JumpTable {
    pub address: Address,
    pub format: TableFormat,
    pub targets: Vec<Address>,
}

pub enum Jump {
    /// A tail call: it goes to a function's original start, which is redirected.
    Leaves,
    /// Its target is looked up as it runs.
    Translated,
    Table {
        dispatch: Dispatch,
        load: usize,
        table: usize,
        guard: DispatchGuard,
    },
}

#[derive(Default)]
pub struct Jumps {
    /// By the index of the jump.
    pub all: BTreeMap<usize, Jump>,
    pub tables: Vec<JumpTable>,
    /// Whether any jump may need its target looked up.
    pub need_translation: bool,
}

struct Resolver<'a> {
    program: &'a Program<'a>,
    lifted: &'a Lifted,
    function: &'a Function<'a>,
    /// The instructions that form the address of constant data.
    constants: Vec<&'a Instruction>,
    tables: Vec<JumpTable>,
    known: HashMap<(Address, Option<u32>), Option<usize>>,
}

impl Jumps {
    pub fn resolve<A: Architecture>(
        program: &Program,
        lifted: &Lifted,
        function: &Function,
        decoder: &mut impl Decode,
    ) -> Self {
        let instructions = &function.instructions;
        let traces: Vec<Vec<usize>> = (0..instructions.len())
            .filter(|&index| instructions[index].flow == Flow::IndirectJump)
            .map(|jump| trace_to(function, jump))
            .collect();
        if traces.is_empty() {
            return Self::default();
        }
        // Without an unwind table its bounds are a guess, and its labels may lie beyond them.
        let is_undescribed = function.parts.iter().any(|part| part.rows.is_none());
        let has_labels = is_undescribed
            || (0..instructions.len()).any(|index| {
                function.is_orphan(index) && instructions[index].role != Role::Padding
                    || function.arrivals[index].is_label()
            });
        let forms_constant = |instruction: &&Instruction| {
            matches!(instruction.operation, Operation::Constant { .. })
                && value_of(instruction).is_some_and(|value| program.constant.contains(value))
        };
        let constants = instructions.iter().filter(forms_constant).collect();
        let mut resolver = Resolver {
            program,
            lifted,
            function,
            constants,
            tables: Vec::new(),
            known: HashMap::new(),
        };

        let mut all = BTreeMap::new();
        for trace in &traces {
            let steps: Vec<Instruction> = trace.iter().map(|&index| instructions[index]).collect();
            let jump = decoder
                .find_dispatch(&steps)
                .and_then(|found| resolver.through_table(found));
            all.insert(
                trace[trace.len() - 1],
                jump.unwrap_or_else(|| classify::<A>(&steps, has_labels)),
            );
        }
        let mut jumps = Self {
            all,
            tables: resolver.tables,
            need_translation: false,
        };
        jumps.withdraw_broken_proofs(function, &traces);
        jumps.need_translation = jumps.all.values().any(Jump::may_go_anywhere);
        jumps
    }

    /// A proof holds only if no table leads into the middle of the trace that it rests on.
    fn withdraw_broken_proofs(&mut self, function: &Function, traces: &[Vec<usize>]) {
        let mut targets: Vec<_> = self
            .tables
            .iter()
            .flat_map(|table| &table.targets)
            .collect();
        targets.sort_unstable();
        for (trace, jump) in traces.iter().zip(self.all.values_mut()) {
            let Jump::Table {
                dispatch,
                load,
                table,
                guard,
            } = jump
            else {
                continue;
            };
            let is_target = |index: usize| {
                targets
                    .binary_search(&&function.instructions[index].address)
                    .is_ok()
            };
            if (*load + 1..=trace[trace.len() - 1]).any(is_target) {
                *jump = Jump::Translated;
            } else if trace[1..].iter().copied().any(is_target) {
                let table = &self.tables[*table];
                guard.base = dispatch
                    .base
                    .map(|_| table.address.offset(-i64::from(dispatch.displacement)));
                guard.count = Some(table.targets.len() as u32);
            }
        }
    }

    pub fn any_translated(&self) -> bool {
        (self.all.values()).any(|jump| matches!(jump, Jump::Translated))
    }

    /// The jump through a table whose entry the instruction at `index` loads.
    pub fn fed_by(&self, index: usize) -> Option<usize> {
        let (&at, jump) = self.all.range(index..).next()?;
        matches!(jump, Jump::Table { load, .. } if *load == index).then_some(at)
    }
}

impl Jump {
    pub fn may_go_anywhere(&self) -> bool {
        match self {
            Self::Leaves => false,
            Self::Translated => true,
            Self::Table { guard, .. } => *guard != DispatchGuard::default(),
        }
    }
}

fn value_of(instruction: &Instruction) -> Option<Address> {
    instruction.reference.or(instruction.immediate)
}

fn trace_to(function: &Function, jump: usize) -> Vec<usize> {
    let earlier = std::iter::successors(Some(jump), |&index| function.sole_predecessor(index));
    let mut trace: Vec<usize> = earlier.take(LONGEST_TRACE).collect();
    trace.reverse();
    trace
}

/// For a jump that reads no table. It is taken for a tail call only if nothing suggests a label.
fn classify<A: Architecture>(trace: &[Instruction], has_labels: bool) -> Jump {
    let sp = A::CONVENTION.stack_pointer;
    let jump = &trace[trace.len() - 1];
    let switches_stack = trace
        .iter()
        .any(|step| step.operation == Operation::Load { to: sp });
    let source = trace
        .iter()
        .rev()
        .skip(1)
        .find(|step| step.changes.intersects(jump.reads));
    let is_computed = jump.access.is_none()
        && source.is_some_and(|source| {
            matches!(source.operation, Operation::Compute { value, .. } if value.index.is_some() || value.displacement != 0)
        });
    let is_import = jump.reference.is_some() && trace.len() == 1;
    if (has_labels || switches_stack || is_computed) && !is_import {
        Jump::Translated
    } else {
        Jump::Leaves
    }
}

impl Resolver<'_> {
    fn through_table(&mut self, dispatch: Dispatch) -> Option<Jump> {
        let proven_base = dispatch
            .base
            .map_or(Some(Address(0)), |_| dispatch.known_base);
        let bases = proven_base.map_or_else(|| self.likely_bases(&dispatch), |base| vec![base]);
        let (base, table) = bases.into_iter().find_map(|base| {
            Some((
                base,
                self.table(base.offset(dispatch.displacement.into()), &dispatch)?,
            ))
        })?;
        let count = self.tables[table].targets.len() as u32;
        let guard = DispatchGuard {
            base: proven_base.is_none().then_some(base),
            count: (dispatch.known_count != Some(count)).then_some(count),
        };
        Some(Jump::Table {
            dispatch,
            load: self.function.index_of(dispatch.load)?,
            table,
            guard,
        })
    }

    /// Addresses that went to the base register come first, the nearest before the load foremost.
    fn likely_bases(&self, dispatch: &Dispatch) -> Vec<Address> {
        let mut sources = self.constants.clone();
        sources.sort_by_key(|source| {
            (
                !source.changes.includes(dispatch.base.into()),
                (dispatch.load - source.address) as u64,
            )
        });
        sources.into_iter().filter_map(value_of).collect()
    }

    fn table(&mut self, address: Address, dispatch: &Dispatch) -> Option<usize> {
        let key = (address, dispatch.known_count);
        if let Some(&table) = self.known.get(&key) {
            return table.filter(|&table| self.tables[table].format == dispatch.format);
        }
        let format = dispatch.format;
        let mut targets = Vec::new();
        for index in 0..dispatch.known_count.unwrap_or(LONGEST_GUESSED_TABLE) {
            let slot = address + u64::from(index) * format.entry_size();
            let starts_other_data = index > 0
                && dispatch.known_count.is_none()
                && self.lifted.references.contains(slot);
            match self.entry(address, slot, format) {
                Some(target) if !starts_other_data => targets.push(target),
                _ => break,
            }
        }
        let table = (!targets.is_empty()).then(|| {
            self.tables.push(JumpTable {
                address,
                format,
                targets,
            });
            self.tables.len() - 1
        });
        self.known.insert(key, table);
        table
    }

    fn entry(&self, table: Address, slot: Address, format: TableFormat) -> Option<Address> {
        if !self.program.constant.contains(slot) {
            return None;
        }
        let target = match format {
            TableFormat::Absolute => self.program.code_pointer_at(slot)?,
            TableFormat::Relative => {
                table.offset(i32::from_le_bytes(self.program.segments.read(slot)?).into())
            }
        };
        // Impossible cases point just past their part, and cold ones at the start of another.
        let is_part_edge = |address| {
            self.lifted
                .part_at(address)
                .map(|part| &self.lifted.parts[part])
        };
        let is_target = self.function.index_of(target).is_some()
            || format == TableFormat::Absolute
            || is_part_edge(target)
                .is_some_and(|part| part.range.start == target || part.survey.starts_in_frame)
            || is_part_edge(target.offset(-1)).is_some_and(|part| part.range.end == target);
        is_target.then_some(target)
    }
}
