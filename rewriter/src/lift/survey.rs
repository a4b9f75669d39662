//! What the rest of the program needs to know of one part.

use std::ops::Range;

use gimli::UnwindContext;
use weavec_arch::{
    Access, AccessForm, Address, Architecture, Decode, Flow, Instruction, Operation, RegisterSet,
    Role,
};

use super::decode_part;
use super::lenders::Borrowing;
use super::spare::ScratchUse;
use crate::analyse::{FlagUse, flag_use_from};
use crate::program::Program;
use crate::summary::Unguarded;
use crate::unwind::{ExceptionTable, Rows};

#[derive(Default)]
pub struct Survey {
    pub calls: Vec<Address>,
    /// Where it jumps, falls or unwinds to outside itself.
    pub foreign_jumps: Vec<Address>,
    /// Where it jumps or unwinds to, within itself and so near a function's start that a jump
    /// placed there might cover it.
    pub early_targets: Vec<Address>,
    /// The addresses that it forms or accesses.
    pub references: Vec<Address>,
    /// Addresses among the code that it reads as data.
    pub data_in_code: Vec<Address>,
    /// Calls that come soon after a write to the top of the stack, as of a struct for the callee.
    pub calls_with_stack_data: Vec<Address>,
    pub calls_read_for_flags: Vec<Address>,
    /// Calls whose flags become its own result.
    pub calls_before_return: Vec<Address>,
    /// It is entered with a frame already set up, as `.cold` parts are.
    pub starts_in_frame: bool,
    /// Every byte decodes as a compiler's instruction, so its calls are real.
    pub is_clean: bool,
    pub has_indirect_jump: bool,
    /// The widest boundary that it realigns the stack to, or 0.
    pub stack_alignment: u8,
    /// Its original runs exactly as its copy would, since it checks and calls nothing.
    pub is_inert: bool,
    pub scratch: ScratchUse,
    pub borrowing: Borrowing,
    /// Why it cannot be copied.
    pub obstacle: Option<Unguarded>,
}

pub fn survey<A: Architecture>(
    program: &Program,
    range: &Range<Address>,
    frame: Option<usize>,
    decoder: &mut impl Decode,
    context: &mut UnwindContext<usize>,
) -> Survey {
    let instructions = decode_part(program, range, &[], decoder);
    let decoded: u64 = instructions
        .iter()
        .map(|instruction| u64::from(instruction.length))
        .sum();
    let mut survey = Survey {
        is_clean: range.start + decoded >= range.end,
        is_inert: true,
        borrowing: Borrowing::of::<A>(&instructions),
        scratch: ScratchUse::of(&instructions, A::CONVENTION.veneer_scratch),
        ..Survey::default()
    };
    let mut jumps = Vec::new();
    for (index, instruction) in instructions.iter().enumerate() {
        survey.is_clean &= instruction.role != Role::Unusual;
        survey.has_indirect_jump |= instruction.flow == Flow::IndirectJump;
        survey.is_inert &= !instruction.flow.is_call()
            && instruction
                .access
                .is_none_or(|access| access.form == AccessForm::Fixed);
        if let Operation::Realign(boundary) = instruction.operation {
            survey.stack_alignment = survey.stack_alignment.max(boundary);
        }
        jumps.extend(instruction.flow.jump_target());
        if let Flow::Call(callee) = instruction.flow {
            survey.add_call(callee, &instructions[index + 1..], range, decoder);
            if fills_stack_top::<A>(&instructions[..index]) {
                survey.calls_with_stack_data.push(callee);
            }
        }
        if let Some(address) = referenced(program, instruction) {
            survey.references.push(address);
            if program.code.contains(address) && is_read_as_data(&instructions[index..]) {
                survey.data_in_code.push(address);
            }
        }
    }
    let last = instructions
        .last()
        .filter(|last| last.role != Role::Padding);
    jumps.extend(
        last.filter(|last| last.flow.continues() && !last.flow.is_call())
            .map(Instruction::end),
    );

    if let Some(frame) = frame {
        jumps.extend(survey.add_frame::<A>(program, frame, context));
    }
    if !program.pinned_code.within(range.clone()).is_empty() {
        survey.obstacle = Some(Unguarded::Pinned);
    }
    let reach = 2 * A::ENTRY_JUMP_SIZES[1] as i64;
    for target in jumps {
        let nearby = target.offset(-reach)..target;
        if !range.contains(&target) {
            survey.foreign_jumps.push(target);
        } else if nearby.contains(&range.start)
            || !program.named_functions.within(nearby).is_empty()
        {
            survey.early_targets.push(target);
        }
    }
    survey
}

/// Whether the end of `instructions` copies more than a word to where stack arguments start.
fn fills_stack_top<A: Architecture>(instructions: &[Instruction]) -> bool {
    const FURTHEST: usize = 32;
    let sp = A::CONVENTION.stack_pointer;
    let recent = instructions.iter().rev().take(FURTHEST);
    let written = |step: &Instruction| match (step.operation, step.access) {
        (Operation::Push(None), Some(_)) => 8,
        // A frame's saves are stored as the stack pointer moves.
        (_, Some(_)) if step.changes.contains(sp) => 0,
        (_, Some(access)) if access.store && access.form == AccessForm::Irregular => 16,
        (
            _,
            Some(Access {
                store: true,
                operand,
                size,
                ..
            }),
        ) if operand.registers() == sp.into() && operand.displacement < 16 => size,
        _ => 0,
    };
    recent
        .take_while(|step| step.flow == Flow::Next)
        .map(written)
        .sum::<u16>()
        > 8
}

/// The address in the image that an instruction forms or accesses.
pub fn referenced(program: &Program, instruction: &Instruction) -> Option<Address> {
    let absolute = || {
        let table = instruction
            .access
            .filter(|access| access.operand.base.is_none());
        let table = table.map(|access| Address(access.operand.displacement as u64));
        instruction
            .immediate
            .or(table)
            .filter(|_| !program.position_independent)
    };
    instruction
        .reference
        .or_else(absolute)
        .filter(|address| program.extent.contains(address))
}

/// Whether the first of `instructions` reads at its address, or hands it to one that does.
pub fn is_read_as_data(instructions: &[Instruction]) -> bool {
    let Operation::Constant { to } = instructions[0].operation else {
        return instructions[0].access.is_some() && instructions[0].immediate.is_none();
    };
    let mut holders = RegisterSet::from(to);
    for next in instructions[1..].iter().take(64) {
        if next
            .access
            .is_some_and(|access| access.operand.registers().intersects(holders))
        {
            return true;
        }
        holders = match next.operation {
            Operation::Compute { to, value } if value.registers().intersects(holders) => {
                holders | to
            }
            Operation::Select {
                to,
                from,
                otherwise,
                ..
            } if holders.intersects(RegisterSet::from(otherwise) | from) => holders | to,
            _ => holders - next.changes,
        };
        if !next.flow.continues() || next.flow.is_call() {
            break;
        }
    }
    false
}

impl Survey {
    fn add_call(
        &mut self,
        callee: Address,
        following: &[Instruction],
        range: &Range<Address>,
        decoder: &mut impl Decode,
    ) {
        self.calls.push(callee);
        if range.contains(&callee)
            && callee != range.start
            && decoder
                .decode(callee)
                .is_some_and(|first| matches!(first.operation, Operation::Pop(_)))
        {
            self.obstacle = Some(Unguarded::ReadsOwnAddress);
        }
        let Some(next) = following.first() else {
            return;
        };
        let mut rest = following.iter();
        let fetch = |address| {
            let decoded = rest
                .next()
                .filter(|instruction| instruction.address == address);
            decoded.copied().or_else(|| decoder.decode(address))
        };
        match flag_use_from(next.address, fetch) {
            FlagUse::Read => self.calls_read_for_flags.push(callee),
            FlagUse::Returned => self.calls_before_return.push(callee),
            FlagUse::Dead | FlagUse::Undecided => {}
        }
    }

    /// Returns the landing pads.
    fn add_frame<A: Architecture>(
        &mut self,
        program: &Program,
        frame: usize,
        context: &mut UnwindContext<usize>,
    ) -> Vec<Address> {
        let frame = &program.frames.all[frame];
        let rows = Rows::read(&program.frames, frame, &A::CONVENTION, context);
        let table = frame
            .exception_table
            .map(|at| ExceptionTable::read(program, frame, at));
        let on_entry = (A::CONVENTION.stack_pointer, A::CONVENTION.entry_stack_depth);
        self.starts_in_frame = rows
            .as_ref()
            .is_some_and(|rows| rows.cfa(frame.range.start) != Some(on_entry));
        if rows.is_none()
            || matches!(table, Some(None))
            || frame.needs_relocation && program.position_independent
        {
            self.obstacle = Some(Unguarded::UnwindTables);
        }
        table
            .flatten()
            .map(|table| table.landing_pads().collect())
            .unwrap_or_default()
    }
}
