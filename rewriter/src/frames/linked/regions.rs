//! Finds where a frame keeps its saved registers, its locals and its outgoing arguments.

use std::collections::HashSet;
use std::ops::Range;

use weavec_arch::{Architecture, Instruction, Operation, Register, RegisterSet};

use crate::analyse::Function;
use crate::frames::Obstacle;
use crate::frames::depth::Depths;
use crate::frames::references::{Reference, Use};

/// An instruction's immediate spans this much. Beyond it, an offset may come in a register.
const SMALL_FRAME: i64 = 4096;
/// What a variadic function saves of its vector registers, and at most of its general ones.
pub const VECTOR_AREA: i64 = 8 * 16;
const GENERAL_AREA: i64 = 8 * 8;

/// Where registers are saved.
pub struct Saves {
    /// Empty, at the frame's bottom, if there are none.
    pub all: Range<i64>,
    pub frame_pointer: Option<i64>,
}

pub struct Regions {
    pub saves: Range<i64>,
    /// The locals, and outgoing arguments too if nothing lies between them.
    pub block: Range<i64>,
    /// Where the arguments start: the caller's, or those that GCC saves under them for a `va_list`.
    pub arguments: i64,
    pub is_variadic: bool,
    /// Under this lie only allocations, and the room for arguments that follows them down.
    pub floor: i64,
    pub is_small: bool,
}

impl Regions {
    pub fn of<A: Architecture>(
        function: &Function,
        depths: &Depths,
        saves: Range<i64>,
        references: &[Reference],
    ) -> Result<Self, Obstacle> {
        let vectors = saved_vectors(function, references);
        let general = -GENERAL_AREA..0;
        let is_on_top = |&start: &i64| {
            saves.end <= start
                && general.contains(&(start + VECTOR_AREA))
                && saves_last_argument::<A>(function, references)
        };
        let arguments = vectors.filter(is_on_top).unwrap_or(0);
        let is_above = saves.end < arguments;
        let floor = match depths.allocations.first_key_value() {
            None => depths.body,
            Some((&write, first)) if first.pointer != A::CONVENTION.stack_pointer => {
                depths.at[write].ok_or(Obstacle::StackPointer)?
            }
            // GCC keeps room for arguments under all that the frame pointer reaches.
            Some(_) => (references.iter())
                .filter(|it| it.base == A::CONVENTION.frame_pointer && !is_above)
                .fold(saves.start, |floor, it| floor.min(it.offset & !15)),
        };
        Ok(Self {
            block: match is_above {
                true => saves.end..arguments,
                false => floor..saves.start,
            },
            saves,
            arguments,
            is_variadic: arguments != 0 || vectors.is_some() && !is_above,
            floor,
            is_small: -depths.body < SMALL_FRAME,
        })
    }

    /// Whether the locals lie above the saved registers.
    pub fn is_above(&self) -> bool {
        self.saves.end < self.arguments
    }
}

/// Where the eight vector registers that may hold arguments are stored in order, if they are.
fn saved_vectors(function: &Function, references: &[Reference]) -> Option<i64> {
    let mut stored = HashSet::new();
    for reference in references.iter().filter(|it| !it.is_address()) {
        if let Operation::StoreVectors(first, second) =
            function.instructions[reference.index].operation
        {
            stored.insert((first, reference.offset));
            stored.extend(second.map(|second| (second, reference.offset + 16)));
        }
    }
    let firsts = stored.iter().filter(|it| it.0 == 0).map(|it| it.1);
    let is_area = |&start: &i64| (0..8).all(|n| stored.contains(&(n, start + 16 * i64::from(n))));
    firsts.filter(is_area).max()
}

/// Whether the last register argument, as it came, is stored right under the caller's. That tells
/// the saved registers from a local array of vectors.
fn saves_last_argument<A: Architecture>(function: &Function, references: &[Reference]) -> bool {
    let last = RegisterSet::from(A::CONVENTION.argument_order.last().copied());
    references.iter().any(|it| {
        let is_kept = |step: &Instruction| !step.changes.intersects(last) && !step.flow.is_call();
        matches!(it.usage, Use::Direct { size, store: true } if it.offset + size == 0)
            && function.instructions[it.index].values.intersects(last)
            && function.instructions[..it.index].iter().all(is_kept)
    })
}

impl Saves {
    pub fn of<A: Architecture>(function: &Function, body: i64) -> Result<Self, Obstacle> {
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
pub fn has_canary(function: &Function, references: &[Reference], slot: i64) -> bool {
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
