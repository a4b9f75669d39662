//! Gives each function its unwind rules, from either unwind table or from its prologue.

use gimli::Pointer;
use weavec_arch::Architecture;

use super::extents::{Code, Extent};
use super::file::section_range;
use super::{File, prologue, unwinding};
use crate::error::Result;
use crate::lift::has_frame_pointer;
use crate::program::{Addresses, CodePointer, Ranges};
use crate::unwind::{Frame, Frames, Rules, Trace};

/// `labels` need not all be functions, and `data` is the data within `ranges`. If the labels may be
/// too few, `pointers` to the code are given.
pub fn frames<'a, A: Architecture>(
    file: &File<'a>,
    ranges: &Ranges,
    data: &Ranges,
    labels: &Addresses,
    pointers: Option<&[CodePointer]>,
) -> Result<Frames<'a>> {
    let section = file.section("__TEXT", "__eh_frame").map(section_range);
    let mut frames = Frames::read(&file.segments, None, section)?;
    let table = &unwinding::compact_table(file)?;
    let code = Code {
        file,
        table,
        ranges,
        data,
    };

    let described = Ranges::new(frames.all.iter().map(|it| it.range.clone()));
    let entries = table.encodings.keys().rev().skip(1).chain(labels.all());
    let mut starts =
        Addresses::from_iter(entries.copied().chain(described.iter().map(|it| it.start)));
    if let Some(pointers) = pointers {
        let hidden = code.hidden_starts::<A>(&starts, pointers);
        starts = starts.all().iter().copied().chain(hidden).collect();
    }
    let described_here = code.map_extents::<A, _>(&starts, |extent| frame::<A>(&code, &extent));

    // An unwinder believes the compact table first.
    let is_preferred = |it: &Frame| {
        !table.encoding_at(it.range.start).is_absent() || !described.contains(it.range.start)
    };
    let traced = Vec::from_iter(described_here.into_iter().flatten().filter(is_preferred));
    let covered = Ranges::new(traced.iter().map(|it| it.range.clone()));
    frames.all.retain(|it| !covered.contains(it.range.start));
    frames.all.extend(traced);
    frames.all.sort_by_key(|it| it.range.start);
    Ok(frames)
}

/// `None` unless the compact table or its prologue describes the function.
fn frame<A: Architecture>(code: &Code, extent: &Extent) -> Option<Frame> {
    let (range, table) = (&extent.range, code.table);
    let encoding = table.encoding_at(range.start);
    Some(Frame {
        range: range.clone(),
        rules: Rules::Traced(Box::new(trace::<A>(code, extent)?)),
        personality: (table.personality(encoding)).map(|slot| Pointer::Indirect(slot.0)),
        exception_table: (table.exception_tables.get(&range.start).copied())
            .filter(|_| encoding.has_exception_table()),
        is_signal_frame: false,
        needs_relocation: false,
    })
}

fn trace<A: Architecture>(code: &Code, extent: &Extent) -> Option<Trace> {
    let (file, start, instructions) = (code.file, extent.range.start, &extent.instructions);
    let follow = |body| Trace::follow(instructions, body, &A::CONVENTION);
    let encoding = code.table.encoding_at(start);
    if encoding.is_absent() {
        let body = code
            .is_compiled(extent)
            .then(|| prologue::body(file, instructions))?;
        return body.map(follow).filter(|it| it.is_exact);
    }
    // Some linkers let an entry run on over a table that follows its function.
    let is_covered = code.table.encodings.contains_key(&start)
        || code.is_compiled(extent)
        || has_frame_pointer::<A>(instructions)
        || instructions
            .first()?
            .changes
            .contains(A::CONVENTION.stack_pointer);
    (is_covered && instructions.first()?.address == start).then_some(())?;
    encoding
        .body(file.instruction_set, start, &file.segments)
        .map(follow)
}
