//! Recognises jumps through tables:
//!
//! ```text
//! jmp [base + index*8]
//! mov target, [base + index*8];  jmp target
//! movsxd entry, [base + index*4];  add entry, base;  jmp entry     (or the sum in another register)
//! ```

use iced_x86::{Code, Instruction as Iced, Mnemonic, OpKind};

use super::branches::{self, ABOVE, ABOVE_OR_EQUAL, BELOW, BELOW_OR_EQUAL};
use super::registers::{general, is_high_byte, whole};
use crate::instruction::last_change;
use crate::{
    AccessForm, Address, Dispatch, Flow, Instruction, Operand, Operation, Register, RegisterSet,
    TableFormat,
};

pub fn find(trace: &[Instruction], raw: &[Iced]) -> Option<Dispatch> {
    let jump = trace.len() - 1;
    let target_register = whole(raw[jump].op0_register());
    let (load, format, entry_register) = match target_register {
        None => (jump, TableFormat::Absolute, None),
        Some(target) => {
            let source = sole_source(trace, target, jump)?;
            if raw[source].code() == Code::Mov_r64_rm64 && trace[source].access.is_some() {
                (source, TableFormat::Absolute, None)
            } else {
                let (load, entry) = relative_load(trace, raw, source)?;
                (
                    load,
                    TableFormat::Relative,
                    Some(entry).filter(|&entry| entry != target),
                )
            }
        }
    };
    let access = trace[load]
        .access
        .filter(|access| access.form == AccessForm::Plain)?;
    let Operand {
        base,
        index,
        scale,
        displacement,
        ..
    } = access.operand;
    let index = index.filter(|_| u64::from(scale) == format.entry_size())?;
    let straight = trace[load..]
        .windows(2)
        .all(|pair| pair[0].flow == Flow::Next);
    straight.then(|| Dispatch {
        load: trace[load].address,
        format,
        base,
        displacement,
        index,
        known_base: base.and_then(|base| constant(&trace[..load], base)),
        known_count: count(&trace[..=load], raw, index),
        target_register,
        entry_register,
    })
}

/// The instruction that sets `register` for `user`, if nothing between them reads it.
fn sole_source(trace: &[Instruction], register: Register, user: usize) -> Option<usize> {
    let source = last_change(&trace[..user], register)?;
    trace[source + 1..user]
        .iter()
        .all(|step| !step.reads.contains(register))
        .then_some(source)
}

/// The load whose entry the instruction at `sum` adds to the table's own address.
fn relative_load(trace: &[Instruction], raw: &[Iced], sum: usize) -> Option<(usize, Register)> {
    let Operation::Compute { to, value } = trace[sum].operation else {
        return None;
    };
    let (left, right) = (value.base?, value.index?);
    if value.scale != 1 || value.displacement != 0 || left == right {
        return None;
    }
    [(left, right), (right, left)]
        .into_iter()
        .find_map(|(entry, base)| {
            let load = sole_source(trace, entry, sum)?;
            let operand = trace[load].access?.operand;
            let entry_untouched = entry == to
                || trace[sum + 1..]
                    .iter()
                    .all(|step| !(step.reads | step.changes).contains(entry));
            (raw[load].code() == Code::Movsxd_r64_rm32
                && (operand.base, operand.displacement) == (Some(base), 0)
                && last_change(&trace[load..sum], base).is_none()
                && entry_untouched)
                .then_some((load, entry))
        })
}

fn constant(trace: &[Instruction], register: Register) -> Option<Address> {
    let source = &trace[last_change(trace, register)?];
    let sets_it = source.operation == Operation::Constant { to: register };
    source.reference.or(source.immediate).filter(|_| sets_it)
}

/// How many values `index` can take at the last instruction of `trace`.
///
/// A comparison of fewer bits than the index has is trusted: the program trusts it too.
fn count(trace: &[Instruction], raw: &[Iced], mut index: Register) -> Option<u32> {
    let mut widest = None;
    for at in (0..trace.len() - 1).rev() {
        if let Some(count) = compared(trace, raw, at, index) {
            return Some(count);
        }
        if trace[at].flow.is_call() {
            break;
        }
        if !trace[at].changes.contains(index) {
            continue;
        }
        let step = &raw[at];
        match step.mnemonic() {
            _ if step.op0_register().size() < 4 => break,
            Mnemonic::And => return small_immediate(step).map(|mask| mask + 1).or(widest),
            Mnemonic::Movzx if step.memory_size().size() == 1 => widest = Some(256),
            Mnemonic::Mov | Mnemonic::Movzx => {}
            _ => break,
        }
        match general(step.op1_register()) {
            Some(source) if !is_high_byte(step.op1_register()) => index = source,
            _ => break,
        }
    }
    widest
}

/// The limit that the branch at `at` puts on `index` by going the way that the trace goes.
fn compared(trace: &[Instruction], raw: &[Iced], at: usize, index: Register) -> Option<u32> {
    let Flow::Branch(target) = trace[at].flow else {
        return None;
    };
    let condition = branches::condition(&raw[at]).filter(|_| target != trace[at].end())?;
    let compare = trace[..at]
        .iter()
        .rposition(|step| step.changes.intersects(RegisterSet::FLAGS))?;
    if raw[compare].mnemonic() != Mnemonic::Cmp
        || general(raw[compare].op0_register()) != Some(index)
        || last_change(&trace[compare..at], index).is_some()
    {
        return None;
    }
    let limit = small_immediate(&raw[compare])?;
    match (condition, trace[at + 1].address == target) {
        (ABOVE, false) | (BELOW_OR_EQUAL, true) => Some(limit + 1),
        (ABOVE_OR_EQUAL, false) | (BELOW, true) => Some(limit),
        _ => None,
    }
}

fn small_immediate(raw: &Iced) -> Option<u32> {
    let is_immediate = !matches!(raw.op1_kind(), OpKind::Register | OpKind::Memory);
    is_immediate
        .then(|| u16::try_from(raw.immediate(1)).ok())?
        .map(u32::from)
}
