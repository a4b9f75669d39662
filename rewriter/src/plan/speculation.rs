//! Finds loads whose value is used only if a condition selects it.
//!
//! Compilers load both arms of `p->tag ? p->x : p->y`, though the block may be too small for one.

use weavec_arch::{Condition, Operation, RegisterSet};

use crate::analyse::Analysis;

#[derive(Clone, Copy)]
pub enum Speculation {
    None,
    /// Before this instruction, both the address and the condition are at hand.
    Selected {
        before: usize,
        when: Condition,
    },
    /// The address is gone by the time that the condition is known.
    Unplaceable,
}

/// For the instruction at `load`, in a block that ends at `block_end`.
pub fn of(analysis: &Analysis, load: usize, block_end: usize) -> Speculation {
    const FURTHEST: usize = 12;
    let instructions = &analysis.function.instructions;
    let user_of = |loaded| {
        (load + 1..block_end).take(FURTHEST).find(|&index| {
            let instruction = &instructions[index];
            (instruction.reads | instruction.changes).contains(loaded) || instruction.flow.is_call()
        })
    };
    let is_selected = |loaded| {
        user_of(loaded)
            .is_some_and(|user| matches!(instructions[user].operation, Operation::Select { .. }))
    };
    let loaded = match instructions[load].operation {
        Operation::Select { when, .. } => return Speculation::Selected { before: load, when },
        Operation::Load { to } => to,
        // Both arms in one load, of which only a half may be there.
        Operation::LoadPair(halves) if halves.into_iter().any(is_selected) => {
            return Speculation::Unplaceable;
        }
        _ => return Speculation::None,
    };
    let Some(user) = user_of(loaded) else {
        return Speculation::None;
    };
    let Operation::Select {
        to,
        from,
        otherwise,
        when,
    } = instructions[user].operation
    else {
        return Speculation::None;
    };
    let address_of = |index: usize| {
        instructions[index]
            .access
            .map_or(RegisterSet::EMPTY, |access| access.operand.registers())
    };
    let is_read_later = || {
        analysis
            .function
            .next(user)
            .is_none_or(|next| analysis.read_here().before(next).contains(loaded))
    };
    let when = match (otherwise == Some(loaded), from == Some(loaded)) {
        _ if address_of(user).contains(loaded) => return Speculation::None,
        _ if to != loaded && is_read_later() => return Speculation::None,
        (true, false) => when.negated(),
        (false, true) => when,
        _ => return Speculation::None,
    };

    let changed = instructions[load..user]
        .iter()
        .fold(RegisterSet::EMPTY, |all, step| all | step.changes);
    if !changed.intersects(RegisterSet::FLAGS) {
        Speculation::Selected { before: load, when }
    } else if !changed.intersects(address_of(load)) {
        Speculation::Selected { before: user, when }
    } else {
        Speculation::Unplaceable
    }
}
