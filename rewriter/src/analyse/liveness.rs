//! Which registers and flags hold something that will be read.
//!
//! The calling convention is no proof inside an image, so every general register is live at a
//! call, a return and an unknown jump. Flags are live there only where some code reads them.

use weavec_arch::{Address, Decode, Flow, RegisterSet};

use super::graph::Worklist;
use super::{FlagUse, Function, Graph, Jump, Jumps, flag_use_from};

pub struct Liveness {
    before: Vec<RegisterSet>,
    spare: RegisterSet,
}

impl Liveness {
    pub fn conservative(
        function: &Function,
        graph: &Graph,
        jumps: &Jumps,
        decoder: &mut impl Decode,
    ) -> Self {
        let returned = if function.returns_flags {
            RegisterSet::ALL
        } else {
            RegisterSet::GENERAL
        };
        let mut live_at = |address: Address| match flag_use_from(address, |at| decoder.decode(at)) {
            FlagUse::Dead => RegisterSet::GENERAL,
            FlagUse::Returned => returned,
            FlagUse::Undecided | FlagUse::Read => RegisterSet::ALL,
        };
        let outside_tables: Vec<RegisterSet> = (jumps.tables.iter())
            .map(|table| {
                let outside = table
                    .targets
                    .iter()
                    .filter(|&&to| function.index_of(to).is_none());
                outside.fold(RegisterSet::EMPTY, |live, &to| live | live_at(to))
            })
            .collect();

        let mut outside = vec![RegisterSet::EMPTY; function.instructions.len()];
        for (index, instruction) in function.instructions.iter().enumerate() {
            outside[index] = match (instruction.flow, jumps.all.get(&index)) {
                (Flow::Next, _) => RegisterSet::EMPTY,
                (Flow::Jump(_) | Flow::Branch(_), _) if function.targets[index].is_some() => {
                    RegisterSet::EMPTY
                }
                (Flow::Jump(target) | Flow::Branch(target) | Flow::Call(target), _) => {
                    live_at(target)
                }
                (_, Some(jump @ Jump::Table { table, .. })) if !jump.may_go_anywhere() => {
                    outside_tables[*table]
                }
                (_, Some(Jump::Table { table, .. })) => {
                    outside_tables[*table] | RegisterSet::GENERAL
                }
                (Flow::Return, _) => returned,
                _ => RegisterSet::GENERAL,
            };
            if instruction.flow.continues()
                && !instruction.flow.is_call()
                && function.next(index).is_none()
            {
                outside[index] |= live_at(instruction.end());
            }
        }

        // A jump that may go anywhere is taken to need the flags that any label needs.
        let mut liveness = Self::solve(function, graph, &outside);
        let labels = graph.code_blocks().iter().filter(|block| block.is_label);
        let at_labels = labels.fold(RegisterSet::EMPTY, |live, block| {
            live | liveness.before(block.instructions.start)
        });
        if at_labels.intersects(RegisterSet::FLAGS) && jumps.need_translation {
            for (&index, _) in jumps.all.iter().filter(|(_, jump)| jump.may_go_anywhere()) {
                outside[index] = RegisterSet::ALL;
            }
            liveness = Self::solve(function, graph, &outside);
        }
        liveness
    }

    /// Counts only the reads of the function's own instructions.
    pub fn explicit(function: &Function, graph: &Graph) -> Self {
        Self::solve(
            function,
            graph,
            &vec![RegisterSet::EMPTY; function.instructions.len()],
        )
    }

    /// `outside` is what may be read elsewhere after each instruction.
    fn solve(function: &Function, graph: &Graph, outside: &[RegisterSet]) -> Self {
        let mut before = vec![RegisterSet::EMPTY; function.instructions.len()];
        let mut on_entry = vec![RegisterSet::EMPTY; graph.blocks.len()];
        let mut worklist = Worklist::new(0..graph.blocks.len(), graph);
        while let Some(current) = worklist.take() {
            let block = &graph.blocks[current];
            let mut live = block
                .successors
                .iter()
                .fold(RegisterSet::EMPTY, |live, &to| live | on_entry[to]);
            for index in block.instructions.clone().rev() {
                let instruction = &function.instructions[index];
                if instruction.flow == Flow::IndirectCall {
                    live = live - RegisterSet::FLAGS;
                }
                live = ((live | outside[index]) - instruction.overwrites) | instruction.reads;
                before[index] = live;
            }
            if std::mem::replace(&mut on_entry[current], live) != live {
                block
                    .predecessors
                    .iter()
                    .for_each(|&from| worklist.add(from));
            }
        }
        Self {
            before,
            spare: function.spare,
        }
    }

    pub fn before(&self, index: usize) -> RegisterSet {
        self.before[index]
    }

    pub fn dead_before(&self, index: usize) -> RegisterSet {
        !self.before[index] | self.spare
    }
}
