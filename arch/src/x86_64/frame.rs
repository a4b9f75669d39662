//! The code that keeps a frame's redzones.

use weavec_loader::abi::POISON;

use super::emitter::{Emitter, emit};
use super::registers::*;
use crate::buffer::Target;
use crate::{FrameStep, Operand, RegisterSet};

pub fn emit(out: &mut Emitter, step: &FrameStep, dead: RegisterSet) {
    let keep_flags = !dead.includes(RegisterSet::FLAGS);
    match *step {
        FrameStep::Add { register, amount } => {
            emit!(out, Lea_r64_m, iced(register), at(register, amount));
            if register == RSP {
                out.buffer.grew(-amount);
            }
        }
        FrameStep::Fill { ref places, poison } => fill(out, places, poison, dead),
        FrameStep::Store {
            at: place,
            register,
            less,
        } => {
            let add = |out: &mut Emitter, amount| {
                if amount != 0 {
                    emit!(out, Lea_r64_m, iced(register), at(register, amount));
                }
            };
            add(out, -less);
            emit!(out, Mov_rm64_r64, memory(place, 0), iced(register));
            add(out, less);
        }
        FrameStep::Call {
            entry,
            first,
            indirect,
            less,
            allocations,
        } => {
            out.with_saved(&[RDI, RSI], keep_flags, |out| {
                let first = out.rebased(first);
                if indirect {
                    emit!(out, Mov_r64_rm64, iced(RDI), memory(first, 0));
                    emit!(out, Lea_r64_m, iced(RDI), at(RDI, -less));
                } else {
                    emit!(out, Lea_r64_m, iced(RDI), memory(first, -less));
                }
                emit!(out, Lea_r64_m, iced(RSI), memory(allocations, 0));
                out.call_through(Target::Import(entry));
            });
        }
    }
}

/// Places are at least eight bytes long, so the last store may overlap the one before.
fn fill(out: &mut Emitter, places: &[(Operand, u32)], poison: bool, dead: RegisterSet) {
    let pattern = u64::from_le_bytes([if poison { POISON } else { 0 }; 8]);
    let scratch = CALLER_SAVED
        .into_iter()
        .chain([RAX])
        .find(|&register| dead.contains(register));
    let scratch = scratch.filter(|_| poison);
    scratch.inspect(|&scratch| emit!(out, Mov_r64_imm64, iced(scratch), pattern));
    // An immediate has 32 bits, and extends with zeros or ones but not with poison.
    let width = if poison && scratch.is_none() { 4 } else { 8 };
    for &(place, length) in places {
        for offset in (0..length).step_by(width as usize) {
            let place = memory(place, offset.min(length - width) as i32);
            match scratch {
                Some(scratch) => emit!(out, Mov_rm64_r64, place, iced(scratch)),
                None if poison => emit!(out, Mov_rm32_imm32, place, pattern as u32),
                None => emit!(out, Mov_rm64_imm32, place, 0),
            }
        }
    }
}
