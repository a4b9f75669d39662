//! Encloses a frame's locals as one block.
//!
//! Optimised code forms addresses outside their objects, so the locals move together, and every
//! address formed at or beyond the block's ends belongs to it.

use std::ops::Range;

use weavec_arch::{Architecture, Flow, Operation};
use weavec_loader::frames::MIN_POISON_RUN;

use super::{Chooser, MOST_PADDING};
use crate::frames::references::{self, Reference, Use};

impl Chooser<'_> {
    /// The cuts at the ends of the rigid block, and the block.
    pub fn enclose<A: Architecture>(&self, fits_variables: bool) -> (Vec<i64>, Range<i64>) {
        let lowest = self
            .exposed()
            .map(|place| place.start)
            .min()
            .filter(|&start| {
                !self.is_formed(self.bottom..start)
                    && (start - self.bottom < MOST_PADDING || !self.is_formed(i64::MIN..start))
            });
        let highest = self.exposed().map(|place| place.end).max().filter(|&end| {
            let is_named = |offset: i64| {
                self.locals
                    .iter()
                    .any(|local| local.variable.place.contains(&offset))
            };
            let unnamed = (end..self.top)
                .take(1 << 10)
                .filter(|&offset| !is_named(offset));
            end <= self.top && !self.is_formed(end..self.top) && self.top - end < 1 << 10 && {
                let unnamed: Vec<i64> = unnamed.collect();
                (unnamed.len() as i64) < MOST_PADDING
                    && !unnamed
                        .iter()
                        .any(|&offset| self.is_accessed(offset..offset + 1))
            }
        });
        let [lowest, highest] = [lowest, highest].map(|end| end.filter(|_| fits_variables));
        let (start, end) = (lowest.unwrap_or(self.bottom), highest.unwrap_or(self.top));
        if lowest.is_some()
            || self.depths.has_floor
            || self.bottom < self.depths.body
            || self.ends_at_stack_pointer::<A>()
        {
            (vec![start, end], start..end)
        } else {
            (vec![end], start..end)
        }
    }

    /// The alignment padding after variables that nothing names.
    pub fn padding(&self, block: &Range<i64>) -> Vec<Range<i64>> {
        let mut padding: Vec<_> = self
            .exposed()
            .map(|place| place.end..self.next_start(place.end))
            .collect();
        padding.retain(|gap| {
            (i64::from(MIN_POISON_RUN)..16).contains(&(gap.end - gap.start))
                && block.start <= gap.start
                && gap.end <= block.end
                && !self.is_accessed(gap.clone())
                && !self.is_formed(gap.clone())
        });
        padding.dedup();
        padding
    }

    /// Whether the locals reach down to the stack pointer, with no outgoing arguments under them.
    pub fn ends_at_stack_pointer<A: Architecture>(&self) -> bool {
        let instructions = &self.function.instructions;
        let is_dynamic = !self.depths.allocations.is_empty();
        let relevant = self.references.iter().filter(|reference| {
            reference.offset >= self.depths.body
                && reference.usage != Use::FramePointer
                && instructions[reference.index].operation != Operation::Touch
                && (!is_dynamic || reference.base == A::CONVENTION.stack_pointer)
        });
        let is_read = |reference: &Reference, trusts_index: bool| match reference.usage {
            Use::Direct { store, size } => !store && !self.is_reloaded(reference, size),
            Use::Indexed { store } => !store && trusts_index,
            Use::Formed { to, .. } => {
                let operation = instructions[reference.index].operation;
                let is_indexed =
                    matches!(operation, Operation::Compute { value, .. } if value.index.is_some());
                let following = &instructions[reference.index + 1..];
                (trusts_index || !is_indexed) && references::is_read_or_passed::<A>(following, to)
            }
            Use::Value | Use::FramePointer => true,
        };
        // An index may start above zero, and so carry its base over the arguments.
        let [surely_read, likely_read] = [false, true].map(|trusts_index| {
            let read = relevant
                .clone()
                .filter(|reference| is_read(reference, trusts_index));
            read.map(|reference| reference.offset)
                .min()
                .unwrap_or(self.top)
        });
        // Arguments come in whole words, so a word of which any part is read holds none.
        let is_no_argument = |reference: &Reference| match reference.usage {
            Use::Direct { .. } => reference.offset >= surely_read & !7,
            _ => is_dynamic || reference.offset >= likely_read & !7,
        };
        relevant.clone().all(is_no_argument) || is_dynamic && likely_read < self.depths.body + 16
    }

    /// Whether a load only takes back what was just stored, as may happen to an argument too.
    fn is_reloaded(&self, load: &Reference, size: i64) -> bool {
        const NEARBY: usize = 256;
        let earlier = self.function.instructions[..load.index]
            .iter()
            .rev()
            .take(NEARBY);
        let start = load.index - earlier.take_while(|step| step.flow == Flow::Next).count();
        let before = &self.references[..self
            .references
            .partition_point(|other| other.index < load.index)];
        before
            .iter()
            .rev()
            .take_while(|other| other.index >= start)
            .any(|other| match other.usage {
                Use::Direct {
                    store: true,
                    size: stored,
                } => other.offset < load.offset + size && load.offset < other.offset + stored,
                _ => false,
            })
    }
}
