//! Finds what code reaches from a base, where no instruction holds a whole address.
//!
//! A base is a page, or an *anchor*: one global's address, from which a compiler reaches the others
//! of its source file.

use std::ops::Range;

use gimli::UnwindContext;
use rayon::prelude::*;
use weavec_arch::{Address, Architecture, Decode, Instruction, Operation, Register};

use super::references::{Reference, Use, WIDEST_ACCESS, has_dwarf};
use crate::analyse::Function;
use crate::analyse::derived::{Derivation, Tracer, Value};
use crate::lift::Lifted;
use crate::program::{Program, Ranges};

/// An instruction's offset from a page reaches this far.
const PAGE: u64 = 4096;

/// Each has the instruction that sets its base for an origin. It finds at least those whose target
/// is in `wanted`.
pub fn in_functions<A: Architecture>(
    program: &Program,
    lifted: &Lifted,
    wanted: &Ranges,
) -> Vec<Reference> {
    let tools = || (A::decoder(&program.segments), UnwindContext::new());
    let functions = lifted
        .functions
        .par_iter()
        .filter(|_| wanted.iter().next().is_some());
    let found = functions.map_init(tools, |(decoder, context), parts| {
        let function = Function::decode::<A>(program, lifted, parts, decoder, context);
        let is_described = parts
            .iter()
            .any(|&it| has_dwarf(program, &lifted.parts[it]));
        let mut tracer = Tracer::new(&function, true);
        let mut all = Vec::new();
        for (index, instruction) in function.instructions.iter().enumerate() {
            let is_near = |(_, base): &(_, Address)| wanted.size_within(&(*base..*base + PAGE)) > 0;
            let Some((register, base)) = base_set_by(instruction).filter(is_near) else {
                continue;
            };
            let start = Value {
                offset: 0,
                is_indexed: false,
            };
            let derived = tracer.follow::<A>(index, register, start);
            let is_page = instruction.reference.is_none();
            let uses = uses_of(&function, base, is_page, derived);
            all.extend(uses.into_iter().map(|(target, kind)| Reference {
                target,
                origin: instruction.address,
                kind,
                is_described: is_described && !matches!(kind, Use::Perhaps(_)),
            }));
        }
        all
    });
    found.flatten_iter().collect()
}

fn base_set_by(instruction: &Instruction) -> Option<(Register, Address)> {
    match instruction.operation {
        Operation::Page { to, distance } => Some((to, instruction.address.offset(distance.into()))),
        Operation::Constant { to } => Some((to, instruction.reference?)),
        _ => None,
    }
}

fn uses_of(
    function: &Function,
    base: Address,
    is_page: bool,
    derived: Option<Vec<(Value, Derivation)>>,
) -> Vec<(Address, Use)> {
    // An address may go anywhere, but a page is good for nothing until its offset is added.
    let mut is_lost = derived.as_ref().is_none_or(|all| is_page && all.is_empty());
    let mut uses = Vec::new();
    for (value, derivation) in derived.into_iter().flatten() {
        let kind = match derivation {
            Derivation::Access(size) if !value.is_indexed => Use::Accessed(size),
            Derivation::Lost(user) => {
                let is_completed = function.instructions[user].reference.is_some();
                is_lost |= is_page && value.offset == 0 && !is_completed;
                continue;
            }
            _ => Use::Formed,
        };
        uses.push((base.offset(value.offset), kind));
    }
    let whole_page = (0..PAGE).step_by(WIDEST_ACCESS.into()).filter(|_| is_lost);
    uses.extend(whole_page.map(|offset| (base + offset, Use::Perhaps(WIDEST_ACCESS))));
    uses
}

/// What bytes that cannot be followed would name if they were instructions, each with its origin:
/// any offset from a register, in the last page that was put there.
pub fn in_unclear(code: &Range<Address>, decoder: &mut impl Decode) -> Vec<(Address, Address)> {
    let mut pages = [None; 32];
    let named = |origin| {
        let instruction = decoder.decode(origin)?;
        let operand = match instruction.operation {
            Operation::Page { to, .. } => {
                pages[usize::from(to.0)] = base_set_by(&instruction).map(|it| it.1);
                return None;
            }
            _ if instruction.reference.is_some() => return Some((instruction.reference?, origin)),
            Operation::Compute { value, .. } => value,
            _ => instruction.access?.operand,
        };
        let page = pages[usize::from(operand.base?.0)]?;
        Some((page.offset(operand.displacement.into()), origin))
    };
    (code.start.0..code.end.0)
        .map(Address)
        .filter_map(named)
        .collect()
}
