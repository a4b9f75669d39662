//! Gives redzones to the frames that have address-taken locals.
//!
//! Offsets here are from the canonical frame address, so locals have negative ones. A *cut* is
//! an offset at which a gap of poison is inserted; everything under it moves down. Nothing is cut
//! unless every reference to the frame is known to belong to one side.

mod allocations;
mod cuts;
mod depth;
mod edits;
mod layout;
mod linked;
mod plain;
mod references;
mod table;

use std::collections::BTreeMap;
use std::ops::Range;

use weavec_arch::{Address, Architecture, Decode, FrameStep, Register};

pub use cuts::unoptimised_by;
pub use table::FrameTables;

use crate::analyse::{Analysis, FunctionPart};
use crate::lift::Lifted;
use crate::program::Program;
use crate::unwind::Rows;
use depth::Depths;

/// Why a frame with address-taken locals has no redzones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    NoUnwindTable,
    SharedFrame,
    StackPointer,
    AmbiguousAddress,
}

impl Obstacle {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoUnwindTable => "no unwind table describes them",
            Self::SharedFrame => "other code may enter them or run in them",
            Self::StackPointer => {
                "their stack pointer is realigned, probed in a loop or cannot be followed"
            }
            Self::AmbiguousAddress => {
                "an address in them may belong to the locals or to something else"
            }
        }
    }
}

/// What changes at one instruction.
#[derive(Default)]
pub struct Edit {
    pub before: Vec<FrameStep>,
    /// Added to its memory operand.
    pub displacement: i32,
    pub after: Vec<FrameStep>,
}

/// The step that adds to a register, unless that is nothing.
fn add(register: Register, amount: i64) -> Option<FrameStep> {
    let amount = amount as i32;
    (amount != 0).then_some(FrameStep::Add { register, amount })
}

#[derive(Clone)]
pub struct Variable {
    pub place: Range<i64>,
    pub name: String,
    pub scope: Vec<Range<Address>>,
}

/// What the runtime is told of a frame, as it now lies.
#[derive(Clone, Default)]
pub struct Description {
    pub function: String,
    pub redzones: Vec<Range<i64>>,
    pub variables: Vec<Variable>,
    pub allocations: Option<i64>,
}

#[derive(Default)]
pub struct Frame {
    /// By the instruction's index.
    pub edits: BTreeMap<usize, Edit>,
    /// How far the stack pointer is below the original's on reaching each instruction.
    growth: Vec<i32>,
    /// How far down the saved registers have moved, and the frame pointer with them.
    pub saves_shift: i32,
    pub description: Option<Description>,
    /// `None` if it has no address-taken locals.
    pub outcome: Option<Result<(), Obstacle>>,
}

impl Frame {
    pub fn growth(&self, index: usize) -> i32 {
        self.growth.get(index).copied().unwrap_or(0)
    }

    pub fn has_redzones(&self) -> bool {
        self.outcome == Some(Ok(()))
    }
}

pub fn protect<A: Architecture>(
    program: &Program,
    lifted: &Lifted,
    analysis: &Analysis,
    decoder: &mut impl Decode,
) -> Frame {
    let is_outermost = |part: &FunctionPart| part.rows.as_ref().is_some_and(Rows::is_outermost);
    if analysis.function.parts.iter().any(is_outermost)
        || !references::may_take_addresses::<A>(analysis.function)
    {
        return Frame::default();
    }
    let mut attempt = || {
        plain::ensure::<A>(program, lifted, analysis.function)?;
        let depths = Depths::follow::<A>(lifted, analysis, decoder)?;
        let debug = program
            .debug
            .function(analysis.function.instructions[depths.entry].address);
        if A::CONVENTION.entry_stack_depth == 0 {
            return linked::protect::<A>(analysis, depths, debug);
        }
        let references = references::collect::<A>(analysis, &depths)?;
        if !references.iter().any(|reference| reference.is_address())
            && depths.allocations.is_empty()
        {
            return Ok(Frame::default());
        }
        let layout = cuts::choose::<A>(
            analysis,
            &depths,
            &references,
            debug,
            lifted.stack_alignment,
            cuts::Precision::finest::<A>(analysis.function, debug),
        )?;
        let Some(layout) = layout else {
            return Ok(Frame::default());
        };
        let (edits, growth) = edits::plan::<A>(analysis, &depths, &references, &layout)?;
        Ok(Frame {
            edits,
            growth,
            saves_shift: 0,
            description: Some(layout.describe(debug)),
            outcome: Some(Ok(())),
        })
    };
    attempt().unwrap_or_else(|obstacle| Frame {
        outcome: Some(Err(obstacle)),
        ..Frame::default()
    })
}
