//! Turns a frame's new layout into changes to its instructions.
//!
//! The frame is *grown* wherever the stack pointer is at the body's depth or lower. The
//! instruction that takes it there also makes the gaps and poisons them, and the one that takes it
//! back clears them.

use std::collections::BTreeMap;

use weavec_arch::{Architecture, Flow, FrameStep, Operand, Operation, Register};

use super::allocations::Allocator;
use super::depth::{Depths, Movement, leaves};
use super::layout::Layout;
use super::references::{Reference, Use};
use super::{Edit, Obstacle, add};
use crate::analyse::Analysis;

struct Editor<'a> {
    analysis: &'a Analysis<'a>,
    depths: &'a Depths,
    layout: &'a Layout,
    sp: Register,
    allocations: Option<Allocator<'a>>,
    edits: BTreeMap<usize, Edit>,
}

/// The edits, and the frame's growth on reaching each instruction.
pub fn plan<A: Architecture>(
    analysis: &Analysis,
    depths: &Depths,
    references: &[Reference],
    layout: &Layout,
) -> Result<(BTreeMap<usize, Edit>, Vec<i32>), Obstacle> {
    let function = analysis.function;
    let allocations = Allocator::new::<A>(analysis, depths, layout, 0)?;
    let mut editor = Editor {
        analysis,
        depths,
        layout,
        sp: A::CONVENTION.stack_pointer,
        allocations,
        edits: BTreeMap::new(),
    };

    let mut growth: Vec<i32> = depths
        .at
        .iter()
        .map(|&at| editor.growth_at(at) as i32)
        .collect();
    let is_grown_throughout = growth[depths.entry] != 0;
    if is_grown_throughout {
        editor.grow_on_entry()?;
        growth[depths.entry] = 0;
    }
    for index in 0..function.instructions.len() {
        editor.follow_movement(index)?;
    }
    for (reference, &anchor) in references.iter().zip(&layout.anchors) {
        let is_grown = editor.growth_at(depths.at[reference.index]) != 0;
        let is_access = matches!(reference.usage, Use::Direct { .. } | Use::Indexed { .. });
        if is_grown || !is_access || layout.shift(anchor) == 0 {
            editor.move_reference(reference, anchor)?;
        } else if function.instructions[reference.index].operation != Operation::Touch {
            return Err(Obstacle::StackPointer);
        }
    }
    if let Some(allocations) = &editor.allocations {
        allocations.surround_all(&mut editor.edits)?;
    }
    Ok((editor.edits, growth))
}

impl Editor<'_> {
    fn growth_at(&self, offset: Option<i64>) -> i64 {
        if offset.is_some_and(|offset| offset <= self.depths.body) {
            self.layout.growth()
        } else {
            0
        }
    }

    fn edit(&mut self, index: usize) -> &mut Edit {
        self.edits.entry(index).or_default()
    }

    /// Fills the redzones, from a stack pointer that the original has at `offset`.
    fn fill(&self, offset: i64, poison: bool) -> FrameStep {
        self.layout
            .fill(self.sp, offset - self.layout.growth(), poison)
    }

    /// For a leaf that never moves its stack pointer.
    fn grow_on_entry(&mut self) -> Result<(), Obstacle> {
        let (function, depths, growth) =
            (self.analysis.function, self.depths, self.layout.growth());
        let may_leave = self.analysis.jumps.any_translated();
        if function.arrivals[depths.entry].jumps > 0 || may_leave || function.parts.len() > 1 {
            return Err(Obstacle::SharedFrame);
        }
        let steps = add(self.sp, -growth)
            .into_iter()
            .chain([self.fill(depths.body, true)]);
        self.edit(depths.entry).before.extend(steps);
        for index in (0..depths.at.len()).filter(|&index| leaves(self.analysis, index)) {
            if !matches!(
                function.instructions[index].flow,
                Flow::Return | Flow::Jump(_)
            ) {
                return Err(Obstacle::SharedFrame);
            }
            let steps = [self.fill(depths.body, false)]
                .into_iter()
                .chain(add(self.sp, growth));
            self.edit(index).before.extend(steps);
        }
        Ok(())
    }

    fn follow_movement(&mut self, index: usize) -> Result<(), Obstacle> {
        let (sp, layout) = (self.sp, self.layout);
        let Some((from, to)) = self.depths.at[index].zip(self.depths.after(index)) else {
            return Ok(());
        };
        let (grown_before, grown_after) = (self.growth_at(Some(from)), self.growth_at(Some(to)));
        let instruction = &self.analysis.function.instructions[index];
        let mut edit = Edit::default();
        match self.depths.movements[index] {
            Movement::By(_) if grown_before < grown_after => {
                // What a push stores must land in its slot.
                let early = if matches!(instruction.operation, Operation::Push(_)) {
                    layout.shift(to)
                } else {
                    0
                };
                if instruction.access.is_some() {
                    return Err(Obstacle::StackPointer);
                }
                edit.before.extend(add(sp, -early));
                edit.after.extend(add(sp, early - grown_after));
                edit.after.push(self.fill(to, true));
                if let Some(allocations) = &self.allocations {
                    if to != self.depths.body {
                        return Err(Obstacle::StackPointer);
                    }
                    edit.after.push(allocations.start(to));
                }
            }
            Movement::By(_) if grown_before > grown_after => {
                let late = if matches!(instruction.operation, Operation::Pop(_)) {
                    layout.shift(from)
                } else {
                    0
                };
                edit.before.push(self.fill(from, false));
                edit.before.extend(add(sp, grown_before - late));
                edit.after.extend(add(sp, late));
            }
            Movement::To(_) if grown_before < grown_after => return Err(Obstacle::StackPointer),
            Movement::To(_) if grown_before != 0 => {
                edit.before
                    .extend(self.allocations.as_ref().map(Allocator::release_all));
                if grown_after == 0 {
                    // After an allocation only the frame pointer is at a known place.
                    let (base, cfa) = self
                        .analysis
                        .function
                        .cfa(index)
                        .ok_or(Obstacle::StackPointer)?;
                    edit.before.push(layout.fill(base, -cfa, false));
                } else {
                    edit.after.extend(add(sp, -grown_after));
                }
            }
            Movement::Restore => {
                let saved = match (instruction.operation, instruction.access) {
                    (Operation::Compute { value, .. }, _) => (value, false),
                    (_, Some(access)) => (self.moved_operand(index, access.operand)?, true),
                    _ => return Err(Obstacle::StackPointer),
                };
                let allocations = self.allocations.as_ref().ok_or(Obstacle::StackPointer)?;
                let (release, lower) = allocations.restore(saved.0, saved.1);
                edit.before.push(release);
                edit.after.extend(add(sp, -lower));
            }
            _ => return Ok(()),
        }
        self.edits.insert(index, edit);
        Ok(())
    }

    /// Where a direct access through the frame pointer now goes.
    fn moved_operand(&self, index: usize, operand: Operand) -> Result<Operand, Obstacle> {
        let (register, cfa) = self
            .analysis
            .function
            .cfa(index)
            .ok_or(Obstacle::StackPointer)?;
        let moved = operand.moved(-self.layout.shift(i64::from(operand.displacement) - cfa));
        moved
            .filter(|_| operand == Operand::at(register, operand.displacement))
            .ok_or(Obstacle::StackPointer)
    }

    fn move_reference(&mut self, reference: &Reference, anchor: i64) -> Result<(), Obstacle> {
        let (sp, index) = (self.sp, reference.index);
        let base_shift = if reference.base == sp {
            self.growth_at(self.depths.at[index])
        } else {
            0
        };
        let distance = base_shift - self.layout.shift(anchor);
        if distance == 0 {
            return Ok(());
        }
        let is_pushing = self.depths.at[index] < Some(self.depths.body);
        let is_leaf = self.depths.is_leaf;
        let instruction = &self.analysis.function.instructions[index];
        let edit = self.edit(index);
        match reference.usage {
            Use::Direct { .. }
            | Use::Indexed { .. }
            | Use::Formed {
                in_operand: true, ..
            } => edit.displacement = distance as i32,
            Use::Formed { to, .. } => edit.after.extend(add(to, distance)),
            Use::FramePointer => {
                let Operation::Compute { to, .. } = instruction.operation else {
                    return Err(Obstacle::StackPointer);
                };
                edit.after.extend(add(to, distance));
            }
            // The stack pointer steps over the lowest gap, which the red zone keeps from signals.
            Use::Value
                if !is_pushing
                    && !is_leaf
                    && (0..=128).contains(&distance)
                    && instruction.flow == Flow::Next =>
            {
                if let Some(access) = instruction
                    .access
                    .filter(|access| access.operand.base == Some(sp))
                {
                    access
                        .operand
                        .index
                        .map_or(Ok(()), |_| Err(Obstacle::AmbiguousAddress))?;
                    edit.displacement -= distance as i32;
                }
                edit.before.extend(add(sp, distance));
                edit.after.extend(add(sp, -distance));
            }
            Use::Value => return Err(Obstacle::AmbiguousAddress),
        }
        Ok(())
    }
}
