//! Gives redzones to frames on an architecture whose calls push nothing.
//!
//! There a function saves registers where it likes. Clang puts them above its locals. GCC puts them
//! below, so that the locals end where the caller's arguments start, and the saves move down too.
//! This finds the stretch that holds the locals, and has it cut as if it were a whole frame.

mod edits;
mod references;
mod regions;
mod targets;

use std::iter::successors;

use weavec_arch::Architecture;

use super::cuts::{self, Precision};
use super::depth::Depths;
use super::layout::Layout;
use super::references::Reference;
use super::{Frame, Obstacle};
use crate::analyse::Analysis;
use crate::analyse::derived::Tracer;
use crate::debug::DebugFunction;
use crate::plan::is_between_exclusives;
use regions::{Regions, Saves};
use targets::Target;

/// The gap where the locals end at the caller's frame. A loop whose end lies in that frame would
/// pass for a scan of the stack, so this also stands in for the return address and the saves.
const TOP_GAP: i64 = 32;

pub fn protect<A: Architecture>(
    analysis: &Analysis,
    mut depths: Depths,
    debug: Option<&DebugFunction>,
) -> Result<Frame, Obstacle> {
    let function = analysis.function;
    if function.parts.len() > 1 && analysis.jumps.any_translated() {
        return Err(Obstacle::SharedFrame);
    }
    depths.body = depths.at.iter().flatten().copied().min().unwrap_or(0);
    if let Some(&first) = depths.allocations.keys().next() {
        depths.body = depths.at[first].ok_or(Obstacle::StackPointer)?;
    }
    let saves = Saves::of::<A>(function, depths.body)?;
    let references = references::collect::<A>(function, &depths, saves.frame_pointer)?;
    if !references.iter().any(Reference::is_address) && depths.allocations.is_empty() {
        return Ok(Frame::default());
    }
    let regions = Regions::of::<A>(function, &depths, saves.all, &references)?;
    let targets = targets::classify::<A>(function, &depths, &regions, &references)?;
    let Some(layout) = lay_out::<A>(analysis, &depths, &regions, &references, &targets, debug)?
    else {
        return Ok(Frame::default());
    };

    depths.body = regions.floor;
    let saves_shift = layout.shift(regions.saves.start) as i32;
    let (edits, growth) = edits::plan::<A>(analysis, &depths, &layout, &references)?;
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

/// The finest layout under which nothing is reached across a gap. `None` if none is needed.
fn lay_out<A: Architecture>(
    analysis: &Analysis,
    depths: &Depths,
    regions: &Regions,
    references: &[Reference],
    targets: &[Target],
    debug: Option<&DebugFunction>,
) -> Result<Option<Layout>, Obstacle> {
    let (function, block) = (analysis.function, &regions.block);
    let is_dynamic = !depths.allocations.is_empty();
    let all = || references.iter().copied().zip(targets.iter().copied());
    let in_frame = Vec::from_iter(all().filter(|it| it.1 == Target::Frame).map(|it| it.0));
    let has_canary = regions::has_canary(function, &in_frame, block.end - 8);
    let locals = Depths {
        at: vec![Some(block.start); depths.at.len()],
        body: block.start,
        saves: block.end - if has_canary { 8 } else { 0 },
        has_floor: regions.is_above() && !regions.saves.is_empty() || depths.is_leaf || is_dynamic,
        allocations: Default::default(),
        ..depths.clone()
    };

    let mut finest = Precision::finest::<A>(function, debug);
    let is_unoptimised = debug.is_some_and(|it| it.unoptimised.is_some());
    if regions.is_variadic && regions.arguments == 0 {
        // Clang saves the registers among the locals, and the list holds the ends of those areas.
        finest = Precision::Ends;
    } else if finest != Precision::Ends
        && in_frame
            .iter()
            .any(|it| references::is_indexed(function, it))
    {
        // The index may hold any variable's offset.
        finest = Precision::Outermost;
    }
    for precision in successors(Some(finest), |it| it.coarser()) {
        let chosen = cuts::choose::<A>(analysis, &locals, &in_frame, debug, 0, precision)?;
        let Some(mut layout) = chosen.or(is_dynamic.then(Layout::default)) else {
            return Ok(None);
        };
        if let Some((_, gap)) = layout.cuts.first_mut().filter(|it| it.0 > -16) {
            *gap = TOP_GAP.max(*gap);
        }
        if is_dynamic {
            layout.add_allocations(regions.floor);
        }
        let mut chosen = std::mem::take(&mut layout.anchors).into_iter();
        let anchor = |(reference, target): (Reference, _)| match target {
            Target::Frame => chosen.next().unwrap_or(reference.offset),
            Target::Allocation => regions.floor,
            _ => reference.offset,
        };
        layout.anchors = all().map(anchor).collect();
        // Only unoptimised code spills an address that it could form again.
        let tracer = Tracer::new(function, is_unoptimised && precision != Precision::Ends);
        if targets::stay_together::<A>(tracer, function, regions, all(), &layout, precision) {
            return Ok(Some(layout));
        }
    }
    Err(Obstacle::AmbiguousAddress)
}
