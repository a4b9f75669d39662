//! The inline check, `ldrb scratch, [last byte]; sub scratch, POISON; cbz scratch, stub`, and its
//! stub.

use weavec_loader::abi::{MIN_REDZONE, POISON};
use weavec_loader::address_map::RunKind;

use super::emitter::Emitter;
use super::encode::{self, Transfer};
use crate::buffer::{FrameMark, Label, Stub, Target};
use crate::{Check, Filter, Operand, Register, RegisterSet, Shape};

/// The side of a check that goes after the function's body.
pub struct Cold {
    check: Check,
    start: Label,
    resume: Label,
    frame: FrameMark,
}

pub fn emit(out: &mut Emitter, check: &Check, dead: RegisterSet) -> Cold {
    let mut cold = Cold {
        check: *check,
        start: out.buffer.new_label(),
        resume: out.buffer.new_label(),
        frame: out.buffer.frame(),
    };
    let (operand, stub) = (check.shape.operand, Target::Label(cold.start));
    out.buffer.start_run(check.origin, RunKind::Inserted);
    match check.filter {
        Filter::None => out.jump(stub),
        // A tag may set the bit too, which costs only time.
        Filter::Pointer(loaded) => out.branch(encode::jump_if_negative(loaded), stub),
        Filter::Memory | Filter::Byte(_) => {
            out.with_scratch(operand.registers(), dead, |out, scratch| {
                cold.check.shape.operand = out.rebased(operand);
                cold.frame = out.buffer.frame();
                out.buffer.start_run(check.origin, RunKind::Probe);
                probe(out, &cold.check, scratch, stub);
                out.buffer.bind(cold.resume);
                out.buffer.start_run(check.origin, RunKind::Inserted);
            });
            return cold;
        }
    }
    out.buffer.bind(cold.resume);
    cold
}

fn probe(out: &mut Emitter, check: &Check, scratch: Register, stub: Target) {
    const _: () = assert!(POISON.cast_signed() < 0);
    let Shape { operand, size, .. } = check.shape;
    // No redzone fits between two probes.
    for offset in (0..i32::from(size)).rev().step_by(MIN_REDZONE as usize) {
        let byte = Operand {
            displacement: operand.displacement + offset,
            ..operand
        };
        match check.filter {
            Filter::Byte(loaded) => out.push(encode::low_byte(scratch, loaded)),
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
