//! Refuses the frames that an analysis of their own references would get wrong.

use weavec_arch::{Architecture, Instruction, Operand, Operation, RegisterSet};

use super::Obstacle;
use crate::analyse::Function;
use crate::lift::Lifted;
use crate::program::Program;
use crate::unwind::Rules;

pub fn ensure<A: Architecture>(
    program: &Program,
    lifted: &Lifted,
    function: &Function,
) -> Result<(), Obstacle> {
    let parts = || function.parts.iter().map(|part| part.index);
    let holds_only_at_calls = |part: usize| {
        let frame = lifted.parts[part].frame.map(|it| &program.frames.all[it]);
        matches!(frame.map(|it| &it.rules), Some(Rules::Traced(trace)) if !trace.is_exact)
    };
    let gets_stack_data = |part: usize| {
        let start = lifted.parts[part].range.start;
        let debug = program.debug.function(start);
        lifted.given_stack_data.contains(start) && debug.is_none_or(|it| it.unoptimised.is_none())
    };
    if parts().any(|part| lifted.lends_frame[part]) {
        Err(Obstacle::SharedFrame)
    } else if parts().any(holds_only_at_calls) || calls_stack_probe::<A>(&function.instructions) {
        Err(Obstacle::StackPointer)
    } else if parts().any(gets_stack_data) && subscripts_loosely::<A>(function) {
        Err(Obstacle::AmbiguousAddress)
    } else {
        Ok(())
    }
}

/// A large frame that is made after such a call looks like an `alloca`.
fn calls_stack_probe<A: Architecture>(instructions: &[Instruction]) -> bool {
    A::CONVENTION.entry_stack_depth != 0
        && instructions.windows(2).any(|pair| {
            pair[0].flow.is_call()
                && pair[1].operation == Operation::Other
                && (pair[1].values & pair[1].changes).contains(A::CONVENTION.stack_pointer)
        })
}

/// Whether it subscripts a place in the frame whose address it forms for nothing else. With
/// `argument.at[i - K]`, that place lies among the locals, though the access does not.
fn subscripts_loosely<A: Architecture>(function: &Function) -> bool {
    const NEARBY: usize = 8;
    let instructions = &function.instructions;
    let formed = |instruction: &Instruction| match instruction.operation {
        Operation::Compute { value, .. } if value.index.is_none() => Some(value),
        _ => None,
    };
    let mut places = Vec::from_iter(instructions.iter().filter_map(formed).map(key));
    places.sort_unstable();
    let times_formed = |place| {
        places.partition_point(|it| *it <= key(place))
            - places.partition_point(|it| *it < key(place))
    };
    instructions.iter().enumerate().any(|(index, instruction)| {
        let subscript = instruction.access.map(|access| access.operand);
        let Some(subscript) = subscript.filter(|it| it.index.is_some()) else {
            return false;
        };
        let frame = function.cfa_register(index);
        let frame = RegisterSet::from(frame) | A::CONVENTION.stack_pointer;
        if frame.intersects(subscript.base.into()) {
            return times_formed(subscript) == 0;
        }
        let mut earlier = instructions[..index].iter().rev().take(NEARBY);
        let source = earlier.find(|it| it.changes.intersects(subscript.base.into()));
        (source.and_then(formed))
            .is_some_and(|place| frame.intersects(place.base.into()) && times_formed(place) == 1)
    })
}

fn key(place: Operand) -> (Option<u8>, i32) {
    (place.base.map(|base| base.0), place.displacement)
}
