//! Lists every way in which a function names its frame.

use weavec_arch::{AccessForm, Architecture, Operand, Operation, RegisterSet};

use crate::analyse::Function;
use crate::frames::Obstacle;
use crate::frames::depth::{Depths, Movement};
use crate::frames::references::{Reference, Use};

/// A frame pointer, if there is one, points to the `slot` where its old value is saved. The unwind
/// table need not say so.
pub fn collect<A: Architecture>(
    function: &Function,
    depths: &Depths,
    slot: Option<i64>,
) -> Result<Vec<Reference>, Obstacle> {
    let (sp, fp) = (A::CONVENTION.stack_pointer, A::CONVENTION.frame_pointer);
    let reached = || (0..depths.at.len()).filter_map(|index| Some((index, depths.at[index]?)));
    let from_sp = |depth: i64, operand: Operand| {
        (operand.registers() == sp.into()).then(|| depth + i64::from(operand.displacement))
    };
    let sets_up = |(index, depth): (usize, i64)| match function.instructions[index].operation {
        Operation::Compute { to, value } => {
            to == fp && slot.is_some() && from_sp(depth, value) == slot
        }
        _ => false,
    };
    let frame_pointer = slot.filter(|_| reached().any(sets_up));
    let bases = RegisterSet::from(frame_pointer.map(|_| fp)) | sp;

    let mut references = Vec::new();
    for (index, depth) in reached() {
        let instruction = &function.instructions[index];
        let is_described =
            |(register, offset): (_, i64)| register == sp || Some(-offset) == frame_pointer;
        if !function.cfa(index).is_some_and(is_described) {
            return Err(Obstacle::StackPointer);
        }
        let mut add = |operand: Operand, usage| {
            let base = operand
                .base
                .filter(|_| !bases.intersects(operand.index.into()));
            let base = base.ok_or(Obstacle::AmbiguousAddress)?;
            let start = frame_pointer.filter(|_| base == fp).unwrap_or(depth);
            references.push(Reference {
                index,
                offset: start + i64::from(operand.displacement),
                base,
                usage,
            });
            Ok(())
        };
        let mut unexplained = (instruction.values | instruction.changes) & bases;
        match depths.movements[index] {
            Movement::None => {}
            Movement::To(_) => continue,
            _ => unexplained = unexplained - sp,
        }
        let access = (instruction.access).filter(|it| it.operand.registers().intersects(bases));
        if let Some(access) = access {
            let (size, store) = (access.size.into(), access.store);
            match (access.form, access.operand.index) {
                (AccessForm::Unknown, _) => return Err(Obstacle::AmbiguousAddress),
                (_, None) => add(access.operand, Use::Direct { size, store })?,
                (_, Some(_)) => add(access.operand, Use::Indexed { store })?,
            }
            if from_sp(depth, access.operand) == frame_pointer {
                unexplained = unexplained - fp;
            }
        }
        match instruction.operation {
            Operation::Compute { to, .. } if to == sp => {}
            Operation::Compute { value, .. } if sets_up((index, depth)) => {
                add(value, Use::FramePointer)?;
                unexplained = RegisterSet::EMPTY;
            }
            Operation::Compute { to, value } if value.registers().intersects(bases) => {
                let in_operand = true;
                add(value, Use::Formed { to, in_operand })?;
                unexplained = bases & to.into();
            }
            _ => {}
        }
        if unexplained != RegisterSet::EMPTY {
            return Err(Obstacle::AmbiguousAddress);
        }
    }
    Ok(references)
}

pub fn is_indexed(function: &Function, reference: &Reference) -> bool {
    match function.instructions[reference.index].operation {
        Operation::Compute { value, .. } => value.index.is_some(),
        _ => matches!(reference.usage, Use::Indexed { .. }),
    }
}
