//! Separates the variables of unoptimised code, which names each by its start.

use std::ops::Range;

use weavec_arch::{Architecture, Flow, Instruction, Operand, Operation};

use super::Chooser;
use super::locals::Local;
use crate::analyse::Function;
use crate::debug::{Compiler, DebugFunction};
use crate::frames::references::{self, Reference, Use};

impl Chooser<'_> {
    /// Cuts around each variable whose address is taken, or `None` if some address is in doubt.
    pub fn separate<A: Architecture>(&self, compiler: Compiler) -> Option<Vec<i64>> {
        let may_fold = compiler == Compiler::Clang && can_fold::<A>();
        let (mut cuts, mut joins) = (Vec::new(), Vec::new());
        for reference in &self.formed {
            let offset = reference.offset;
            let holders = self
                .locals
                .iter()
                .filter(|local| local.variable.place.contains(&offset));
            let holder =
                holders.max_by_key(|local| local.variable.place.end - local.variable.place.start);
            let is_indexed = match (
                reference.usage,
                self.function.instructions[reference.index].operation,
            ) {
                (Use::Indexed { .. }, _) => true,
                (
                    Use::Formed {
                        in_operand: true, ..
                    },
                    Operation::Compute { value, .. },
                ) => value.index.is_some(),
                // GCC sometimes adds an index to the frame's base, and only then the variable's offset.
                _ => return None,
            };
            match holder {
                _ if !(self.bottom..self.top).contains(&offset) => return None,
                Some(local) if is_indexed && !local.is_aggregate => return None,
                Some(local) if may_fold && !is_indexed && offset != local.variable.place.start => {
                    return None;
                }
                Some(local) => {
                    cuts.extend([local.variable.place.start, self.certain_end(local)]);
                    joins.extend(
                        (may_fold && !is_indexed)
                            .then(|| self.joins::<A>(reference, local))
                            .into_iter()
                            .flatten()
                            .flatten(),
                    );
                }
                None if is_indexed => return None,
                // A temporary stays with whatever else lies between the same two cuts.
                None => {
                    cuts.push(self.top);
                    joins.extend(may_fold.then_some(offset));
                }
            }
        }
        // Variables of different scopes may share a place.
        let is_inside = |cut| {
            self.locals
                .iter()
                .any(|local| local.variable.place.start < cut && cut < local.variable.place.end)
        };
        cuts.retain(|&cut| !joins.contains(&cut) && !is_inside(cut));
        Some(cuts)
    }

    /// The cuts that must go in case Clang did fold an offset into this address of `holder`: it
    /// may be the end of the variable below, or the array above less one element.
    fn joins<A: Architecture>(&self, reference: &Reference, holder: &Local) -> [Option<i64>; 2] {
        let (instructions, place) = (&self.function.instructions, &holder.variable.place);
        let below = self.exposed().find(|below| below.end == place.start);
        let is_own_argument = |below: &Range<i64>| {
            let Use::Formed { to, .. } = reference.usage else {
                return false;
            };
            let is_near = |other: &&Reference| {
                let between = &instructions
                    [other.index.min(reference.index)..other.index.max(reference.index)];
                between.iter().all(|step| step.flow == Flow::Next)
            };
            // The block that checks a canary is always folded.
            self.top == self.depths.saves
                && references::is_passed_as_is::<A>(&instructions[reference.index + 1..], to)
                && !self
                    .formed
                    .iter()
                    .filter(is_near)
                    .any(|other| below.contains(&other.offset))
        };
        let is_under_array = !holder.is_aggregate
            && self
                .locals
                .iter()
                .any(|above| above.is_aggregate && above.variable.place.start == place.end);
        [
            below
                .filter(|below| !is_own_argument(below))
                .map(|_| place.start),
            is_under_array.then_some(place.end),
        ]
    }
}

/// The compiler, if the code bears out that it did not optimise. An attribute can optimise one
/// function of an unoptimised file.
pub fn unoptimised_by<A: Architecture>(
    debug: &DebugFunction,
    instructions: &[Instruction],
) -> Option<Compiler> {
    let is_plain = if A::CONVENTION.entry_stack_depth == 0 {
        // Frame pointers say nothing here, but an optimised loop keeps its scalars in registers.
        let loops = |it: &Instruction| it.flow.jump_target().is_some_and(|to| to <= it.address);
        debug.locals.iter().any(|it| !it.is_aggregate) || !instructions.iter().any(loops)
    } else {
        let set_up = Operation::Compute {
            to: A::CONVENTION.frame_pointer,
            value: Operand::at(A::CONVENTION.stack_pointer, 0),
        };
        instructions.iter().take(4).any(|it| it.operation == set_up)
    };
    debug.unoptimised.filter(|_| is_plain)
}

/// Whether Clang ever folds `a + n` into one offset. Where immediates are short, it adds afterwards.
fn can_fold<A: Architecture>() -> bool {
    A::NAMES_DATA_DIRECTLY
}

/// Clang's quick selector gives a block up to the one that folds `a + n` into one offset, at an
/// `invoke`, a `switch` or a `long double`.
pub fn may_fold_offsets<A: Architecture>(function: &Function) -> bool {
    let instructions = &function.instructions;
    let tests_cases = |steps: &[Instruction]| {
        matches!(steps[0].flow, Flow::Branch(_)) && steps[1].flow == Flow::Jump(steps[1].end())
    };
    let is_unusual = |step: &Instruction| {
        step.flow == Flow::IndirectJump || step.access.is_some_and(|access| access.size == 10)
    };
    can_fold::<A>()
        && (function.parts.iter().any(|part| part.exceptions.is_some())
            || instructions.iter().any(is_unusual)
            || instructions.windows(2).any(tests_cases))
}
