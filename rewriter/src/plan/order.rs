//! Orders a function's blocks so that each follows those that lead to it, and sums up its loops.

use weavec_arch::{RegisterSet, Role};

use crate::analyse::{Analysis, Graph};

/// Larger loops nearly all hold a call.
const MOST_BLOCKS_IN_LOOP: usize = 48;

/// Whether a block may be entered in a way that no edge shows.
pub fn is_open(analysis: &Analysis, block: usize) -> bool {
    let block = &analysis.graph.blocks[block];
    block.is_open || block.is_label && analysis.jumps.need_translation
}

pub struct Order {
    /// In reverse postorder.
    pub blocks: Vec<usize>,
    ranks: Vec<usize>,
}

impl Order {
    pub fn of(graph: &Graph) -> Self {
        let count = graph.blocks.len();
        let (open, closed): (Vec<_>, Vec<_>) = (0..count).partition(|&it| graph.blocks[it].is_open);
        let (mut seen, mut blocks, mut path) = (vec![false; count], Vec::new(), Vec::new());
        for root in open.into_iter().chain(closed) {
            let mut next = Some(root);
            loop {
                if let Some(block) = next.filter(|&it| !std::mem::replace(&mut seen[it], true)) {
                    path.push((block, graph.blocks[block].successors.iter()));
                }
                let Some((block, successors)) = path.last_mut() else {
                    break;
                };
                next = successors.next().copied();
                if next.is_none() {
                    blocks.push(*block);
                    path.pop();
                }
            }
        }
        blocks.reverse();
        let mut ranks = vec![0; count];
        (blocks.iter().enumerate()).for_each(|(rank, &block)| ranks[block] = rank);
        Self { blocks, ranks }
    }

    pub fn precedes(&self, one: usize, other: usize) -> bool {
        self.ranks[one] < self.ranks[other]
    }

    /// The registers that may change on the way from `head` back to it, which are none if there is
    /// no such way. `None` if memory may be freed meanwhile.
    pub fn changed_round(&self, analysis: &Analysis, head: usize) -> Option<RegisterSet> {
        let blocks = &analysis.graph.blocks;
        let latches = blocks[head].predecessors.iter();
        let mut pending = Vec::from_iter(latches.filter(|&&from| !self.precedes(from, head)));
        if pending.is_empty() {
            return Some(RegisterSet::EMPTY);
        }
        let mut body = vec![head];
        while let Some(&block) = pending.pop() {
            if body.contains(&block) {
                continue;
            }
            if is_open(analysis, block) || self.precedes(block, head) {
                return None;
            }
            body.push(block);
            pending.extend(&blocks[block].predecessors);
            if body.len() + pending.len() > MOST_BLOCKS_IN_LOOP {
                return None;
            }
        }

        let (mut changed, mut addresses) = (RegisterSet::EMPTY, RegisterSet::EMPTY);
        let mut stepped = RegisterSet::EMPTY;
        let indices = body.iter().flat_map(|&it| blocks[it].instructions.clone());
        for step in indices.map(|index| &analysis.function.instructions[index]) {
            if step.flow.is_call() || step.role == Role::Barrier {
                return None;
            }
            changed |= step.changes;
            addresses |= step
                .access
                .map_or(RegisterSet::EMPTY, |it| it.operand.registers());
            stepped |= step.changes & step.values;
        }
        // One that does not walk through memory may be waiting for another thread to free.
        addresses.intersects(stepped).then_some(changed)
    }
}
