//! Bounds the indexing of arrays that have no room for redzones.
//!
//! Unoptimised code compiles `table[i]` to the table's address, a sum and an access, and puts no
//! part of the index in that address. Such an access is checked at the same offset in a *mirror*:
//! as many unused bytes as the table has, between redzones. No data moves.

use std::collections::HashMap;
use std::ops::Range;

use rayon::prelude::*;
use weavec_arch::{
    AccessForm, Address, Architecture, Flow, Instruction, Operand, Operation, Register, RegisterSet,
};
use weavec_loader::globals::REDZONE_REACH;

use super::area::Area;
use super::objects::Object;
use crate::debug::Compiler;
use crate::frames::unoptimised_by;
use crate::lift::{Lifted, Part, decode_part};
use crate::program::{Addresses, Program, size};

/// How far into an array of structures GCC's address of a field is trusted.
const FURTHEST_FIELD: u64 = 32;
/// What two short immediates can add, with room for an access's own displacement.
const LONGEST_SHORT_SHIFT: i64 = (16 << 20) - (64 << 10);

pub struct Site {
    pub instruction: Address,
    /// Its global's extent.
    pub bounds: Range<Address>,
    /// From there to the mirror.
    pub shift: i64,
}

/// Sorted. `objects` are those that stay where they are.
pub fn find<A: Architecture>(
    program: &Program,
    lifted: &Lifted,
    objects: &[&Object],
    area: &mut Area,
) -> Vec<Site> {
    let in_part = |part: &Part| {
        let debug = program.debug.function(part.range.start);
        let debug = debug.filter(|it| it.unoptimised.is_some() && part.survey.is_clean)?;
        let decoder = &mut A::decoder(&program.segments);
        let instructions = decode_part(program, &part.range, &[], decoder);
        let compiler = unoptimised_by::<A>(debug, &instructions)?;
        let accesses = indexed_accesses::<A>(&instructions, compiler);
        let bound = |(at, sum)| Some((at, bounds(objects, sum, compiler)?));
        Some(Vec::from_iter(accesses.into_iter().filter_map(bound)))
    };
    let all: Vec<_> = (lifted.parts.par_iter().filter_map(in_part).flatten_iter()).collect();

    let mut mirrors = HashMap::new();
    let site = |(instruction, bounds): (Address, Range<Address>)| {
        // Whether a load is aligned decides whether it may pass an object's end.
        let (length, phase) = (size(&bounds), bounds.start.0 % REDZONE_REACH);
        let place = || area.add(length, REDZONE_REACH, phase, &[]);
        let mirror = (*mirrors.entry((length, phase)).or_insert_with(place))?;
        let shift = mirror - bounds.start;
        (A::NAMES_DATA_DIRECTLY || shift < LONGEST_SHORT_SHIFT).then_some(Site {
            instruction,
            shift,
            bounds,
        })
    };
    all.into_iter().filter_map(site).collect()
}

/// An address that the code formed, with something perhaps added to it.
#[derive(Clone, Copy)]
struct Sum {
    base: Address,
    has_variable: bool,
    /// GCC added the variable beforehand, which is a subscript only of an array of aggregates.
    is_early: bool,
}

/// Each access at a formed address plus a variable, all within one block, with that address.
fn indexed_accesses<A: Architecture>(
    instructions: &[Instruction],
    compiler: Compiler,
) -> Vec<(Address, Sum)> {
    let joins = Addresses::from_iter(instructions.iter().filter_map(|it| it.flow.target()));
    let (mut held, mut found) = (Vec::<(Register, Sum)>::new(), Vec::new());
    let mut just_changed = RegisterSet::EMPTY;
    for instruction in instructions {
        if joins.contains(instruction.address) {
            held.clear();
        }
        let in_register = |register| held.iter().find(|it| Some(it.0) == register).map(|it| it.1);
        let sum = |operand: Operand| {
            let (sum, other) = match (in_register(operand.base), in_register(operand.index)) {
                (Some(sum), None) => (sum, operand.index),
                (None, Some(sum)) if operand.scale == 1 => (sum, operand.base),
                _ => return None,
            };
            let has_variable = sum.has_variable || other.is_some();
            Some(Sum {
                has_variable,
                ..sum
            })
        };
        let access = instruction.access.filter(|it| it.form == AccessForm::Plain);
        let touched = access.and_then(|it| sum(it.operand));
        found.extend((touched.filter(|it| it.has_variable)).map(|it| (instruction.address, it)));

        let result = match (instruction.operation, instruction.reference) {
            (Operation::Constant { to }, Some(base)) => Some((
                to,
                Sum {
                    base,
                    has_variable: false,
                    is_early: false,
                },
            )),
            // GCC leaves the sum to the access only for an array's own subscript. It adds to a
            // pointer beforehand, and that may be a constant outside its object: `(&table[-8])[i]`.
            (Operation::Compute { to, value }, None) if compiler == Compiler::Clang => {
                sum(value).map(|sum| (to, sum))
            }
            // Where an access cannot scale by an element's size, it scales the subscript last.
            (Operation::Compute { to, value }, None)
                if !A::NAMES_DATA_DIRECTLY
                    && value.index == Some(to)
                    && just_changed.contains(to) =>
            {
                let sum = in_register(value.base).and(sum(value));
                sum.map(|sum| {
                    (
                        to,
                        Sum {
                            is_early: true,
                            ..sum
                        },
                    )
                })
            }
            _ => None,
        };
        just_changed = instruction.changes;
        held.retain(|it| instruction.flow == Flow::Next && !instruction.changes.contains(it.0));
        held.extend(result);
    }
    found
}

/// What code may reach by adding a variable to the sum's base.
fn bounds(objects: &[&Object], sum: Sum, compiler: Compiler) -> Option<Range<Address>> {
    let base = sum.base;
    let index = objects.partition_point(|it| it.range.end <= base);
    let object = (objects.get(index)).filter(|it| it.range.contains(&base) && it.is_bounded())?;
    let offset = (base - object.range.start) as u64;
    if compiler == Compiler::Clang {
        return (offset == 0).then(|| object.range.clone());
    }

    // GCC puts the constant subscripts in the address, so `rows[i][-1]` forms one that lies before
    // its array.
    let element = object
        .element
        .filter(|it| it.is_aggregate || !sum.is_early)?;
    let is_field = element.is_aggregate && offset < element.size.min(FURTHEST_FIELD);
    let precedes_next = (objects[index + 1..].iter().take(FURTHEST_FIELD as usize))
        .any(|next| (next.element).is_some_and(|it| next.range.start - base <= it.size as i64));
    ((offset == 0 || is_field) && !precedes_next).then(|| object.range.clone())
}
