//! Checks that what is reached from a formed address moves with that address.
//!
//! Immediates are short, so compilers form a base somewhere in the frame and add the rest later.
//! The sum may name anything: an argument, a save, or a local on the far side of a cut.

use std::collections::HashSet;
use std::ops::Range;

use weavec_arch::{Architecture, Flow, Operation, Register};

use super::references::is_indexed;
use crate::analyse::Function;
use crate::frames::Obstacle;
use crate::frames::layout::Layout;
use crate::frames::references::{Reference, Use};

/// How many steps a function may take, for each of its instructions.
const BUDGET: usize = 256;

/// On reaching an instruction, a register may hold a frame offset.
#[derive(Clone, Copy)]
struct Holding {
    index: usize,
    register: Register,
    offset: i64,
    /// Plus something unknown, so it is taken to stay among the locals.
    is_indexed: bool,
}

pub fn verify<A: Architecture>(
    function: &Function,
    references: &[Reference],
    layout: &Layout,
    block: &Range<i64>,
    is_small: bool,
) -> Result<(), Obstacle> {
    let all = 0..function.instructions.len();
    let labels = Vec::from_iter(all.clone().filter(|&index| function.is_orphan(index)));
    let mut budget = BUDGET * all.len();
    for (reference, &anchor) in references.iter().zip(&layout.anchors) {
        let Use::Formed { to, .. } = reference.usage else {
            continue;
        };
        let moves_along = |offset| layout.shift(offset) == layout.shift(anchor);
        let mut pending = Vec::from_iter(function.next(reference.index).map(|index| Holding {
            index,
            register: to,
            offset: reference.offset,
            is_indexed: is_indexed(function, reference),
        }));
        let mut seen = HashSet::new();
        while let Some(held) = pending.pop() {
            if !seen.insert((held.index, held.register)) {
                continue;
            }
            budget = budget.checked_sub(1).ok_or(Obstacle::AmbiguousAddress)?;
            let instruction = &function.instructions[held.index];
            let is_base = |base| base == Some(held.register);
            let mut is_sound = true;
            if let Some(access) = instruction.access.filter(|it| is_base(it.operand.base)) {
                let start = held.offset + i64::from(access.operand.displacement);
                let last = start + i64::from(access.size) - 1;
                is_sound = match held.is_indexed || access.operand.index.is_some() {
                    true => start < 0,
                    false => [start, last]
                        .iter()
                        .all(|it| block.contains(it) && moves_along(*it)),
                };
            }

            let mut kept = !instruction.changes;
            if instruction.flow.is_call() {
                kept = A::CONVENTION.callee_saved;
            }
            let result = match instruction.operation {
                Operation::Compute { to, value } if value.registers().contains(held.register) => {
                    Some((to, value.displacement, value.index.is_some()))
                }
                Operation::Writeback { base, by } if base == held.register => {
                    Some((base, by, false))
                }
                _ => None,
            };
            let result = result.map(|(register, distance, has_index)| Holding {
                register,
                offset: held.offset + i64::from(distance),
                is_indexed: held.is_indexed || has_index,
                ..held
            });
            // In a small frame each object's address is formed directly, so this is one's end or
            // a biased one. In a large frame it may be the second step to anything.
            is_sound &= result
                .is_none_or(|it| it.offset <= block.end && (is_small || moves_along(it.offset)));
            if !is_sound {
                return Err(Obstacle::AmbiguousAddress);
            }

            let target = function.targets[held.index].map(|to| to as usize);
            let unknown = labels
                .iter()
                .filter(|_| instruction.flow == Flow::IndirectJump);
            for index in
                (function.next(held.index).into_iter().chain(target)).chain(unknown.copied())
            {
                let holdings = result
                    .into_iter()
                    .chain(kept.contains(held.register).then_some(held));
                pending.extend(holdings.map(|it| Holding { index, ..it }));
            }
        }
    }
    Ok(())
}
