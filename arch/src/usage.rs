//! Guesses what kind of value a load gives, from what the code does with it next.
//!
//! The guess picks the cheapest test for poison that will seldom match. Each test matches all
//! poison, so a wrong guess costs only time.

use crate::{Flow, Instruction, Operation, Register, RegisterSet};

/// What one instruction suggests of a value that it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clue {
    None,
    /// A pointer, a count or a tag: nothing far below zero.
    Modest,
    /// A hash, a bitmap or raw data: any bit may be set.
    Bits,
}

/// Whether the value in `register`, on reaching `following`, looks modest. `clue` judges an
/// instruction that reads it as an operand.
pub fn is_modest(
    register: Register,
    following: &[Instruction],
    first_argument: Register,
    mut clue: impl FnMut(&Instruction) -> Clue,
) -> bool {
    const FURTHEST: usize = 16;
    let mut holders = RegisterSet::from(register);
    let mut seems_modest = false;
    for step in following.iter().take(FURTHEST) {
        let address = step.access.map(|access| access.operand.registers());
        if address.is_some_and(|address| address.intersects(holders)) {
            return true;
        }
        let derived = match step.operation {
            Operation::Compute { to, value } if value.registers().intersects(holders) => Some(to),
            _ => None,
        };
        if step.values.intersects(holders) {
            match clue(step) {
                Clue::Bits => return false,
                Clue::Modest => seems_modest = true,
                Clue::None => {}
            }
        }
        if !matches!(step.flow, Flow::Next | Flow::Branch(_)) {
            let is_target = step.reads.intersects(holders) && step.flow != Flow::Return;
            let is_object = step.flow.is_call() && holders.contains(first_argument);
            return seems_modest || is_target || is_object;
        }
        holders = (holders - step.changes) | derived;
        if holders == RegisterSet::EMPTY {
            break;
        }
    }
    seems_modest
}
