//! Reads a frame's shape from its prologue. On arm64, Apple's compiler gives code that is built
//! without exceptions no unwind information, but lays out its frames in the usual way.

use weavec_arch::aarch64::Aarch64;
use weavec_arch::{Architecture, Instruction, Operation, Register, RegisterSet};

use super::File;
use super::compact::{FIRST_VECTOR, aarch64_body};
use crate::program::InstructionSet;
use crate::unwind::Body;

/// `None` if it changes a register that it should keep, and does not save it as a compiler would.
pub fn body(file: &File, code: &[Instruction]) -> Option<Body> {
    (file.instruction_set == InstructionSet::Aarch64).then_some(())?;
    let convention = &Aarch64::CONVENTION;
    let (sp, fp) = (convention.stack_pointer, convention.frame_pointer);
    let (mut size, mut pairs, mut changed) = (Some(0), Vec::new(), RegisterSet::EMPTY);
    for instruction in code {
        let movement = match instruction.operation {
            Operation::Writeback { base, by } if base == sp => by,
            Operation::Compute { to, value } if value.registers() == sp.into() && to == sp => {
                value.displacement
            }
            Operation::Compute { to, value } if value.registers() == sp.into() && to == fp => {
                size = None;
                0
            }
            _ => 0,
        };
        size = size.map(|size: i32| size.saturating_sub(movement.min(0)));
        pairs.extend(saved_pair(u32::from_le_bytes(
            file.segments.read(instruction.address)?,
        )));
        changed |= instruction.changes;
    }
    let body = aarch64_body(size, |pair| pairs.contains(&pair.first));
    let saved = (body.saves.iter().filter(|it| it.0 < FIRST_VECTOR))
        .fold(RegisterSet::from(sp), |all, it| all | Register(it.0 as u8));
    saved
        .includes(changed & convention.callee_saved)
        .then_some(body)
}

/// The column of the lower-numbered register, if `word` is `stp x20, x19, [sp, …]` or its like.
fn saved_pair(word: u32) -> Option<u16> {
    let [higher, base, lower] = [0, 5, 10].map(|at| (word >> at & 31) as u16);
    let first_column = match word & 0xFE40_0000 {
        0xA800_0000 => 0,
        0x6C00_0000 => FIRST_VECTOR,
        _ => return None,
    };
    (base == 31 && higher == lower + 1).then_some(first_column + lower)
}
