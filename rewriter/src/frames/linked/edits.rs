//! Turns a frame's new layout into changes to its instructions.
//!
//! At each depth the stack pointer has moved down as far as the byte that it points to. At the
//! body's depth it is under the lowest gap too, and only there do the gaps hold poison.

use std::collections::BTreeMap;

use weavec_arch::{Architecture, FrameStep, Operand};

use crate::analyse::Function;
use crate::frames::depth::{Depths, Movement};
use crate::frames::layout::Layout;
use crate::frames::references::Reference;
use crate::frames::{Edit, Obstacle};

/// The edits, and the frame's growth on reaching each instruction.
pub fn plan<A: Architecture>(
    function: &Function,
    depths: &Depths,
    layout: &Layout,
    references: &[Reference],
    set_ups: &[Reference],
) -> Result<(BTreeMap<usize, Edit>, Vec<i32>), Obstacle> {
    let sp = A::CONVENTION.stack_pointer;
    let growth_at = |depth| match depth == depths.body {
        true => layout.growth(),
        false => layout.shift(depth),
    };
    let lower = |by: i64| {
        (by != 0).then_some(FrameStep::Add {
            register: sp,
            amount: -by as i32,
        })
    };
    let fill = |depth, poison| {
        let bottom = depths.body - layout.growth();
        let places = layout.redzones().into_iter().map(|zone| {
            let place = Operand::at(sp, (zone.start - bottom) as i32);
            (place, (zone.end - zone.start) as u32)
        });
        let places = places.collect();
        (depth == depths.body).then_some(FrameStep::Fill { places, poison })
    };

    let mut edits = BTreeMap::<usize, Edit>::new();
    for index in (0..depths.at.len()).filter(|&it| depths.movements[it] != Movement::None) {
        let Some((from, to)) = depths.at[index].zip(depths.after(index)) else {
            continue;
        };
        // One that also stores or loads does so at its lower end, which must be where that now is.
        let (lowest, access) = (from.min(to), function.instructions[index].access);
        if access.is_some_and(|it| from + i64::from(it.operand.displacement) != lowest) {
            return Err(Obstacle::StackPointer);
        }
        let (edit, meanwhile) = (edits.entry(index).or_default(), layout.shift(lowest));
        edit.before.extend(fill(from, false));
        edit.before.extend(lower(meanwhile - growth_at(from)));
        edit.after.extend(lower(growth_at(to) - meanwhile));
        edit.after.extend(fill(to, true));
    }

    let frame_pointer_shift = set_ups.first().map_or(0, |it| layout.shift(it.offset));
    let anchored = references.iter().zip(layout.anchors.iter().copied());
    for (reference, anchor) in anchored.chain(set_ups.iter().map(|it| (it, it.offset))) {
        let base_shift = match depths.at[reference.index] {
            Some(depth) if reference.base == sp => growth_at(depth),
            _ => frame_pointer_shift,
        };
        let distance = base_shift - layout.shift(anchor);
        if distance != 0 && depths.movements[reference.index] == Movement::None {
            edits.entry(reference.index).or_default().displacement = distance as i32;
        }
    }
    let growth = depths.at.iter().map(|at| at.map_or(0, growth_at) as i32);
    Ok((edits, growth.collect()))
}
