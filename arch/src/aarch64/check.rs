//! The inline check, `ldrb scratch, [last byte]; sub scratch, POISON; cbz scratch, stub`, and its
//! stub.

use weavec_loader::abi::{MIN_REDZONE, POISON};
use weavec_loader::address_map::RunKind;

use super::emitter::Emitter;
use super::encode::{self, Transfer};
use crate::buffer::{FrameMark, Label, Stub, Target};
use crate::usage::{self, Clue};
use crate::{Check, Filter, Instruction, Operand, Operation, Register, RegisterSet, Shape};

/// The side of a check that goes after the function's body.
pub struct Cold {
    check: Check,
    start: Label,
    resume: Label,
    frame: FrameMark,
}

/// What a load has just put in a register, which saves reading it again.
#[derive(Clone, Copy)]
pub enum Loaded {
    Byte(Register),
    /// Only poison sets its top bit, or a tag, which costs only time.
    Pointer(Register),
}

impl Loaded {
    /// For the first of `instructions`, if it leaves its address as it was.
    pub fn by(instructions: &[Instruction], shape: &Shape) -> Option<Self> {
        let (load, following) = instructions.split_first()?;
        let Operation::Load { to } = load.operation else {
            return None;
        };
        let is_pointer = || usage::is_modest(to, following, Register(0), |_| Clue::None);
        match shape.size {
            _ if load.changes.intersects(shape.operand.registers()) => None,
            1 => Some(Self::Byte(to)),
            8 if is_pointer() => Some(Self::Pointer(to)),
            _ => None,
        }
    }
}

pub fn emit(out: &mut Emitter, check: &Check, loaded: Option<Loaded>, dead: RegisterSet) -> Cold {
    let mut cold = Cold {
        check: *check,
        start: out.buffer.new_label(),
        resume: out.buffer.new_label(),
        frame: out.buffer.frame(),
    };
    let (operand, stub) = (check.shape.operand, Target::Label(cold.start));
    out.buffer.start_run(check.origin, RunKind::Inserted);
    match loaded {
        _ if check.filter == Filter::None => out.jump(stub),
        Some(Loaded::Pointer(loaded)) => out.branch(encode::jump_if_negative(loaded), stub),
        _ => {
            out.with_scratch(operand.registers(), dead, |out, scratch| {
                cold.check.shape.operand = out.rebased(operand);
                cold.frame = out.buffer.frame();
                out.buffer.start_run(check.origin, check.run_kind());
                probe(out, &cold.check.shape, loaded, scratch, stub);
                out.buffer.bind(cold.resume);
                out.buffer.start_run(check.origin, RunKind::Inserted);
            });
            return cold;
        }
    }
    out.buffer.bind(cold.resume);
    cold
}

fn probe(
    out: &mut Emitter,
    shape: &Shape,
    loaded: Option<Loaded>,
    scratch: Register,
    stub: Target,
) {
    const _: () = assert!(POISON.cast_signed() < 0);
    let Shape { operand, size, .. } = *shape;
    // No redzone fits between two probes.
    for offset in (0..i32::from(size)).rev().step_by(MIN_REDZONE as usize) {
        let byte = Operand {
            displacement: operand.displacement + offset,
            ..operand
        };
        match loaded {
            Some(Loaded::Byte(loaded)) => out.push(encode::low_byte(scratch, loaded)),
            _ => out.transfer(Transfer::load_byte(scratch), byte, scratch),
        }
        out.add(scratch, scratch, -i32::from(POISON));
        out.branch(encode::jump_if_zero(scratch), stub);
    }
}

impl Cold {
    pub fn emit(&self, out: &mut Emitter) {
        let (shape, resume) = (self.check.shape, self.resume);
        out.buffer.bind(self.start);
        out.buffer.start_run(self.check.origin, RunKind::Inserted);
        out.buffer.set_frame(self.frame);
        // The last two conditions both mean always.
        if let Some(condition) = self.check.only_if.filter(|it| it.0 < 0b1110) {
            out.branch(encode::jump_if(condition.negated()), Target::Label(resume));
        }
        let thunk = out.buffer.add_stub(Stub { shape, resume });
        out.with_frame(|out| out.call(thunk));
        out.jump(Target::Label(resume));
    }
}
