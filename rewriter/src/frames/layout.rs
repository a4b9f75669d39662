//! Where a frame's pieces lie once its gaps are inserted.

use std::ops::Range;

use weavec_arch::{FrameStep, Operand, Register};
use weavec_loader::frames::{ALLOCATION_DATA, Allocations};

use super::{Description, Variable};
use crate::debug::DebugFunction;

#[derive(Default)]
pub struct Layout {
    /// From the top down, each with the size of its gap.
    pub cuts: Vec<(i64, i64)>,
    /// Padding inside the block, as it lay in the original.
    pub padding: Vec<Range<i64>>,
    /// For each reference, an offset in the piece that it moves with.
    pub anchors: Vec<i64>,
    pub variables: Vec<Variable>,
    pub has_allocations: bool,
}

impl Layout {
    /// How far down the byte at `offset` moves.
    pub fn shift(&self, offset: i64) -> i64 {
        self.cuts
            .iter()
            .take_while(|(cut, _)| *cut > offset)
            .map(|(_, gap)| gap)
            .sum()
    }

    pub fn growth(&self) -> i64 {
        self.shift(i64::MIN)
    }

    /// Makes the lowest gap the one at `floor`, under which the allocations will lie.
    pub fn add_allocations(&mut self, floor: i64) {
        self.cuts.retain(|(cut, _)| *cut > floor);
        self.cuts.push((floor, ALLOCATION_DATA.into()));
        self.has_allocations = true;
    }

    /// Where the frame keeps its [`Allocations`], which take the bottom of the lowest gap.
    pub fn allocations(&self) -> Option<i64> {
        self.cuts
            .last()
            .filter(|_| self.has_allocations)
            .map(|(cut, _)| cut - self.growth())
    }

    fn moved(&self, place: &Range<i64>) -> Range<i64> {
        let shift = self.shift(place.start);
        place.start - shift..place.end - shift
    }

    pub fn redzones(&self) -> Vec<Range<i64>> {
        let gaps = self.cuts.iter().map(|&(cut, gap)| {
            let end = cut - self.shift(cut);
            let kept = if self.allocations() == Some(end - gap) {
                size_of::<Allocations>() as i64
            } else {
                0
            };
            end - gap + kept..end
        });
        gaps.chain(self.padding.iter().map(|padding| self.moved(padding)))
            .collect()
    }

    /// Fills the redzones, from a register that points to `offset`.
    pub fn fill(&self, base: Register, offset: i64, poison: bool) -> FrameStep {
        let place = |zone: Range<i64>| {
            let start = Operand::at(base, (zone.start - offset) as i32);
            (start, (zone.end - zone.start) as u32)
        };
        let places = self.redzones().into_iter().map(place).collect();
        FrameStep::Fill { places, poison }
    }

    pub fn describe(&self, debug: Option<&DebugFunction>) -> Description {
        let moved = |variable: &Variable| Variable {
            place: self.moved(&variable.place),
            ..variable.clone()
        };
        Description {
            function: debug.map(|debug| debug.name.clone()).unwrap_or_default(),
            redzones: self.redzones(),
            variables: self.variables.iter().map(moved).collect(),
            allocations: self.allocations(),
        }
    }
}
