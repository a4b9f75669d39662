//! Turns a frame's new layout into changes to its instructions.
//!
//! The frame is *grown* wherever the stack pointer is at the body's depth or lower. The
//! instruction that takes it there also makes the gaps and poisons them, and the one that takes it
//! back clears them.

use std::collections::BTreeMap;

use weavec_arch::{Architecture, Flow, FrameStep, Operand, Operation, Register, StackAllocation};
use weavec_loader::abi::Entry;
use weavec_loader::frames::{ALLOCATION_DATA, ALLOCATION_OVERHEAD, Allocations};

use super::depth::{Depths, Movement, leaves};
use super::layout::Layout;
use super::references::{Reference, Use};
use super::{Edit, Obstacle};
use crate::analyse::{Analysis, Jump};

struct Editor<'a> {
    analysis: &'a Analysis<'a>,
    depths: &'a Depths,
    layout: &'a Layout,
    sp: Register,
    /// The frame's `Allocations`, from the frame pointer.
    allocations: Option<Operand>,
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
    let frame_pointer = depths
        .allocations
        .keys()
        .next()
        .and_then(|&index| function.cfa(index));
    let allocations = layout
        .allocations()
        .zip(frame_pointer)
        .map(|(at, (register, cfa))| Operand::at(register, (at + cfa) as i32));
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
    for (&write, allocation) in &depths.allocations {
        editor.surround_allocation::<A>(write, allocation)?;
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

    fn add(register: Register, amount: i64) -> Option<FrameStep> {
        (amount != 0).then_some(FrameStep::Add {
            register,
            amount: amount as i32,
        })
    }

    /// Fills the redzones, from a stack pointer that the original has at `offset`.
    fn fill(&self, offset: i64, poison: bool) -> FrameStep {
        self.fill_from(self.sp, offset - self.layout.growth(), poison)
    }

    fn fill_from(&self, base: Register, base_offset: i64, poison: bool) -> FrameStep {
        let place = |zone: std::ops::Range<i64>| {
            (
                Operand::at(base, (zone.start - base_offset) as i32),
                (zone.end - zone.start) as u32,
            )
        };
        FrameStep::Fill {
            places: self.layout.redzones().into_iter().map(place).collect(),
            poison,
        }
    }

    fn release(&self, first: Operand, indirect: bool, less: u32) -> Option<FrameStep> {
        Some(FrameStep::Call {
            entry: Entry::Release,
            first,
            indirect,
            less: less as i32,
            allocations: self.allocations?,
        })
    }

    /// For a leaf that never moves its stack pointer.
    fn grow_on_entry(&mut self) -> Result<(), Obstacle> {
        let (function, depths, growth) =
            (self.analysis.function, self.depths, self.layout.growth());
        let may_leave = self
            .analysis
            .jumps
            .all
            .values()
            .any(|jump| matches!(jump, Jump::Translated));
        if function.arrivals[depths.entry].jumps > 0 || may_leave || function.parts.len() > 1 {
            return Err(Obstacle::SharedFrame);
        }
        let steps = Self::add(self.sp, -growth)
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
                .chain(Self::add(self.sp, growth));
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
                edit.before.extend(Self::add(sp, -early));
                edit.after.extend(Self::add(sp, early - grown_after));
                edit.after.push(self.fill(to, true));
                let first = self
                    .allocations
                    .filter(|_| to == self.depths.body)
                    .map(|_| Operand::at(sp, 0));
                edit.after.extend(first.map(|at| FrameStep::Store {
                    at,
                    register: sp,
                    less: 0,
                }));
                if self.allocations.is_some() && first.is_none() {
                    return Err(Obstacle::StackPointer);
                }
            }
            Movement::By(_) if grown_before > grown_after => {
                let late = if matches!(instruction.operation, Operation::Pop(_)) {
                    layout.shift(from)
                } else {
                    0
                };
                edit.before.push(self.fill(from, false));
                edit.before.extend(Self::add(sp, grown_before - late));
                edit.after.extend(Self::add(sp, late));
            }
            Movement::To(_) if grown_before < grown_after => return Err(Obstacle::StackPointer),
            Movement::To(_) if grown_before != 0 => {
                edit.before
                    .extend(self.allocations.and_then(|all| self.release(all, false, 0)));
                if grown_after == 0 {
                    // After an allocation only the frame pointer is at a known place.
                    let (base, cfa) = self
                        .analysis
                        .function
                        .cfa(index)
                        .ok_or(Obstacle::StackPointer)?;
                    edit.before.push(self.fill_from(base, -cfa, false));
                } else {
                    edit.after.extend(Self::add(sp, -grown_after));
                }
            }
            Movement::Restore => {
                let saved = match (instruction.operation, instruction.access) {
                    (Operation::Compute { value, .. }, _) => (value, false),
                    (_, Some(access)) => (self.moved_operand(index, access.operand)?, true),
                    _ => return Err(Obstacle::StackPointer),
                };
                edit.before
                    .extend(self.release(saved.0, saved.1, ALLOCATION_DATA));
                edit.after
                    .extend(Self::add(sp, -i64::from(ALLOCATION_DATA)));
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
            Use::Formed { to, .. } => edit.after.extend(Self::add(to, distance)),
            Use::FramePointer => {
                let Operation::Compute { to, .. } = instruction.operation else {
                    return Err(Obstacle::StackPointer);
                };
                edit.after.extend(Self::add(to, distance));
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
                edit.before.extend(Self::add(sp, distance));
                edit.after.extend(Self::add(sp, -distance));
            }
            Use::Value => return Err(Obstacle::AmbiguousAddress),
        }
        Ok(())
    }

    /// Whether the frame is grown, and its frame pointer set up, on reaching an instruction.
    fn has_frame(&self, index: usize) -> bool {
        let base = self
            .analysis
            .function
            .cfa(index)
            .map(|(register, _)| register);
        self.growth_at(self.depths.at[index]) != 0
            && base == self.allocations.and_then(|at| at.base)
    }

    /// Where an allocation's size goes. It may be worked out in the prologue, when its place is
    /// still under the stack pointer, and safe only within the red zone.
    fn pending_size<A: Architecture>(&self, index: usize) -> Option<Operand> {
        let field = std::mem::offset_of!(Allocations, pending_size) as i64;
        if self.has_frame(index) {
            return self.allocations?.moved(field);
        }
        let depth = self.depths.at[index];
        let distance = self.layout.allocations()? + field - (depth? - self.growth_at(depth));
        Operand::at(self.sp, 0)
            .moved(distance)
            .filter(|_| distance >= -A::CONVENTION.red_zone)
    }

    /// The program sees its stack pointer at the newest allocation's data, above its left redzone.
    fn surround_allocation<A: Architecture>(
        &mut self,
        write: usize,
        allocation: &StackAllocation,
    ) -> Result<(), Obstacle> {
        let (sp, subtraction, analysis) = (self.sp, allocation.subtraction, self.analysis);
        let newest = self.allocations.ok_or(Obstacle::StackPointer)?;
        // A size that the program reads again may be how it finds the data, or how much it uses.
        let size_is_kept = !allocation.is_negated
            && analysis
                .function
                .next(subtraction)
                .is_some_and(|next| analysis.read_here().before(next).contains(allocation.size));
        let is_aligned = self.depths.body % 16 == 0;
        if self.depths.at[write] != Some(self.depths.body)
            || !is_aligned
            || size_is_kept && allocation.pointer != sp
        {
            return Err(Obstacle::StackPointer);
        }
        let is_undisturbed = |&(at, ..): &(usize, Register, i32)| {
            let between = &analysis.function.instructions[at + 1..subtraction];
            let mut others = self
                .depths
                .allocations
                .values()
                .filter(|other| other.subtraction != subtraction);
            between.iter().all(|step| {
                step.changes.contains(allocation.size) || !step.reads.contains(allocation.size)
            }) && !others.any(|other| {
                (at..write).contains(&other.subtraction)
                    || other
                        .request
                        .is_some_and(|(other, ..)| (at..write).contains(&other))
            })
        };
        let request = allocation
            .request
            .filter(|request| !size_is_kept && is_undisturbed(request));
        let (at, store) = (request
            .into_iter()
            .chain([(subtraction, allocation.size, 0)]))
        .find_map(|(at, register, less)| {
            Some((
                at,
                FrameStep::Store {
                    at: self.pending_size::<A>(at)?,
                    register,
                    less,
                },
            ))
        })
        .filter(|_| self.has_frame(subtraction))
        .ok_or(Obstacle::StackPointer)?;
        self.edit(at).before.push(store);

        let steps = [FrameStep::Store {
            at: newest,
            register: sp,
            less: 0,
        }]
        .into_iter();
        let overhead = i64::from(ALLOCATION_OVERHEAD);
        let room = if allocation.is_negated {
            Self::add(allocation.size, overhead)
        } else {
            Self::add(allocation.pointer, -overhead)
        };
        self.edit(subtraction).before.extend(steps.chain(room));
        let edit = self.edit(write);
        edit.after.extend(Self::add(
            sp,
            if allocation.pointer == sp {
                0
            } else {
                -i64::from(ALLOCATION_DATA)
            },
        ));
        edit.after.push(FrameStep::Call {
            entry: Entry::Allocate,
            first: Operand::at(sp, 0),
            indirect: false,
            less: 0,
            allocations: newest,
        });
        Ok(())
    }
}
