//! Recognises how compilers allocate on the stack, and how they start a `va_list`.

use super::word::*;
use crate::instruction::last_change;
use crate::{Instruction, Memory, Operand, Operation, Register, StackAllocation, VaListField};

/// What rounding up to the stack's alignment adds.
const ROUNDING: i32 = 15;

/// For the instruction at `write`, which sets the stack pointer. GCC subtracts from it. Clang
/// subtracts from a copy, and moves the result there.
pub fn allocation(
    memory: &dyn Memory,
    trace: &[Instruction],
    write: usize,
) -> Option<StackAllocation> {
    let word = |at: usize| Word::at(memory, trace[at].address);
    let subtraction = match copied(&trace[write]) {
        Some(from) => last_change(&trace[..write], from)?,
        None => write,
    };
    let (step, earlier) = (word(subtraction)?, &trace[..subtraction]);
    let pointer = if subtraction == write {
        step.matches(0xFFE0_FFFF, 0xCB20_63FF).then_some(SP)?
    } else {
        let is_undisturbed = last_change(&trace[subtraction..write], SP).is_none();
        let is_difference = step.matches(0xDFE0_FC00, 0xCB00_0000);
        (is_difference && is_undisturbed && equals_stack_pointer(earlier, step.register(RN)?))
            .then_some(step.register(RD)?)?
    };
    let size = step.register(RM)?;
    // A constant is the size of a large frame.
    let source = last_change(earlier, size);
    if source.and_then(word).is_some_and(sets_constant) {
        return None;
    }
    let request = source.and_then(|last| unrounded(earlier, &word, last));
    Some(StackAllocation {
        subtraction,
        pointer,
        size,
        is_negated: false,
        request: request.map(|(at, register)| (at, register, ROUNDING)),
    })
}

/// `movz`, `movn` or `movk`, or `orr` with the zero register.
fn sets_constant(word: Word) -> bool {
    word.matches(0x1F80_0000, 0x1280_0000) || word.matches(0x7F80_03E0, 0x3200_03E0)
}

/// The source of a move.
fn copied(instruction: &Instruction) -> Option<Register> {
    let Operation::Compute { value, .. } = instruction.operation else {
        return None;
    };
    value.base.filter(|&from| value == Operand::at(from, 0))
}

/// Whether the last change to either copied it from the other.
fn equals_stack_pointer(trace: &[Instruction], register: Register) -> bool {
    let last = last_change(trace, register).max(last_change(trace, SP));
    last.is_some_and(|at| {
        let from = if trace[at].changes.contains(SP) {
            register
        } else {
            SP
        };
        copied(&trace[at]) == Some(from)
    })
}

/// Where the result of `trace[last]` is rounded down to a multiple of 16, and from which register.
fn unrounded(
    trace: &[Instruction],
    word: &impl Fn(usize) -> Option<Word>,
    last: usize,
) -> Option<(usize, Register)> {
    let source = |at: usize| last_change(&trace[..at], word(at)?.register(RN)?);
    let rounding = match word(last)? {
        // `and` with a run of ones from bit 4 up, or `lsr` and `lsl` by 4.
        mask if mask.matches(0xFFFF_0000, 0x927C_0000) && mask.field(10, 6) < 60 => last,
        shift if shift.matches(0xFFFF_FC00, 0xD37C_EC00) => source(last)
            .filter(|&at| word(at).is_some_and(|it| it.matches(0xFFFF_FC00, 0xD344_FC00)))?,
        _ => return None,
    };
    let addition = source(rounding)?;
    let Operation::Compute { value, .. } = trace[addition].operation else {
        return None;
    };
    // If the compiler knows the other term's low bits, an even addend may have lost its own.
    let is_opaque = |at: usize| {
        let step = &trace[at];
        let is_loaded = matches!(step.operation, Operation::Load { .. });
        is_loaded || step.flow.is_call() || copied(step).is_some()
    };
    let is_whole = value.displacement % 2 == 1 || source(addition).is_none_or(is_opaque);
    (value.displacement >= ROUNDING && is_whole)
        .then_some((rounding, word(rounding)?.register(RN)?))
}

/// Clang finds the arguments on the stack from the frame pointer, and `va_start` at once stores
/// their address. The saved registers are found by their stores.
pub fn va_list_field(instructions: &[Instruction], formed: usize) -> Option<VaListField> {
    const NEARBY: usize = 16;
    let Operation::Compute { to, value } = instructions[formed].operation else {
        return None;
    };
    let mut following = instructions[formed + 1..].iter().take(NEARBY);
    let user = following.find(|step| (step.reads | step.changes).contains(to))?;
    let is_stored = user.access.is_some_and(|it| it.store) && user.values.contains(to);
    (is_stored && value.base == Some(FP)).then_some(VaListField::StackArguments)
}
