//! Keeps checks out from between an exclusive load and its store.
//!
//! Any access there may make the store fail every time. Emulators forgive it; processors do not.

use weavec_arch::Operation;

use super::Plan;
use crate::analyse::{Analysis, Function};

/// For each instruction, whether code put before it could run between the two. Empty if the
/// function has no exclusive store.
pub fn is_between_exclusives(function: &Function) -> Vec<bool> {
    let all = 0..function.instructions.len();
    let is = |index: usize, operation| function.instructions[index].operation == operation;
    if !all.clone().any(|it| is(it, Operation::StoreExclusive)) {
        return Vec::new();
    }
    let successors = |index| function.successors(index);
    let mut predecessors = vec![Vec::new(); all.len()];
    for from in all.clone() {
        successors(from).for_each(|to| predecessors[to].push(from));
    }
    let is_end = |it| is(it, Operation::LoadExclusive) || is(it, Operation::StoreExclusive);
    let spread = |from: Operation, neighbours: &dyn Fn(usize) -> Vec<usize>| {
        let starts = all.clone().filter(|&it| is(it, from));
        let mut pending = Vec::from_iter(starts.flat_map(neighbours));
        let mut reached = vec![false; all.len()];
        while let Some(index) = pending.pop() {
            if !is_end(index) && !std::mem::replace(&mut reached[index], true) {
                pending.extend(neighbours(index));
            }
        }
        reached
    };
    let follows = spread(Operation::LoadExclusive, &|it| successors(it).collect());
    let precedes = spread(Operation::StoreExclusive, &|it| predecessors[it].clone());
    Vec::from_iter(all.map(|it| follows[it] && precedes[it] || is(it, Operation::StoreExclusive)))
}

pub fn keep_clear(analysis: &Analysis, plan: &mut Plan) {
    let (function, counts) = (analysis.function, &mut plan.counts);
    let between = is_between_exclusives(function);
    let is_between = |index: usize| between.get(index) == Some(&true);
    (plan.checks).retain(|(before, check)| !check.is_proven || !is_between(*before));
    let mut stays = |index: usize| {
        let goes = is_between(index);
        counts.checked -= u64::from(goes);
        // The load's check stands for the store.
        *match function.instructions[index].operation {
            Operation::StoreExclusive => &mut counts.covered,
            _ => &mut counts.exclusive,
        } += u64::from(goes);
        !goes
    };
    plan.checks.retain(|(before, _)| stays(*before));
    plan.irregular.retain(|&index| stays(index));
}
