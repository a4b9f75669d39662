//! The code that keeps a frame's redzones.

use weavec_loader::abi::POISON;

use super::emitter::Emitter;
use super::encode::{self, Indexing, Transfer};
use super::word::*;
use crate::{FrameStep, Operand, Register, RegisterSet};

pub fn emit(out: &mut Emitter, step: &FrameStep, dead: RegisterSet) {
    match *step {
        FrameStep::Add { register, amount } => {
            out.add(register, register, amount);
            if register == SP {
                out.buffer.grew(-amount);
            }
        }
        FrameStep::Fill {
            ref places,
            poison: false,
        } => fill(out, places, None, dead),
        FrameStep::Fill { ref places, .. } => out.with_scratch(FP.into(), dead, |out, pattern| {
            let half = u16::from_le_bytes([POISON; 2]);
            out.push(encode::set(pattern, half.into()));
            out.push(encode::insert(pattern, 1, half));
            out.push(encode::repeat_low_half(pattern));
            fill(out, places, Some(pattern), dead);
        }),
        FrameStep::Store { at, register, less } => {
            out.with_scratch(register.into(), dead, |out, value| {
                out.address(value, out.rebased(Operand::at(register, -less)));
                store(out, Some(value), at, dead);
            })
        }
        FrameStep::Call {
            entry,
            first,
            indirect,
            less,
            allocations,
        } => out.call_runtime(entry, |out| {
            if indirect {
                out.transfer(Transfer::load(x(0)), out.rebased(first), x(0));
            } else {
                out.address(x(0), out.rebased(first));
            }
            out.add(x(0), x(0), -less);
            out.address(x(1), out.rebased(allocations));
        }),
    }
}

/// Places are at least eight bytes long, so the last store may overlap the one before.
fn fill(out: &mut Emitter, places: &[(Operand, u32)], with: Option<Register>, dead: RegisterSet) {
    for &(place, length) in places {
        let mut done = 0;
        while done + 16 <= length
            && place.base == Some(SP)
            && let at = out.rebased(place).displacement + done as i32
            && let Some(pair) =
                encode::pair(false, [with.unwrap_or(SP); 2], Indexing::Offset, at.into())
        {
            out.push(pair);
            done += 16;
        }
        for offset in (done..length).step_by(8) {
            let word = Operand {
                displacement: place.displacement + offset.min(length - 8) as i32,
                ..place
            };
            store(out, with, word, dead);
        }
    }
}

fn store(out: &mut Emitter, value: Option<Register>, place: Operand, dead: RegisterSet) {
    let (transfer, moved) = (Transfer::store(value), out.rebased(place));
    match (moved.base).and_then(|base| transfer.at(base, moved.displacement.into())) {
        Some(direct) => out.push(direct),
        None => out.with_scratch(value.into(), dead, |out, scratch| {
            out.transfer(transfer, out.rebased(place), scratch)
        }),
    }
}
