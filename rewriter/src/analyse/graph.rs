//! A function's basic blocks and the edges between them.
//!
//! Each jump table is an empty block of its own, between its jumps and its targets, so that an
//! interpreter has as many edges as handlers and not their square.

use std::ops::Range;

use weavec_arch::Flow;

use super::{Function, Jump, Jumps};

#[derive(Default)]
pub struct Block {
    pub instructions: Range<usize>,
    pub successors: Vec<usize>,
    pub predecessors: Vec<usize>,
    /// It may also be entered in ways that no edge shows.
    pub is_open: bool,
    /// An indirect jump may be meant for it.
    pub is_label: bool,
}

pub struct Graph {
    /// In address order, and then one for each table.
    pub blocks: Vec<Block>,
    first_table: usize,
}

impl Graph {
    pub fn new(function: &Function, jumps: &Jumps) -> Self {
        let count = function.instructions.len();
        let table_targets: Vec<Vec<usize>> = (jumps.tables.iter())
            .map(|table| {
                table
                    .targets
                    .iter()
                    .filter_map(|&to| function.index_of(to))
                    .collect()
            })
            .collect();
        let mut in_table = vec![false; count];
        table_targets
            .iter()
            .flatten()
            .for_each(|&target| in_table[target] = true);

        let mut blocks: Vec<Block> = Vec::new();
        let mut block_of = Vec::with_capacity(count);
        for (index, arrivals) in function.arrivals.iter().enumerate() {
            let is_stray =
                (arrivals.address_taken || function.is_orphan(index)) && !in_table[index];
            let is_open = arrivals.external || is_stray;
            if is_open
                || in_table[index]
                || arrivals.jumps > 0
                || !function.is_fallen_into(index)
                || matches!(function.instructions[index - 1].flow, Flow::Branch(_))
            {
                let is_label = in_table[index] || is_stray && !arrivals.external;
                blocks.push(Block {
                    instructions: index..index,
                    is_open,
                    is_label,
                    ..Block::default()
                });
            }
            block_of.push(blocks.len() - 1);
            blocks[block_of[index]].instructions.end = index + 1;
        }

        let first_table = blocks.len();
        for block in &mut blocks {
            let last = block.instructions.end - 1;
            let direct = function.successors(last);
            block.successors.extend(direct.map(|to| block_of[to]));
            if let Some(Jump::Table { table, .. }) = jumps.all.get(&last) {
                block.successors.push(first_table + table);
            }
        }
        for targets in table_targets {
            let mut successors: Vec<usize> = targets.into_iter().map(|to| block_of[to]).collect();
            successors.sort_unstable();
            successors.dedup();
            blocks.push(Block {
                successors,
                ..Block::default()
            });
        }
        for from in 0..blocks.len() {
            for edge in 0..blocks[from].successors.len() {
                let to = blocks[from].successors[edge];
                blocks[to].predecessors.push(from);
            }
        }
        Self {
            blocks,
            first_table,
        }
    }

    pub fn code_blocks(&self) -> &[Block] {
        &self.blocks[..self.first_table]
    }
}

/// The blocks that a data-flow analysis has yet to visit.
pub struct Worklist {
    pending: Vec<usize>,
    is_pending: Vec<bool>,
}

impl Worklist {
    /// Visits the last of `blocks` first.
    pub fn new(blocks: impl Iterator<Item = usize>, graph: &Graph) -> Self {
        let mut worklist = Self {
            pending: Vec::new(),
            is_pending: vec![false; graph.blocks.len()],
        };
        blocks.for_each(|block| worklist.add(block));
        worklist
    }

    pub fn add(&mut self, block: usize) {
        if !std::mem::replace(&mut self.is_pending[block], true) {
            self.pending.push(block);
        }
    }

    pub fn take(&mut self) -> Option<usize> {
        self.pending
            .pop()
            .inspect(|&block| self.is_pending[block] = false)
    }
}
