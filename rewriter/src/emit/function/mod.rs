//! Walks a function's instructions, and has the architecture write each with its checks.

mod dispatch;

use std::collections::HashMap;
use std::ops::Range;

use weavec_arch::buffer::{Label, Target};
use weavec_arch::{
    Address, Architecture, Assembler, Filter, Flow, FrameStep, Register, RegisterSet, Role,
    translation,
};
use weavec_loader::address_map::RunKind;

use super::{PartCopy, Place, TableCopy};
use crate::analyse::{Analysis, Arrivals, FunctionPart, Jump};
use crate::frames::Frame;
use crate::lift::Lifted;
use crate::plan::Plan;
use crate::program::Program;
use dispatch::Cold;

/// The copies of the function's parts, still without their exception tables.
pub fn emit_function<'a, A: Architecture>(
    program: &Program,
    lifted: &Lifted,
    analysis: &Analysis,
    frame: &Frame,
    plan: &Plan,
) -> Vec<PartCopy<'a>> {
    let function = analysis.function;
    let mut is_loop_head = vec![false; function.instructions.len()];
    for (jumper, target) in function.targets.iter().enumerate() {
        target
            .filter(|&target| target as usize <= jumper)
            .inspect(|&head| is_loop_head[head as usize] = true);
    }
    // Labels in a function with no indirect jump are for other functions to jump to.
    let lends_labels =
        analysis.jumps.all.is_empty() && function.arrivals.iter().any(Arrivals::is_label);
    let hides_labels = analysis.jumps.any_translated();

    let copy_part = |part: &FunctionPart| {
        let mut out = A::assembler(&program.segments);
        let labels: Vec<Label> = part
            .instructions
            .clone()
            .map(|_| out.buffer().new_label())
            .collect();
        let ways = function.arrivals[part.instructions.clone()]
            .iter()
            .enumerate();
        let likely = ways.filter(|(_, way)| hides_labels && way.is_label());
        let likely = Vec::from_iter(likely.map(|(index, _)| index));
        out.begin(
            &function.instructions[part.instructions.clone()],
            &labels,
            &likely,
        );
        let mut writer = Writer {
            shortest: A::INSTRUCTION_ALIGNMENT,
            analysis,
            frame,
            plan,
            part,
            out,
            stack_pointer: A::CONVENTION.stack_pointer,
            labels,
            tables: Vec::new(),
            table_numbers: HashMap::new(),
            cold: Vec::new(),
        };
        let body_end = writer.write_body(&is_loop_head, A::LOOP_PADDING);
        writer.write_cold();

        let mut assembled = writer.out.finish();
        let start = lifted.parts[part.index].range.start;
        let scratch = RegisterSet::FLAGS | translation::SCRATCH;
        let places = part
            .instructions
            .clone()
            .zip(writer.labels)
            .map(|(index, label)| Place {
                original: (function.instructions[index].address - start) as u32,
                offset: assembled.offset_of(label),
                has_scratch: !analysis.live.before(index).intersects(scratch),
            });
        let places = places.collect();
        let marks = std::mem::take(&mut assembled.frame_marks);
        PartCopy {
            part: part.index,
            places,
            body_size: assembled.offset_of(body_end),
            tables: writer.tables,
            steps: part
                .rows
                .as_ref()
                .map(|rows| rows.with_saves_moved(frame.saves_shift, &A::CONVENTION))
                .map(|rows| rows.steps(&marks, &A::CONVENTION)),
            exceptions: None,
            frame: frame.description.clone(),
            // Without an unwind table its bounds are a guess, so a neighbour's jump may come here.
            is_translated: analysis.jumps.need_translation || lends_labels || part.rows.is_none(),
            assembled,
        }
    };
    function.parts.iter().map(copy_part).collect()
}

struct Writer<'a, S> {
    analysis: &'a Analysis<'a>,
    frame: &'a Frame,
    plan: &'a Plan,
    part: &'a FunctionPart<'a>,
    /// The length of the shortest instruction.
    shortest: u8,
    out: S,
    stack_pointer: Register,
    labels: Vec<Label>,
    tables: Vec<TableCopy>,
    table_numbers: HashMap<(usize, Option<Register>, Option<Register>), u32>,
    cold: Vec<Cold>,
}

impl<S: Assembler> Writer<'_, S> {
    fn write_body(&mut self, is_loop_head: &[bool], loop_padding: u32) -> Label {
        let function = self.analysis.function;
        let Range { start: first, end } = self.part.instructions;
        let mut checks = &self.plan.checks[self
            .plan
            .checks
            .partition_point(|(before, _)| *before < first)..];
        let mut dispatching = None;
        for (index, &is_loop_head) in (first..end).zip(&is_loop_head[first..]) {
            let instruction = &function.instructions[index];
            self.mark_frame(index);
            if is_loop_head && instruction.address.0.is_multiple_of(8) && index > first {
                self.out
                    .buffer()
                    .start_run(instruction.address, RunKind::Inserted);
                self.out.buffer().align(loop_padding);
            }
            let dead = self.analysis.live.dead_before(index);
            let edit = self.frame.edits.get(&index);
            self.out.buffer().bind(self.labels[index - first]);

            self.write_frame_steps(index, edit.map(|edit| &edit.before), dead);
            let here = checks.iter().take_while(|(before, _)| *before == index);
            let mut of_value = None;
            for (_, check) in checks.split_off(..here.count()).into_iter().flatten() {
                match check.filter {
                    Filter::Value => of_value = Some(check),
                    _ => self.out.check(check, dead),
                }
            }
            if let (Some(check), Some(next)) = (of_value, function.next(index)) {
                let dead = [dead, self.analysis.live.dead_before(next)];
                (self.out).copy_tested(&function.instructions[index..end], check, dead);
            } else if let Some(jump) = (self.analysis.jumps.fed_by(index))
                .filter(|&jump| self.write_table_load(index, jump))
            {
                dispatching = Some(jump);
            } else if dispatching == Some(index) {
                self.out.copy(instruction);
            } else {
                self.write_instruction(index);
            }

            if let (Some(edit), Some(next)) = (edit, function.next(index)) {
                // A frame pointer that is still to be corrected cannot yet describe the frame.
                if instruction.changes.contains(self.stack_pointer) {
                    let grown = self.out.buffer().frame().grown;
                    self.out.buffer().mark_frame(instruction.end(), grown);
                }
                self.write_frame_steps(
                    index,
                    Some(&edit.after),
                    self.analysis.live.dead_before(next),
                );
            }

            let is_adjacent =
                index + 1 < end && function.instructions[index + 1].address == instruction.end();
            if !is_adjacent && (instruction.flow.continues() || instruction.flow == Flow::Trap) {
                self.out
                    .buffer()
                    .start_run(instruction.address, RunKind::Inserted);
                self.out.jump(self.target(instruction.end()));
            }
        }
        let body_end = self.out.buffer().new_label();
        self.out.buffer().bind(body_end);
        body_end
    }

    fn mark_frame(&mut self, index: usize) {
        let address = self.analysis.function.instructions[index].address;
        self.out
            .buffer()
            .mark_frame(address, self.frame.growth(index));
    }

    fn write_frame_steps(
        &mut self,
        index: usize,
        steps: Option<&Vec<FrameStep>>,
        dead: RegisterSet,
    ) {
        for step in steps.into_iter().flatten() {
            self.out.buffer().start_run(
                self.analysis.function.instructions[index].address,
                RunKind::Inserted,
            );
            self.out.frame_step(step, dead);
        }
    }

    fn write_instruction(&mut self, index: usize) {
        let function = self.analysis.function;
        let instruction = &function.instructions[index];
        let dead = self.analysis.live.dead_before(index);
        let moved = self
            .frame
            .edits
            .get(&index)
            .map_or(0, |edit| edit.displacement);
        match instruction.flow {
            _ if moved != 0 => self.out.copy_displaced(instruction, moved),
            Flow::Call(callee) => self.out.redirect(instruction, Target::Copy(callee)),
            Flow::Jump(target) | Flow::Branch(target) => {
                let label = function.targets[index].and_then(|target| self.label(target as usize));
                self.out
                    .redirect(instruction, label.unwrap_or(Target::Copy(target)));
            }
            Flow::IndirectJump if !matches!(self.analysis.jumps.all[&index], Jump::Leaves) => {
                self.out.translate_jump(instruction, dead);
            }
            // The copy is aligned afresh. The shortest stays, as it may keep a landing pad off zero.
            Flow::Next
                if instruction.role == Role::Padding && instruction.length > self.shortest => {}
            _ if self.plan.irregular.binary_search(&index).is_ok() => {
                self.out.copy_checked(instruction, dead)
            }
            _ => self.out.copy(instruction),
        }
    }

    fn label(&self, index: usize) -> Option<Target> {
        let label = self
            .labels
            .get(index.checked_sub(self.part.instructions.start)?)?;
        Some(Target::Label(*label))
    }

    fn target(&self, address: Address) -> Target {
        let index = self.analysis.function.index_of(address);
        index
            .and_then(|index| self.label(index))
            .unwrap_or(Target::Copy(address))
    }
}
