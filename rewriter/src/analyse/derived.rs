//! Follows an address from the instruction that forms it to all that is derived from it.
//!
//! Where immediates are short, compilers form a base and add the rest later. The sum may name
//! anything near: another local, an argument, or another global.

use std::collections::HashSet;

use weavec_arch::{Architecture, Flow, Instruction, Operand, Operation, Register, RegisterSet};

use super::Function;

/// How many steps a function may take, for each of its instructions.
const BUDGET: usize = 256;

/// A register's value, from whatever origin the caller counts.
#[derive(Clone, Copy)]
pub struct Value {
    pub offset: i64,
    /// Something unknown has been added.
    pub is_indexed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Derivation {
    /// This many bytes are touched there.
    Access(u16),
    Sum,
    /// The instruction with this index takes the value where it cannot be followed.
    Lost(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Register(Register),
    /// A word of the frame, by the register and displacement that name it.
    Slot(Register, i32),
}

pub struct Tracer<'a> {
    function: &'a Function<'a>,
    /// Where an indirect jump may go.
    labels: Vec<usize>,
    budget: usize,
    follows_spills: bool,
}

impl<'a> Tracer<'a> {
    pub fn new(function: &'a Function<'a>, follows_spills: bool) -> Self {
        let all = 0..function.instructions.len();
        Self {
            function,
            budget: BUDGET * all.len(),
            labels: all.filter(|&index| function.is_orphan(index)).collect(),
            follows_spills,
        }
    }

    /// What may come of the `value` that instruction `from` leaves in `register`. `None` if that
    /// takes too long to find.
    pub fn follow<A: Architecture>(
        &mut self,
        from: usize,
        register: Register,
        value: Value,
    ) -> Option<Vec<(Value, Derivation)>> {
        let function = self.function;
        let start = |index| (index, Place::Register(register), value);
        let mut pending = Vec::from_iter(function.next(from).map(start));
        let (mut seen, mut found, mut holders) = (HashSet::new(), Vec::new(), Vec::new());
        while let Some((index, place, value)) = pending.pop() {
            if !seen.insert((index, place)) {
                continue;
            }
            self.budget = self.budget.checked_sub(1)?;
            holders.clear();
            match place {
                Place::Register(held) => {
                    self.step::<A>(index, held, value, &mut holders, &mut found)
                }
                Place::Slot(..) => holders.extend(
                    (after_slot::<A>(&function.instructions[index], place)
                        .into_iter()
                        .flatten())
                    .map(|place| (place, value)),
                ),
            }
            let unknown = match function.instructions[index].flow {
                Flow::IndirectJump => &self.labels[..],
                _ => &[],
            };
            for next in function.successors(index).chain(unknown.to_vec()) {
                pending.extend(holders.iter().map(|&(place, value)| (next, place, value)));
            }
        }
        Some(found)
    }

    /// Adds the places that hold the value, or a sum of it, after one instruction.
    fn step<A: Architecture>(
        &self,
        index: usize,
        held: Register,
        value: Value,
        holders: &mut Vec<(Place, Value)>,
        found: &mut Vec<(Value, Derivation)>,
    ) {
        let instruction = &self.function.instructions[index];
        let plus = |operand: Operand| Value {
            offset: value.offset + i64::from(operand.displacement),
            is_indexed: value.is_indexed || operand.index.is_some(),
        };
        if let Some(access) = (instruction.access).filter(|it| it.operand.base == Some(held)) {
            found.push((plus(access.operand), Derivation::Access(access.size)));
        }
        let sum = match instruction.operation {
            Operation::Compute { to, value } if value.registers().contains(held) => {
                Some((to, plus(value)))
            }
            Operation::Writeback { base, by } if base == held => {
                Some((base, plus(Operand::at(base, by))))
            }
            Operation::Select { to, .. } if instruction.values.contains(held) => Some((to, value)),
            _ => None,
        };
        if let Some((to, sum)) = sum.filter(|it| it.0 != A::CONVENTION.stack_pointer) {
            holders.push((Place::Register(to), sum));
            let is_copy = (sum.offset, sum.is_indexed) == (value.offset, value.is_indexed);
            found.extend((!is_copy).then_some((sum, Derivation::Sum)));
        } else if instruction.values.contains(held) {
            // Of a pair, it may be either half.
            match slots::<A>(instruction, true).filter(|_| self.follows_spills) {
                Some(slots) => holders.extend(slots.into_iter().flatten().map(|it| (it, value))),
                None => found.push((value, Derivation::Lost(index))),
            }
        }
        let kept = match instruction.flow.is_call() {
            true => A::CONVENTION.callee_saved,
            false => !instruction.changes,
        };
        holders.extend(
            kept.contains(held)
                .then_some((Place::Register(held), value)),
        );
    }
}

/// The one or two whole words of the frame that an instruction stores, or else loads.
fn slots<A: Architecture>(instruction: &Instruction, store: bool) -> Option<[Option<Place>; 2]> {
    let bases = RegisterSet::from(A::CONVENTION.stack_pointer) | A::CONVENTION.frame_pointer;
    let access = (instruction.access).filter(|it| it.store == store && it.size % 8 == 0)?;
    let (base, displacement) = (access.operand.base?, access.operand.displacement);
    let slot = |word: u16| Place::Slot(base, displacement + 8 * i32::from(word));
    (bases.contains(base) && access.operand.index.is_none())
        .then(|| [0, 1].map(|word| (8 * word < access.size).then(|| slot(word))))
}

/// The places that hold what `slot` did, after an instruction.
fn after_slot<A: Architecture>(instruction: &Instruction, slot: Place) -> [Option<Place>; 2] {
    let half = |store| (slots::<A>(instruction, store)?.iter()).position(|it| *it == Some(slot));
    let loaded = match (instruction.operation, half(false)) {
        (Operation::Load { to }, Some(0)) => Some(to),
        (Operation::LoadPair(both), Some(half)) => Some(both[half]),
        _ => None,
    };
    [
        half(true).is_none().then_some(slot),
        loaded.map(Place::Register),
    ]
}
