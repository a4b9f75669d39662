//! Follows the stack pointer through a function, and checks the result against its unwind table.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use weavec_arch::{
    Address, Architecture, Decode, Flow, Instruction, Operand, Operation, Role, StackAllocation,
};

use super::Obstacle;
use crate::analyse::{Analysis, Function, FunctionPart, Jump};
use crate::lift::Lifted;

/// Frames are refused well before their offsets could overflow an instruction.
const DEEPEST: i64 = 1 << 28;

/// How an instruction sets the stack pointer.
#[derive(Clone, Copy, PartialEq)]
pub enum Movement {
    None,
    By(i64),
    /// From the frame pointer, to this offset.
    To(i64),
    Allocate,
    /// To a value saved before an allocation.
    Restore,
}

#[derive(Clone)]
pub struct Depths {
    pub entry: usize,
    pub is_leaf: bool,
    /// It is known that no outgoing argument lies among the locals.
    pub has_floor: bool,
    /// The stack pointer's offset on reaching each instruction, not counting allocations.
    pub at: Vec<Option<i64>>,
    pub movements: Vec<Movement>,
    /// The lowest saved register.
    pub saves: i64,
    /// The stack pointer's offset between the prologue and the epilogue, with no argument pushed.
    pub body: i64,
    /// By the instruction that sets the stack pointer. Their indices are the function's.
    pub allocations: BTreeMap<usize, StackAllocation>,
}

impl Depths {
    pub fn follow<A: Architecture>(
        lifted: &Lifted,
        analysis: &Analysis,
        decoder: &mut impl Decode,
    ) -> Result<Self, Obstacle> {
        let function = analysis.function;
        let on_entry = -A::CONVENTION.entry_stack_depth;
        let mut saves = on_entry;
        for part in &function.parts {
            let rows = part.rows.as_ref().ok_or(Obstacle::NoUnwindTable)?;
            saves = saves.min(rows.lowest_save().ok_or(Obstacle::StackPointer)?);
        }
        let mut depths = Self {
            entry: sole_entry(lifted, analysis)?,
            is_leaf: function
                .instructions
                .iter()
                .all(|step| !step.flow.is_call()),
            has_floor: false,
            at: vec![None; function.instructions.len()],
            movements: Vec::with_capacity(function.instructions.len()),
            saves,
            body: saves,
            allocations: BTreeMap::new(),
        };
        for block in analysis.graph.code_blocks() {
            for index in block.instructions.clone() {
                let movement =
                    depths.movement::<A>(function, block.instructions.clone(), index, decoder)?;
                depths.movements.push(movement);
            }
        }
        if depths.allocations.is_empty() && depths.movements.contains(&Movement::Restore) {
            return Err(Obstacle::StackPointer);
        }

        depths.spread::<A>(analysis, depths.entry, on_entry, None)?;
        depths.body = depths.find_body::<A>(function);
        for index in 0..depths.at.len() {
            if depths.at[index].is_none() && function.instructions[index].role != Role::Padding {
                let offset = described_offset::<A>(function, index).unwrap_or(depths.body);
                depths.spread::<A>(analysis, index, offset, Some(depths.body))?;
            }
        }
        depths.check_exits::<A>(analysis)?;
        Ok(depths)
    }

    /// The stack pointer's offset after an instruction that it is known before.
    pub fn after(&self, index: usize) -> Option<i64> {
        let before = self.at[index]?;
        Some(match self.movements[index] {
            Movement::None | Movement::Allocate => before,
            Movement::By(distance) => before + distance,
            Movement::To(offset) => offset,
            Movement::Restore => self.body,
        })
    }

    fn movement<A: Architecture>(
        &mut self,
        function: &Function,
        block: Range<usize>,
        index: usize,
        decoder: &mut impl Decode,
    ) -> Result<Movement, Obstacle> {
        let (sp, fp) = (A::CONVENTION.stack_pointer, A::CONVENTION.frame_pointer);
        let instruction = &function.instructions[index];
        let frame_pointer = match function.cfa(index) {
            Some((register, offset)) if register == fp => Some(-offset),
            Some((register, _)) if register == sp => None,
            _ => return Err(Obstacle::StackPointer),
        };
        if !instruction.changes.contains(sp) || instruction.flow != Flow::Next {
            return Ok(Movement::None);
        }
        match (instruction.operation, frame_pointer) {
            (Operation::Push(from), _) if from != Some(sp) => return Ok(Movement::By(-8)),
            (Operation::Pop(to), _) if to != Some(sp) => return Ok(Movement::By(8)),
            (Operation::Writeback { base, by }, _) if base == sp => {
                return Ok(Movement::By(by.into()));
            }
            (Operation::Compute { value, .. }, _) if value.registers() == sp.into() => {
                return Ok(Movement::By(value.displacement.into()));
            }
            // Where immediates are short, a large frame's size comes in a register.
            (_, None)
                if A::CONVENTION.entry_stack_depth == 0 && instruction.values.contains(sp) =>
            {
                let offsets = [index, index + 1].map(|at| {
                    described_offset::<A>(function, at.min(function.instructions.len() - 1))
                });
                return match offsets {
                    [Some(from), Some(to)] if from != to => Ok(Movement::By(to - from)),
                    _ => Err(Obstacle::StackPointer),
                };
            }
            (_, None) => return Err(Obstacle::StackPointer),
            (Operation::Compute { value, .. }, Some(offset))
                if value == Operand::at(fp, value.displacement) =>
            {
                return Ok(Movement::To(offset + i64::from(value.displacement)));
            }
            // It takes the frame down, and the frame pointer with it.
            (_, Some(offset)) if instruction.overwrites.contains(fp) => {
                return Ok(Movement::To(offset + 8));
            }
            _ => {}
        }

        const NEARBY: usize = 48;
        let start = block.start.max(index.saturating_sub(NEARBY));
        let trace = &function.instructions[start..block.end.min(index + NEARBY)];
        if let Some(mut allocation) = decoder.find_allocation(trace, index - start) {
            allocation.subtraction += start;
            allocation
                .request
                .iter_mut()
                .for_each(|(at, ..)| *at += start);
            self.allocations.insert(index, allocation);
            Ok(Movement::Allocate)
        } else if restores::<A>(instruction, &trace[..index - start]) {
            Ok(Movement::Restore)
        } else {
            Err(Obstacle::StackPointer)
        }
    }

    /// Until `body` is known, nothing is followed past a restore.
    fn spread<A: Architecture>(
        &mut self,
        analysis: &Analysis,
        start: usize,
        offset: i64,
        body: Option<i64>,
    ) -> Result<(), Obstacle> {
        let function = analysis.function;
        // A call may not return, so what follows one goes last, and yields to any other way in.
        let mut pending = VecDeque::from([(start, offset, true)]);
        while let Some((index, offset, certain)) = pending.pop_front() {
            let known = self.at[index].or(described_offset::<A>(function, index));
            if known.is_some_and(|known| known != offset) || !(-DEEPEST..=0).contains(&offset) {
                if certain {
                    return Err(Obstacle::StackPointer);
                }
                continue;
            }
            if self.at[index].replace(offset).is_some()
                || self.movements[index] == Movement::Restore && body.is_none()
            {
                continue;
            }
            let after = self.after(index).unwrap_or(offset);
            match function.next(index) {
                Some(next) if !function.instructions[index].flow.is_call() => {
                    pending.push_front((next, after, true))
                }
                Some(next) if !function.arrivals[next].external => {
                    pending.push_back((next, after, false))
                }
                _ => {}
            }
            function.targets[index]
                .inspect(|&target| pending.push_front((target as usize, after, true)));
            if let Some(Jump::Table { table, .. }) = analysis.jumps.all.get(&index) {
                // Impossible cases may point anywhere.
                let targets = analysis.jumps.tables[*table]
                    .targets
                    .iter()
                    .filter_map(|&to| function.index_of(to));
                pending.extend(
                    targets
                        .filter(|&to| self.at[to].is_none())
                        .map(|to| (to, after, false)),
                );
            }
        }
        Ok(())
    }

    /// The shallowest depth at which the function uses its locals, pushes, calls or allocates.
    fn find_body<A: Architecture>(&self, function: &Function) -> i64 {
        let in_body = (0..self.at.len()).filter_map(|index| {
            let (offset, instruction) = (self.at[index]?, &function.instructions[index]);
            let local = instruction
                .access
                .and_then(|access| self.offset_of::<A>(function, index, &access.operand));
            let uses_local = local.is_some_and(|local| local < self.saves)
                && instruction.operation != Operation::Touch;
            let pushes_argument = matches!(instruction.operation, Operation::Push(_));
            let needs_frame =
                (instruction.flow.is_call() || pushes_argument) && offset < self.saves;
            (uses_local || needs_frame || self.movements[index] == Movement::Allocate)
                .then_some(offset)
        });
        let deepest = self.at.iter().flatten().copied().min();
        in_body
            .max()
            .or(deepest)
            .unwrap_or(self.saves)
            .min(self.saves)
    }

    /// Where an operand that is based on the stack or frame pointer points, less any index.
    pub fn offset_of<A: Architecture>(
        &self,
        function: &Function,
        index: usize,
        operand: &Operand,
    ) -> Option<i64> {
        let base = match operand.base? {
            base if base == A::CONVENTION.stack_pointer => self.at[index]?,
            base => {
                -function
                    .cfa(index)
                    .filter(|(register, _)| *register == base)?
                    .1
            }
        };
        Some(base + i64::from(operand.displacement))
    }

    /// Control may leave for other code only with the frame taken down.
    fn check_exits<A: Architecture>(&self, analysis: &Analysis) -> Result<(), Obstacle> {
        let function = analysis.function;
        let on_entry = Some(-A::CONVENTION.entry_stack_depth);
        for (index, instruction) in function.instructions.iter().enumerate() {
            if leaves(analysis, index) && self.at[index] != on_entry {
                return Err(Obstacle::SharedFrame);
            }
            let falls_out = instruction.flow.continues() && function.next(index).is_none();
            if falls_out && !instruction.flow.is_call() && instruction.role != Role::Padding {
                return Err(Obstacle::SharedFrame);
            }
        }
        Ok(())
    }
}

/// Whether the instruction may return, or jump to another function.
pub fn leaves(analysis: &Analysis, index: usize) -> bool {
    let function = analysis.function;
    // A jump to the very end of a part is one that the compiler knew to be impossible.
    let is_outside = |&target: &Address| {
        let last_of = |part: &FunctionPart| {
            function.instructions[..part.instructions.end]
                .last()
                .map(Instruction::end)
        };
        function.index_of(target).is_none()
            && function
                .parts
                .iter()
                .all(|part| last_of(part) != Some(target))
    };
    match (
        function.instructions[index].flow,
        analysis.jumps.all.get(&index),
    ) {
        (Flow::Return, _) | (_, Some(Jump::Leaves)) => true,
        (Flow::Jump(_) | Flow::Branch(_), _) => function.targets[index].is_none(),
        (_, Some(Jump::Table { table, .. })) => {
            analysis.jumps.tables[*table].targets.iter().any(is_outside)
        }
        _ => false,
    }
}

fn described_offset<A: Architecture>(function: &Function, index: usize) -> Option<i64> {
    function
        .cfa(index)
        .filter(|(register, _)| *register == A::CONVENTION.stack_pointer)
        .map(|(_, offset)| -offset)
}

/// Whether the stack pointer takes a value that was only loaded or copied on the way.
fn restores<A: Architecture>(instruction: &Instruction, earlier: &[Instruction]) -> bool {
    match instruction.operation {
        Operation::Load { .. } => true,
        Operation::Compute {
            value:
                Operand {
                    base: Some(from),
                    index: None,
                    displacement: 0,
                    ..
                },
            ..
        } => {
            let source = earlier.iter().rposition(|step| step.changes.contains(from));
            from == A::CONVENTION.stack_pointer
                || source.is_none_or(|source| restores::<A>(&earlier[source], &earlier[..source]))
        }
        _ => false,
    }
}

/// The only way into the function, other than unwinding.
fn sole_entry(lifted: &Lifted, analysis: &Analysis) -> Result<usize, Obstacle> {
    let function = analysis.function;
    let mut entries = Vec::new();
    for part in function.parts.iter().map(|part| &lifted.parts[part.index]) {
        entries.extend(lifted.callable_entries(part));
        entries.extend(lifted.call_targets.within(part.range.clone()));
        // A label may be resumed at with a stack pointer that was saved beside it.
        let has_labels = lifted
            .references
            .within(part.range.clone())
            .iter()
            .any(|&label| label != part.range.start);
        if !part.survey.is_clean || has_labels {
            return Err(Obstacle::SharedFrame);
        }
    }
    entries.dedup();
    // A cold part that is entered before the frame is made looks like a function's start.
    entries.retain(|&address| {
        function.index_of(address).is_none_or(|index| {
            function.arrivals[index].jumps == 0
                || function.parts.len() == 1
                || lifted.call_targets.contains(address)
        })
    });
    match entries[..] {
        [entry] if function.is_whole => function.index_of(entry).ok_or(Obstacle::SharedFrame),
        _ => Err(Obstacle::SharedFrame),
    }
}
