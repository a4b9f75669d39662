//! Recognises how compilers allocate on the stack, and how they start a `va_list`.

use iced_x86::{Code, Instruction as Iced, Mnemonic, OpKind};

use super::registers::{RAX, RSP, general, whole};
use crate::instruction::last_change;
use crate::{Instruction, Operand, Operation, Register, StackAllocation, VaListField};

/// What rounding up to the stack's alignment adds.
const ROUNDING: i32 = 15;
/// What GCC adds besides, when it goes on to align the result to 16 bytes.
const REALIGNMENT: i32 = 8;

/// For the instruction at `write`, which sets the stack pointer.
pub fn allocation(trace: &[Instruction], raw: &[Iced], write: usize) -> Option<StackAllocation> {
    let subtraction = match trace[write].operation {
        Operation::Compute {
            value:
                Operand {
                    base: Some(from),
                    index: None,
                    displacement: 0,
                    ..
                },
            ..
        } => last_change(&trace[..write], from)?,
        _ => write,
    };
    let step = &raw[subtraction];
    if !matches!(step.code(), Code::Sub_rm64_r64 | Code::Sub_r64_rm64) {
        return None;
    }
    let (pointer, size) = (whole(step.op0_register())?, whole(step.op1_register())?);
    let realigns = pointer == RSP && is_realigned(&trace[write + 1..]);
    let extra = ROUNDING + if realigns { REALIGNMENT } else { 0 };
    let request =
        unrounded(&trace[..subtraction], raw, size).map(|(at, register)| (at, register, extra));
    let next_use = (subtraction + 1..trace.len())
        .find(|&at| (trace[at].reads | trace[at].changes).contains(size));
    let is_negated =
        next_use.is_some_and(|at| raw[at].code() == Code::Neg_rm64 && trace[at].access.is_none());
    Some(StackAllocation {
        subtraction,
        pointer,
        size,
        is_negated,
        request,
    })
}

fn has_immediate(raw: &Iced, mnemonic: Mnemonic, value: i64) -> bool {
    let last = raw.op_count().saturating_sub(1);
    let mask = if raw.op0_register().size() == 8 {
        u64::MAX
    } else {
        u32::MAX.into()
    };
    raw.mnemonic() == mnemonic
        && raw
            .try_immediate(last)
            .is_ok_and(|found| found & mask == value as u64 & mask)
}

/// Where `size` is rounded down to a multiple of 16, and the register that is rounded.
fn unrounded(trace: &[Instruction], raw: &[Iced], size: Register) -> Option<(usize, Register)> {
    let last = last_change(trace, size)?;
    let source = |at: usize, register| last_change(&trace[..at], register);
    let masks_with_constant = || {
        let mask = trace[source(last, general(raw[last].op1_register())?)?].immediate?;
        Some(raw[last].mnemonic() == Mnemonic::And && mask.0 as u32 == !0xF)
    };
    let rounding =
        if has_immediate(&raw[last], Mnemonic::And, -16) || masks_with_constant() == Some(true) {
            last
        } else if has_immediate(&raw[last], Mnemonic::Shl, 4) {
            source(last, size).filter(|&shift| has_immediate(&raw[shift], Mnemonic::Shr, 4))?
        } else if has_immediate(&raw[last], Mnemonic::Imul, 16)
            && raw[last].op1_kind() == OpKind::Register
        {
            // Unoptimised GCC divides, and adds its constants in registers.
            let division = source(last, general(raw[last].op1_register())?)?;
            return (raw[division].code() == Code::Div_rm64).then_some((division, RAX));
        } else {
            return None;
        };
    // With a scaled index, an even addend may have had its low bits dropped.
    let adds_rounding = match trace[source(rounding, size)?].operation {
        Operation::Compute { value, .. } => {
            value.displacement >= ROUNDING && (value.scale == 1 || value.displacement % 2 == 1)
        }
        _ => false,
    };
    adds_rounding.then_some((rounding, size))
}

/// Whether the next use of the stack pointer adds 15 to it.
fn is_realigned(following: &[Instruction]) -> bool {
    let mut computed = following
        .iter()
        .skip_while(|step| !step.reads.contains(RSP))
        .map(|step| step.operation);
    match (computed.next(), computed.next()) {
        (Some(Operation::Compute { value, .. }), _) if value == Operand::at(RSP, ROUNDING) => true,
        (Some(Operation::Compute { to, value }), Some(Operation::Compute { value: next, .. })) => {
            value == Operand::at(RSP, 0) && next == Operand::at(to, ROUNDING)
        }
        _ => false,
    }
}

/// A `va_list` is two 32-bit offsets, the pointer to the stack arguments, and the pointer to the
/// saved registers. It is known by the constants that the offsets start with.
pub fn va_list_field(instructions: &[Instruction], formed: usize) -> Option<VaListField> {
    const NEARBY: usize = 48;
    let Operation::Compute { to, .. } = instructions[formed].operation else {
        return None;
    };
    let mut following = instructions[formed + 1..].iter().take(NEARBY);
    let user = following.find(|step| (step.reads | step.changes).contains(to))?;
    let store = user
        .access
        .filter(|access| access.store && user.values.contains(to))?;

    let nearby = || {
        instructions[formed.saturating_sub(NEARBY)..]
            .iter()
            .take(2 * NEARBY)
    };
    let starts_list = |distance| {
        nearby().any(|step| {
            let Some(offsets) = step.immediate.map(|immediate| immediate.0) else {
                return false;
            };
            let is_first = step.access.is_some_and(|access| {
                Some(access.operand) == store.operand.moved(distance) && access.size == 4
            });
            let is_both = (48..=176).contains(&(offsets >> 32));
            (is_first || is_both) && matches!(offsets as u32, 0 | 8 | 16 | 24 | 32 | 40 | 48)
        })
    };
    let fields = [
        (-8, VaListField::StackArguments),
        (-16, VaListField::SavedRegisters),
    ];
    fields
        .into_iter()
        .find(|(distance, _)| starts_list(*distance))
        .map(|(_, field)| field)
}
