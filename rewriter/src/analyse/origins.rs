//! Which registers are certain to point into the stack, or into the image away from its redzones.

use weavec_arch::{Address, Architecture, Extension, Instruction, Operand, Operation, RegisterSet};

use super::graph::Worklist;
use super::{Function, Graph};
use crate::program::Program;

#[derive(Clone, Copy, PartialEq)]
pub struct Origins {
    stack: RegisterSet,
    image: RegisterSet,
}

impl Origins {
    /// The origins at the start of each block.
    pub fn solve<A: Architecture>(
        program: &Program,
        function: &Function,
        graph: &Graph,
    ) -> Vec<Self> {
        let unreached = Self {
            stack: RegisterSet::GENERAL,
            image: RegisterSet::GENERAL,
        };
        let mut on_entry = vec![unreached; graph.blocks.len()];
        for (index, block) in graph
            .code_blocks()
            .iter()
            .enumerate()
            .filter(|(_, block)| block.is_open)
        {
            let frame = function.cfa_register(block.instructions.start);
            let stack = RegisterSet::from(frame) | A::CONVENTION.stack_pointer;
            on_entry[index] = Self {
                stack,
                image: RegisterSet::EMPTY,
            };
        }
        let open = (0..graph.blocks.len())
            .rev()
            .filter(|&block| graph.blocks[block].is_open);
        let mut worklist = Worklist::new(open, graph);
        while let Some(current) = worklist.take() {
            let mut origins = on_entry[current];
            for index in graph.blocks[current].instructions.clone() {
                origins.step::<A>(program, &function.instructions[index]);
            }
            for &next in &graph.blocks[current].successors {
                let old = on_entry[next];
                on_entry[next] = Self {
                    stack: old.stack & origins.stack,
                    image: old.image & origins.image,
                };
                if on_entry[next] != old {
                    worklist.add(next);
                }
            }
        }
        let unknown = Self {
            stack: A::CONVENTION.stack_pointer.into(),
            image: RegisterSet::EMPTY,
        };
        on_entry
            .into_iter()
            .map(|origins| {
                if origins == unreached {
                    unknown
                } else {
                    origins
                }
            })
            .collect()
    }

    pub fn step<A: Architecture>(&mut self, program: &Program, instruction: &Instruction) {
        let before = *self;
        let mut kept = !instruction.changes;
        if instruction.flow.is_call() {
            kept = A::CONVENTION.callee_saved;
        }
        self.stack = self.stack & kept | A::CONVENTION.stack_pointer;
        self.image = self.image & kept;
        match instruction.operation {
            Operation::Compute { to, value } if points_into(before.stack, &value) => {
                self.stack |= to
            }
            Operation::Compute { to, value } if points_into(before.image, &value) => {
                self.image |= to
            }
            Operation::Page { .. } | Operation::Constant { .. }
                if program.globals.watches_result(instruction) => {}
            Operation::Page { to, .. } => self.image |= to,
            Operation::Constant { to } if instruction.reference.is_some() => self.image |= to,
            Operation::Constant { to }
                if instruction
                    .immediate
                    .is_some_and(|value| is_absolute(program, value)) =>
            {
                self.image |= to;
            }
            _ => {}
        }
    }

    /// For an operand that points into the stack: whether it is a fixed offset from one of the
    /// `frame` registers, and so cannot stray into a redzone.
    pub fn names_frame_directly(self, frame: RegisterSet, operand: &Operand) -> Option<bool> {
        let is_in_frame = self.stack.intersects(operand.registers());
        is_in_frame.then(|| operand.index.is_none() && frame.includes(operand.registers()))
    }

    pub fn may_reach_heap(&self, program: &Program, operand: &Operand) -> bool {
        let is_table =
            operand.base.is_none() && is_absolute(program, Address(operand.displacement as u64));
        !is_table && !points_into(self.stack | self.image, operand)
    }
}

fn is_absolute(program: &Program, value: Address) -> bool {
    !program.position_independent
        && program.extent.contains(&value)
        && !program.globals.watches(value)
}

/// An unscaled index may be the real pointer, with the base only cancelling part of it.
fn points_into(bases: RegisterSet, operand: &Operand) -> bool {
    let is_offset = operand.scale > 1 || operand.extension != Extension::None;
    bases.intersects(operand.base.into()) && (operand.index.is_none() || is_offset)
}
