//! Lists every way in which a function names its frame.

use weavec_arch::{
    AccessForm, Architecture, Flow, Instruction, Operand, Operation, Register, RegisterSet,
};

use super::Obstacle;
use super::depth::{Depths, Movement};
use crate::analyse::{Analysis, Function};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Direct {
        size: i64,
        store: bool,
    },
    Indexed {
        store: bool,
    },
    /// The address goes to a register. `in_operand` if a displacement can be added to.
    Formed {
        to: Register,
        in_operand: bool,
    },
    /// The stack pointer's own value is stored or compared.
    Value,
    /// The frame pointer is set up.
    FramePointer,
}

#[derive(Clone, Copy, Debug)]
pub struct Reference {
    pub index: usize,
    pub offset: i64,
    /// The stack pointer or the frame pointer.
    pub base: Register,
    pub usage: Use,
}

impl Reference {
    /// Whether it may reach bytes other than those that it names.
    pub fn is_address(&self) -> bool {
        !matches!(self.usage, Use::Direct { .. } | Use::FramePointer)
    }
}

/// A quick test that needs no depths, for functions whose frames cannot be followed too.
pub fn may_take_addresses<A: Architecture>(function: &Function) -> bool {
    let (sp, fp) = (A::CONVENTION.stack_pointer, A::CONVENTION.frame_pointer);
    let sets_up = |index: usize| {
        let is_cfa = |next| {
            function
                .cfa(next)
                .is_none_or(|(register, _)| register == fp)
        };
        function.next(index).is_some_and(is_cfa)
    };
    let mut bases = RegisterSet::from(sp);
    for (index, instruction) in function.instructions.iter().enumerate() {
        match instruction.operation {
            Operation::Compute { to, value }
                if to == fp && value == Operand::at(sp, 0) && sets_up(index) =>
            {
                bases |= fp
            }
            // A frame record may lie anywhere in the frame, and need not define its address.
            Operation::Compute { to, value }
                if to == fp && value.base == Some(sp) && A::CONVENTION.entry_stack_depth == 0 =>
            {
                bases |= fp
            }
            Operation::Compute { to, value } if to != sp && value.registers().intersects(bases) => {
                return true;
            }
            _ => {}
        }
        let operand = instruction.access.map(|access| access.operand);
        if operand
            .is_some_and(|operand| operand.index.is_some() && operand.registers().intersects(bases))
        {
            return true;
        }
    }
    false
}

pub fn collect<A: Architecture>(
    analysis: &Analysis,
    depths: &Depths,
) -> Result<Vec<Reference>, Obstacle> {
    let (sp, function) = (A::CONVENTION.stack_pointer, analysis.function);
    let mut references = Vec::new();
    for (index, instruction) in function
        .instructions
        .iter()
        .enumerate()
        .filter(|(index, _)| depths.at[*index].is_some())
    {
        let frame_pointer = function
            .cfa_register(index)
            .filter(|&register| register != sp);
        let bases = RegisterSet::from(frame_pointer) | sp;
        if !instruction.reads.intersects(bases) {
            continue;
        }
        let mut add = |operand: &Operand, usage| {
            // The sum of a register and the frame pointer may have them either way round.
            let swapped = operand.index.filter(|&index| bases.contains(index));
            let operand = Operand {
                base: swapped.or(operand.base),
                ..*operand
            };
            let offset = depths
                .offset_of::<A>(function, index, &operand)
                .filter(|_| swapped.is_none() || operand.scale == 1);
            let (base, offset) = operand.base.zip(offset).ok_or(Obstacle::AmbiguousAddress)?;
            references.push(Reference {
                index,
                offset,
                base,
                usage,
            });
            Ok(())
        };

        if let Some(access) = instruction
            .access
            .filter(|access| access.operand.registers().intersects(bases))
        {
            let usage = match access.operand.index {
                _ if instruction.flow == Flow::IndirectJump => return Err(Obstacle::SharedFrame),
                None if access.form != AccessForm::Unknown => Use::Direct {
                    size: access.size.into(),
                    store: access.store,
                },
                _ => Use::Indexed {
                    store: access.store,
                },
            };
            add(&access.operand, usage)?;
        }
        match instruction.operation {
            _ if depths.movements[index] != Movement::None
                && !instruction.values.intersects(bases - sp) => {}
            Operation::Compute { to, .. } if to == sp => {}
            Operation::Compute { to, value } if value.registers().intersects(bases) => {
                let next_frame = function.next(index).and_then(|next| function.cfa(next));
                let usage = if frame_pointer.is_none()
                    && next_frame.is_some_and(|(register, _)| register == to)
                {
                    Use::FramePointer
                } else if value == Operand::at(A::CONVENTION.frame_pointer, 0) {
                    // `__builtin_frame_address`, or the end of the topmost local.
                    return Err(Obstacle::AmbiguousAddress);
                } else {
                    Use::Formed {
                        to,
                        in_operand: !instruction.values.intersects(bases),
                    }
                };
                add(&value, usage)?;
            }
            _ if instruction.values.intersects(bases - sp) => {
                return Err(Obstacle::AmbiguousAddress);
            }
            _ if instruction.values.contains(sp) => add(&Operand::at(sp, 0), Use::Value)?,
            _ => {}
        }
    }
    Ok(references)
}

/// The offset of the stack protector's slot.
pub fn canary(function: &Function, references: &[Reference]) -> Option<i64> {
    let (load, to) = function.instructions.iter().enumerate().find_map(
        |(index, instruction)| match instruction.operation {
            Operation::Canary { to } => Some((index, to)),
            _ => None,
        },
    )?;
    let store = (load + 1..function.instructions.len())
        .find(|&index| function.instructions[index].reads.contains(to))?;
    let slot = references
        .iter()
        .find(|reference| reference.index == store)?;
    (slot.usage
        == Use::Direct {
            size: 8,
            store: true,
        })
    .then_some(slot.offset)
}

/// Whether the code goes on to read through the address in `holder`, or to hand it on. An outgoing
/// argument is only ever written.
pub fn is_read_or_passed<A: Architecture>(following: &[Instruction], holder: Register) -> bool {
    const FURTHEST: usize = 256;
    /// Compilers may copy an argument this large with `memcpy`.
    const LARGE_COPY: u64 = 128;
    let arguments = A::CONVENTION.argument_order;
    let mut holders = RegisterSet::from(holder);
    let mut filled = RegisterSet::EMPTY;
    let mut has_large_length = false;
    for step in following.iter().take(FURTHEST) {
        let plain = step
            .access
            .filter(|access| access.form == AccessForm::Plain);
        let reads = plain
            .is_some_and(|access| !access.store && access.operand.registers().intersects(holders));

        let passed = &arguments[usize::from(has_large_length)..];
        if reads || step.flow.is_call() && (holders - filled).intersects(RegisterSet::of(passed)) {
            return true;
        }
        // What was filled through a register may be an argument, and the register only left over.
        if let Some(store) = plain.filter(|access| access.store && access.operand.index.is_none()) {
            filled |= store.operand.registers() & holders;
        }
        filled = filled - step.changes;
        if step.changes.contains(arguments[2]) {
            has_large_length = step.immediate.is_some_and(|length| length.0 >= LARGE_COPY);
        }
        holders = match step.operation {
            _ if step.flow.is_call() => holders & A::CONVENTION.callee_saved,
            Operation::Compute { to, value } if value.registers().intersects(holders) => {
                holders | to
            }
            // Aligning a pointer keeps it one.
            _ if step.values.intersects(holders & step.changes) && step.access.is_none() => holders,
            _ => holders - step.changes,
        };
    }
    false
}

/// Whether the address in `holder` goes straight to a call, as no pointer beyond an object may.
pub fn is_passed_as_is<A: Architecture>(following: &[Instruction], holder: Register) -> bool {
    let mut straight = following
        .iter()
        .take_while(|step| step.flow == Flow::Next || step.flow.is_call());
    let user =
        straight.find(|step| step.flow.is_call() || (step.reads | step.changes).contains(holder));
    user.is_some_and(|user| user.flow.is_call()) && A::CONVENTION.argument_order.contains(&holder)
}
