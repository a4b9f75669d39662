//! Says what each reference is to, and checks that all that is reached from it moves with it.

use weavec_arch::{Architecture, VaListField};

use super::references::is_indexed;
use super::regions::{Regions, VECTOR_AREA};
use crate::analyse::Function;
use crate::analyse::derived::{Derivation, Tracer, Value};
use crate::frames::Obstacle;
use crate::frames::cuts::Precision;
use crate::frames::depth::{Depths, Movement};
use crate::frames::layout::Layout;
use crate::frames::references::{Reference, Use, is_passed_as_is};

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// A local, or else a fixed place that is accessed directly.
    Frame,
    /// The frame pointer's own place, or an outgoing argument. It moves with the byte that it names.
    Own,
    /// The address of incoming arguments.
    Arguments,
    /// The newest allocation.
    Allocation,
    /// The stack pointer before any allocation: one to go back to, or a base for the locals.
    Base,
}

/// For each reference.
pub fn classify<A: Architecture>(
    function: &Function,
    depths: &Depths,
    regions: &Regions,
    references: &[Reference],
) -> Result<Vec<Target>, Obstacle> {
    let is_dynamic = !depths.allocations.is_empty();
    let is_fixed = is_dynamic.then(|| before_allocations(function, depths));
    let target = |reference: &Reference| match &is_fixed {
        _ if reference.usage == Use::FramePointer => Some(Target::Own),
        Some(is_fixed) if reference.base == A::CONVENTION.stack_pointer => {
            let is_fixed = is_fixed[reference.index];
            among_allocations::<A>(function, depths, regions, reference, is_fixed)
        }
        Some(_) if reference.offset < regions.floor => None,
        _ => in_frame::<A>(function, regions, reference),
    };
    let targets = references.iter().map(target).collect::<Option<Vec<_>>>();
    let targets = targets.ok_or(Obstacle::AmbiguousAddress)?;

    // The first address after an allocation of GCC's bears out how much room the arguments have.
    let sp = A::CONVENTION.stack_pointer;
    let shows_floor = |write: usize| {
        let mut formed = references
            .iter()
            .filter(|it| it.base == sp && it.is_address());
        let first = formed.find(|it| it.index > write);
        first.is_some_and(|it| (regions.floor..regions.floor + 16).contains(&it.offset))
    };
    let mut allocations = depths.allocations.iter();
    let is_certain = allocations.all(|(&write, it)| match it.pointer == sp {
        // It pushes nothing, so what lies deeper is an allocation of a constant size.
        true => shows_floor(write) && depths.at[write] == depths.at.iter().flatten().copied().min(),
        false => depths.at[write] == Some(regions.floor),
    });
    is_certain.then_some(targets).ok_or(Obstacle::StackPointer)
}

fn in_frame<A: Architecture>(
    function: &Function,
    regions: &Regions,
    reference: &Reference,
) -> Option<Target> {
    let Regions { saves, block, .. } = regions;
    let (offset, is_above) = (reference.offset, regions.is_above());
    let is_local = match reference.usage {
        Use::Direct { .. } => return Some(Target::Frame),
        // The index may hold the offset of anything: above GCC's locals, of a stack argument.
        _ if is_indexed(function, reference) => {
            !is_above && offset < block.end && regions.is_small && regions.arguments == 0
        }
        Use::Formed { to, .. } if offset > regions.arguments || offset >= 0 => {
            let instructions = &function.instructions;
            let field = || A::va_list_field(instructions, reference.index);
            let is_argument = match regions.is_variadic {
                // The end of the saved vector registers, or of the general ones.
                true => offset >= 0 || offset == regions.arguments + VECTOR_AREA,
                false => {
                    !is_above
                        && !saves.is_empty()
                        && (field() == Some(VaListField::StackArguments)
                            || is_passed_as_is::<A>(&instructions[reference.index + 1..], to))
                }
            };
            return is_argument.then_some(Target::Arguments);
        }
        _ if block.contains(&offset) => true,
        _ if is_above && offset == block.end => true,
        // It may come of `__builtin_frame_address`.
        _ if reference.base != A::CONVENTION.stack_pointer => false,
        // Nothing forms a save's address, so this is a local's less something, or its end.
        _ if is_above => (saves.start + 1..block.start).contains(&offset),
        _ => offset == block.end,
    };
    (is_local && !block.is_empty()).then_some(Target::Frame)
}

/// For a reference from the stack pointer, in a frame that has allocations.
fn among_allocations<A: Architecture>(
    function: &Function,
    depths: &Depths,
    regions: &Regions,
    reference: &Reference,
    is_fixed: bool,
) -> Option<Target> {
    let (offset, floor, depth) = (reference.offset, regions.floor, depths.at[reference.index]?);
    let level = depths.at[*depths.allocations.keys().next()?]?;
    let is_copy = offset == depth && !is_indexed(function, reference);
    match reference.usage {
        Use::Direct { size, .. } if offset < floor => {
            let lowest = depth.min(depths.after(reference.index)?);
            (lowest <= offset && offset + size <= floor).then_some(Target::Own)
        }
        Use::Direct { .. } if is_fixed => Some(Target::Frame),
        // It could be a save, on a way that was not followed.
        Use::Direct { .. } if regions.saves.contains(&offset) => None,
        Use::Formed { .. } if is_copy && depth < level => Some(Target::Own),
        Use::Formed { .. } if is_copy && depth == level && (is_fixed || depth < floor) => {
            Some(Target::Base)
        }
        _ if is_fixed => in_frame::<A>(function, regions, reference).filter(|_| offset > floor),
        _ => (depth == level && (offset >= floor || level == floor)).then_some(Target::Allocation),
    }
}

/// For each instruction, whether it is in the prologue or the epilogue, where no allocation exists.
fn before_allocations(function: &Function, depths: &Depths) -> Vec<bool> {
    let all = 0..function.instructions.len();
    let resets = (all.clone()).filter(|&it| matches!(depths.movements[it], Movement::To(_)));
    let mut pending = Vec::from_iter(resets.chain([depths.entry]));
    let mut reached = vec![false; all.len()];
    while let Some(index) = pending.pop() {
        let ends = function.instructions[index].flow.is_call()
            || matches!(
                depths.movements[index],
                Movement::Allocate | Movement::Restore
            );
        if !std::mem::replace(&mut reached[index], true) && !ends {
            pending.extend(function.successors(index));
        }
    }
    reached
}

/// Whether every access and sum that comes of a formed address still means what it did.
/// `layout` has an anchor for each reference.
pub fn stay_together<A: Architecture>(
    mut tracer: Tracer,
    function: &Function,
    regions: &Regions,
    references: impl Iterator<Item = (Reference, Target)>,
    layout: &Layout,
    precision: Precision,
) -> bool {
    let (block, arguments) = (&regions.block, regions.arguments);
    let is_separated = matches!(precision, Precision::Variables(_));
    // A subscript such as `i - 1` reaches an argument from the last words of the locals.
    let bias = if regions.is_above() { 16 } else { 0 };
    let mut anchored = references.zip(&layout.anchors);
    anchored.all(|((reference, target), &anchor)| {
        let (Use::Formed { to, .. }, Target::Frame | Target::Arguments | Target::Base) =
            (reference.usage, target)
        else {
            return true;
        };
        let moves_along = |offset| layout.shift(offset) == layout.shift(anchor);
        let is_data = |offset| {
            block.contains(&offset)
                && moves_along(offset)
                && !layout.padding.iter().any(|it| it.contains(&offset))
        };
        let is_sound = |(Value { offset, is_indexed }, derivation)| match derivation {
            Derivation::Lost(_) => true,
            _ if target == Target::Arguments => offset >= arguments,
            Derivation::Access(_) if is_indexed && target == Target::Frame => {
                offset < arguments - bias && (!is_separated || moves_along(offset))
            }
            Derivation::Access(size) => is_data(offset) && is_data(offset + i64::from(size) - 1),
            Derivation::Sum if target == Target::Base => {
                is_data(offset) || offset == block.end && moves_along(offset - 1)
            }
            // In a small frame each object's address is formed directly, so this is one's end or
            // a biased one. In a large frame it may be the second step to anything.
            Derivation::Sum => offset <= block.end && (regions.is_small || moves_along(offset)),
        };
        let value = Value {
            offset: reference.offset,
            is_indexed: is_indexed(function, &reference),
        };
        let derived = tracer.follow::<A>(reference.index, to, value);
        derived.is_some_and(|all| all.into_iter().all(is_sound))
    })
}
