//! Turns a frame's new layout into changes to its instructions.
//!
//! At each depth the stack pointer has moved down as far as the byte that it points to. From the
//! body's depth on it is under the lowest gap too, and only there do the gaps hold poison. Nothing
//! that is still needed ever lies under it, where a signal would overwrite it.

use std::collections::BTreeMap;

use weavec_arch::{Architecture, Operation};

use crate::analyse::Analysis;
use crate::frames::allocations::Allocator;
use crate::frames::depth::{Depths, Movement};
use crate::frames::layout::Layout;
use crate::frames::references::{Reference, Use};
use crate::frames::{Edit, Obstacle, add};

/// The edits, and the frame's growth on reaching each instruction.
pub fn plan<A: Architecture>(
    analysis: &Analysis,
    depths: &Depths,
    layout: &Layout,
    references: &[Reference],
) -> Result<(BTreeMap<usize, Edit>, Vec<i32>), Obstacle> {
    let (sp, function) = (A::CONVENTION.stack_pointer, analysis.function);
    let is_grown = |depth| depth <= depths.body;
    let growth_at = |depth| match is_grown(depth) {
        true => layout.growth(),
        false => layout.shift(depth),
    };
    let set_up = references.iter().find(|it| it.usage == Use::FramePointer);
    let frame_pointer_shift = set_up.map_or(0, |it| layout.shift(it.offset));
    let allocator = Allocator::new::<A>(analysis, depths, layout, frame_pointer_shift)?;
    let fill_at = |depth, poison| layout.fill(sp, depth - growth_at(depth), poison);

    let mut edits = BTreeMap::<usize, Edit>::new();
    for index in (0..depths.at.len()).filter(|&it| depths.movements[it] != Movement::None) {
        let Some((from, to)) = depths.at[index].zip(depths.after(index)) else {
            continue;
        };
        let (instruction, mut edit) = (&function.instructions[index], Edit::default());
        match (depths.movements[index], instruction.operation, &allocator) {
            (Movement::Allocate, ..) => continue,
            (Movement::By(_), ..) if from.max(to) <= depths.body => continue,
            (Movement::By(_), ..) => {
                // One that also stores or loads does so at its lower end, which must be where that
                // now is.
                let (lowest, access) = (from.min(to), instruction.access);
                if access.is_some_and(|it| from + i64::from(it.operand.displacement) != lowest) {
                    return Err(Obstacle::StackPointer);
                }
                let meanwhile = layout.shift(lowest);
                edit.before
                    .extend(is_grown(from).then(|| fill_at(from, false)));
                edit.before.extend(add(sp, growth_at(from) - meanwhile));
                edit.after.extend(add(sp, meanwhile - growth_at(to)));
                if is_grown(to) {
                    edit.after.push(fill_at(to, true));
                    edit.after.extend(allocator.as_ref().map(|it| it.start(to)));
                }
            }
            (Movement::To(_), _, Some(allocator)) if is_grown(from) => {
                let frame_pointer = set_up.ok_or(Obstacle::StackPointer)?.offset;
                let clear = layout.fill(
                    A::CONVENTION.frame_pointer,
                    frame_pointer - frame_pointer_shift,
                    false,
                );
                edit.before.push(allocator.release_all());
                edit.before.extend((!is_grown(to)).then_some(clear));
                edit.displacement = (frame_pointer_shift - growth_at(to)) as i32;
            }
            (Movement::Restore, Operation::Compute { value, .. }, Some(allocator))
                if is_grown(from) =>
            {
                let (release, lower) = allocator.restore(value, false);
                edit.before.push(release);
                edit.displacement = -lower as i32;
            }
            _ => return Err(Obstacle::StackPointer),
        }
        edits.insert(index, edit);
    }

    for (reference, &anchor) in references.iter().zip(&layout.anchors) {
        let base_shift = match depths.at[reference.index] {
            Some(depth) if reference.base == sp => growth_at(depth),
            _ => frame_pointer_shift,
        };
        let distance = base_shift - layout.shift(anchor);
        if distance != 0 && depths.movements[reference.index] == Movement::None {
            edits.entry(reference.index).or_default().displacement = distance as i32;
        }
    }
    if let Some(allocator) = allocator {
        allocator.surround_all(&mut edits)?;
    }
    let growth = depths.at.iter().map(|at| at.map_or(0, growth_at) as i32);
    Ok((edits, growth.collect()))
}
