//! Gives redzones to frames on an architecture whose calls push nothing.
//!
//! There a function saves registers where it likes. Clang puts them above its locals. GCC puts them
//! below, so that the locals end where the caller's arguments start, and the saves move down too.
//! This finds the stretch that holds the locals, and has it cut as if it were a whole frame.

mod derived;
mod edits;
mod references;

use std::ops::Range;

use weavec_arch::{Architecture, Instruction, Operation, Register};

use super::depth::{Depths, Movement};
use super::references::{Reference, Use};
use super::{Frame, Obstacle, cuts};
use crate::analyse::{Analysis, Function, Jump};
use crate::debug::DebugFunction;
use crate::plan::is_between_exclusives;

/// An instruction's immediate spans this much. Beyond it, an offset may come in a register.
const SMALL_FRAME: i64 = 4096;

/// Where registers are saved.
struct Saves {
    /// Empty, at the frame's bottom, if there are none.
    all: Range<i64>,
    frame_pointer: Option<i64>,
}

pub fn protect<A: Architecture>(
    analysis: &Analysis,
    mut depths: Depths,
    debug: Option<&DebugFunction>,
) -> Result<Frame, Obstacle> {
    let function = analysis.function;
    let is_translated = |jump| matches!(jump, &Jump::Translated);
    if function.parts.len() > 1 && analysis.jumps.all.values().any(is_translated) {
        return Err(Obstacle::SharedFrame);
    }
    let is_fixed = |movement| matches!(movement, &Movement::None | &Movement::By(_));
    if !depths.movements.iter().all(is_fixed) {
        return Err(Obstacle::StackPointer);
    }
    depths.body = depths.at.iter().flatten().copied().min().unwrap_or(0);
    let saves = Saves::of::<A>(function, depths.body)?;
    let all = references::collect::<A>(function, &depths, saves.frame_pointer)?;
    if !all.iter().any(Reference::is_address) {
        return Ok(Frame::default());
    }

    let is_small = -depths.body < SMALL_FRAME;
    let is_above = saves.all.end < 0;
    let block = match is_above {
        true => saves.all.end..0,
        false => depths.body..saves.all.start,
    };
    let belongs = |reference: &Reference| match (reference.offset, reference.base) {
        _ if references::is_indexed(function, reference) => {
            (is_above || reference.offset < block.end) && is_small
        }
        (offset, _) if block.contains(&offset) => true,
        // Nothing forms a save's address, so this is a local's less something, or its end.
        (offset, base) if base == A::CONVENTION.stack_pointer && !saves.all.is_empty() => {
            (saves.all.start + 1..block.start).contains(&offset) || !is_above && offset == block.end
        }
        _ => false,
    };
    if block.is_empty() || !all.iter().filter(|it| it.is_address()).all(belongs) {
        return Err(Obstacle::AmbiguousAddress);
    }

    let (set_ups, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| it.usage == Use::FramePointer);
    let has_canary = has_canary(function, &others, block.end - 8);
    let locals = Depths {
        at: vec![Some(block.start); depths.at.len()],
        body: block.start,
        saves: block.end - if has_canary { 8 } else { 0 },
        has_floor: is_above && !saves.all.is_empty() || depths.is_leaf,
        ..depths.clone()
    };
    // Without the frame pointer's set-up it encloses the locals, and does not separate them.
    let Some(layout) = cuts::choose::<A>(analysis, &locals, &others, debug, 0)? else {
        return Ok(Frame::default());
    };
    derived::verify::<A>(function, &others, &layout, &block, is_small)?;

    let saves_shift = layout.shift(saves.all.start) as i32;
    let (edits, growth) = edits::plan::<A>(function, &depths, &layout, &others, &set_ups)?;
    let exclusive = is_between_exclusives(function);
    if edits.keys().any(|&it| exclusive.get(it) == Some(&true)) {
        return Err(Obstacle::StackPointer);
    }
    Ok(Frame {
        edits,
        growth,
        saves_shift,
        description: Some(layout.describe(debug)),
        outcome: Some(Ok(())),
    })
}

impl Saves {
    fn of<A: Architecture>(function: &Function, body: i64) -> Result<Self, Obstacle> {
        let rows = function.parts.iter().filter_map(|part| part.rows.as_ref());
        let mut slots = Vec::from_iter(rows.flat_map(|rows| rows.saves()));
        slots.sort_unstable_by_key(|&(register, offset)| (offset, register));
        slots.dedup();
        let of_frame_pointer = u16::from(A::CONVENTION.frame_pointer.0);
        let frame_pointer = slots.iter().find(|it| it.0 == of_frame_pointer);
        let all = (slots.first().zip(slots.last()))
            .map_or(body..body, |(first, last)| first.1..(last.1 + 8 + 15) & !15);
        // A word of padding may lie among them, but no more.
        let is_compact = all.end - all.start <= 8 * (slots.len() as i64 + 2);
        (is_compact && body <= all.start && all.end <= 0)
            .then_some(Self {
                frame_pointer: frame_pointer.map(|it| it.1),
                all,
            })
            .ok_or(Obstacle::StackPointer)
    }
}

/// GCC wipes the register that held the stack protector's value, both where it stores the value and
/// where it compares it.
fn has_canary(function: &Function, references: &[Reference], slot: i64) -> bool {
    let step = |index: usize| function.instructions.get(index);
    let loaded = |index: usize| match step(index)?.operation {
        Operation::Load { to } => Some(to),
        _ => None,
    };
    let is_wiped = |index: usize, register: Option<Register>| {
        let wipes = |it: &Instruction, to| {
            it.operation == Operation::Constant { to } && it.immediate.is_some_and(|it| it.0 == 0)
        };
        step(index)
            .zip(register)
            .is_some_and(|(it, to)| wipes(it, to))
    };
    let near = references
        .iter()
        .filter(|it| (slot..slot + 8).contains(&it.offset));
    let mut verdicts = near.map(|it| match it.usage {
        Use::Direct { size: 8, store } if it.offset == slot => {
            Some(store).filter(|_| match store {
                true => is_wiped(it.index + 1, loaded(it.index.wrapping_sub(1))),
                false => is_wiped(it.index + 3, loaded(it.index + 1)),
            })
        }
        _ => None,
    });
    // It is stored once, first, and then only compared.
    verdicts.next() == Some(Some(true))
        && verdicts.clone().next().is_some()
        && verdicts.all(|it| it == Some(false))
}
