//! Gives each function its extent and unwind rules, from the function starts and both unwind tables.

use std::collections::HashSet;
use std::ops::Range;

use gimli::Pointer;
use rayon::prelude::*;
use weavec_arch::{Address, Architecture, Decode, Flow, Instruction, Operation, Role};

use super::compact::Table;
use super::file::section_range;
use super::{File, prologue, unwinding};
use crate::error::Result;
use crate::program::{Addresses, Ranges, size};
use crate::unwind::{Frame, Frames, Rules, Trace};

/// What one function shows of itself.
struct Function {
    start: Address,
    /// `None` unless the compact table or its prologue describes it.
    frame: Option<Frame>,
    /// Where it calls or jumps to, outside itself.
    callees: Vec<Address>,
    has_frame_pointer: bool,
    works_in_callers_frame: bool,
}

/// `starts` need not all be functions, and `data` is the data among the `code`.
pub fn frames<'a, A: Architecture>(
    file: &File<'a>,
    code: &Ranges,
    data: &Ranges,
    starts: &Addresses,
) -> Result<Frames<'a>> {
    let section = file.section("__TEXT", "__eh_frame").map(section_range);
    let mut frames = Frames::read(&file.segments, None, section)?;
    let table = unwinding::compact_table(file)?;

    // The linker gives neighbours with equal frames one entry.
    let described = frames.all.iter().map(|it| it.range.start);
    let starts = Addresses::from_iter(
        (starts.all().iter().copied().chain(described)).chain(
            table
                .encodings
                .keys()
                .copied()
                .take(table.encodings.len().saturating_sub(1)),
        ),
    );
    let ends = starts
        .all()
        .iter()
        .skip(1)
        .copied()
        .chain([Address(u64::MAX)]);
    let extents =
        Vec::from_iter(
            starts.all().iter().zip(ends).filter_map(|(&start, next)| {
                Some(start..next.min(code[code.position(start)?].end))
            }),
        );
    let functions: Vec<_> = (extents.into_par_iter())
        .map_init(
            || A::decoder(&file.segments),
            |decoder, extent| Function::at::<A>(file, &table, extent, data, decoder),
        )
        .collect();

    let lenders = lenders(&functions);
    let described = Ranges::new(frames.all.iter().map(|it| it.range.clone()));
    let is_preferred = |it: &Frame| {
        !table.encoding_at(it.range.start).is_absent() || !described.contains(it.range.start)
    };
    let compact = functions.into_iter().filter_map(|it| it.frame);
    let compact = Vec::from_iter(compact.filter(is_preferred));
    let covered = Ranges::new(compact.iter().map(|it| it.range.clone()));
    frames.all.retain(|it| !covered.contains(it.range.start));
    frames.all.extend(compact);
    frames.all.sort_by_key(|it| it.range.start);
    for frame in &mut frames.all {
        frame.is_lent = lenders.contains(frame.range.start);
    }
    Ok(frames)
}

impl Function {
    fn at<A: Architecture>(
        file: &File,
        table: &Table,
        extent: Range<Address>,
        data: &Ranges,
        decoder: &mut impl Decode,
    ) -> Self {
        let (start, convention) = (extent.start, &A::CONVENTION);
        let (code, end) = decode(extent, data, A::INSTRUCTION_ALIGNMENT, decoder);
        let range = start..end;
        let encoding = table.encoding_at(start);
        let is_compiled = is_compiled(file, &range, &code);
        let trace = if encoding.is_absent() {
            let body = is_compiled.then(|| prologue::body(file, &code)).flatten();
            (body.map(|body| Trace::follow(&code, body, convention))).filter(|it| it.is_exact)
        } else {
            // Some linkers let an entry run on over what has no unwind information.
            let is_covered = is_compiled || table.encodings.contains_key(&start);
            let body = encoding.body(file.instruction_set, start, &file.segments);
            (body.filter(|_| is_covered && code.first().is_some_and(|it| it.address == start)))
                .map(|body| Trace::follow(&code, body, convention))
        };
        let frame = trace.map(|trace| Frame {
            range: range.clone(),
            rules: Rules::Traced(Box::new(trace)),
            personality: (table.personality(encoding)).map(|slot| Pointer::Indirect(slot.0)),
            exception_table: (table.exception_tables.get(&start).copied())
                .filter(|_| encoding.has_exception_table()),
            is_signal_frame: false,
            needs_relocation: false,
            is_lent: false,
        });
        let has_frame_pointer = code.iter().any(|it| {
            matches!(it.operation, Operation::Compute { to, value }
                if to == convention.frame_pointer && value.base == Some(convention.stack_pointer))
        });
        let targets = code.iter().filter_map(|it| it.flow.target());
        Self {
            start,
            frame,
            callees: targets.filter(|it| !range.contains(it)).collect(),
            has_frame_pointer,
            works_in_callers_frame: !has_frame_pointer && names_callers_frame::<A>(&code),
        }
    }
}

/// A function's instructions and its end, without the jump tables and padding that follow it.
fn decode(
    extent: Range<Address>,
    data: &Ranges,
    step: u8,
    decoder: &mut impl Decode,
) -> (Vec<Instruction>, Address) {
    let (mut code, mut address, mut end) = (Vec::new(), extent.start, extent.start);
    // What follows a call may be covered by its exception table.
    let mut follows_call = false;
    while address < extent.end {
        if let Some(index) = data.position(address) {
            address = data[index].end;
            continue;
        }
        let found = decoder.decode(address).filter(|it| it.end() <= extent.end);
        address = found.map_or(address + step.into(), |it| it.end());
        let is_filler = |it: Instruction| {
            it.role == Role::Padding || it.role == Role::Unusual && it.flow == Flow::Trap
        };
        if follows_call || !found.is_some_and(is_filler) {
            end = address.min(extent.end);
        }
        follows_call = found.is_some_and(|it| it.flow.is_call());
        code.extend(found);
    }
    code.retain(|it| it.address < end);
    (code, end)
}

/// Whether all of `range` is what a compiler might write for one function.
fn is_compiled(file: &File, range: &Range<Address>, code: &[Instruction]) -> bool {
    let is_usual = |it: &Instruction| {
        let is_mapped = |target| !file.segments.from(target).is_empty();
        it.role != Role::Unusual && it.flow.target().is_none_or(is_mapped)
    };
    let falls_out = |last: &Instruction| {
        matches!(last.flow, Flow::Next | Flow::Branch(_)) && last.role != Role::Padding
    };
    code.iter().map(|it| u64::from(it.length)).sum::<u64>() == size(range)
        && code.iter().all(is_usual)
        && code.last().is_some_and(|last| !falls_out(last))
}

/// Whether a function without a frame pointer uses the stack above its own, or another's frame
/// pointer. Only where a call pushes nothing can compilers outline such code.
fn names_callers_frame<A: Architecture>(code: &[Instruction]) -> bool {
    let (sp, fp) = (A::CONVENTION.stack_pointer, A::CONVENTION.frame_pointer);
    let mut depth = 0;
    A::CONVENTION.entry_stack_depth == 0
        && code.iter().any(|it| {
            let operand = match it.operation {
                Operation::Writeback { base, by } if base == sp => {
                    depth += i64::from(-by).max(0);
                    return false;
                }
                Operation::Compute { to, value } if to == sp => {
                    depth += (-i64::from(value.displacement)).max(0);
                    return false;
                }
                Operation::Compute { value, .. } => Some(value),
                _ => it.access.map(|access| access.operand),
            };
            operand.is_some_and(|it| {
                it.base == Some(fp) || it.base == Some(sp) && i64::from(it.displacement) >= depth
            })
        })
}

/// The functions in whose frames outlined code works, which may itself have been outlined.
fn lenders(functions: &[Function]) -> Addresses {
    let mut borrowers: HashSet<_> = (functions
        .iter()
        .filter(|it| it.works_in_callers_frame)
        .map(|it| it.start))
    .collect();
    // Outlining is repeated only a few times.
    for _ in 0..8 {
        let passes_on = |it: &&Function| {
            !it.has_frame_pointer && it.callees.iter().any(|it| borrowers.contains(it))
        };
        let more = Vec::from_iter(functions.iter().filter(passes_on).map(|it| it.start));
        borrowers.extend(more);
    }
    let lends = |it: &&Function| it.callees.iter().any(|it| borrowers.contains(it));
    functions.iter().filter(lends).map(|it| it.start).collect()
}
