//! What debug information says of a frame's variables, and how far that can be trusted.

use std::ops::Range;

use weavec_arch::Architecture;

use super::Chooser;
use crate::analyse::Function;
use crate::debug::{DebugFunction, LocalBase};
use crate::frames::Variable;
use crate::frames::depth::Depths;

pub struct Local {
    pub variable: Variable,
    pub is_aggregate: bool,
}

/// The variables that lie among the function's locals, by offset.
pub fn place<A: Architecture>(
    function: &Function,
    depths: &Depths,
    debug: &DebugFunction,
) -> Vec<Local> {
    let sp = A::CONVENTION.stack_pointer;
    let frame_pointer = (0..function.instructions.len())
        .filter_map(|index| function.cfa(index))
        .find(|(register, _)| *register != sp);
    let placed = debug.locals.iter().filter_map(|local| {
        let base = match local.base {
            LocalBase::Cfa => 0,
            LocalBase::Register(register) if register == sp && depths.allocations.is_empty() => {
                depths.body
            }
            LocalBase::Register(register) => {
                -frame_pointer.filter(|(holder, _)| *holder == register)?.1
            }
        };
        let start = base.checked_add(local.offset)?;
        let place = start..start.checked_add(local.size.try_into().ok()?)?;
        let is_inside = !place.is_empty()
            && depths.body - A::CONVENTION.red_zone <= start
            && place.end <= depths.saves;
        let variable = Variable {
            place,
            name: local.name.clone(),
            scope: local.scope.clone(),
        };
        is_inside.then_some(Local {
            variable,
            is_aggregate: local.is_aggregate,
        })
    });
    let mut locals: Vec<Local> = placed.collect();
    locals.sort_by_key(|local| (local.variable.place.start, local.variable.place.end));
    locals
}

impl Chooser<'_> {
    /// The variables that an address may lead to.
    fn exposed_locals(&self) -> impl Iterator<Item = &Local> {
        (self.locals.iter())
            .filter(|local| local.is_aggregate || self.is_formed(local.variable.place.clone()))
    }

    pub fn exposed(&self) -> impl Iterator<Item = &Range<i64>> {
        self.exposed_locals().map(|local| &local.variable.place)
    }

    /// Where the next variable's bytes start, from `offset` up.
    pub fn next_start(&self, offset: i64) -> i64 {
        let above = self
            .locals
            .iter()
            .map(|local| &local.variable.place)
            .filter(|place| place.end > offset);
        above
            .map(|place| place.start.max(offset))
            .min()
            .unwrap_or(self.top.max(offset))
    }

    /// An unnamed object may share the place of a variable of an inner scope, and be larger.
    pub fn certain_end(&self, local: &Local) -> i64 {
        let entry = self.function.instructions[self.depths.entry].address;
        let following = local.variable.place.end..self.next_start(local.variable.place.end);
        let is_outermost = local
            .variable
            .scope
            .iter()
            .any(|scope| scope.contains(&entry));
        if is_outermost || self.is_padding(&following) {
            following.start
        } else {
            following.end
        }
    }

    /// What library calls are bounded by. In optimised code an unnamed object may share a
    /// variable's place and be larger, so a variable keeps its size only if padding alone follows.
    pub fn bounded_variables(&self, is_unoptimised: bool) -> Vec<Variable> {
        let bounded = self.exposed_locals().filter_map(|local| {
            let mut place = local.variable.place.clone();
            for other in self.locals.iter().map(|other| &other.variable.place) {
                if other.start < place.end && place.start < other.end {
                    place = place.start.min(other.start)..place.end.max(other.end);
                }
            }
            let following = place.end..self.next_start(place.end);
            let is_exact = self.is_padding(&following)
                || is_unoptimised && self.certain_end(local) == local.variable.place.end;
            is_exact.then(|| Variable {
                place,
                ..local.variable.clone()
            })
        });
        bounded.collect()
    }
}
