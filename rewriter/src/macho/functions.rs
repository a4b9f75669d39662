//! Gives each function its extent and unwind rules, from the function starts and both unwind tables.

use std::collections::HashSet;
use std::ops::Range;

use gimli::Pointer;
use rayon::prelude::*;
use weavec_arch::{Address, Architecture, Decode, Instruction, Operation, Role};

use super::compact::Table;
use super::file::section_range;
use super::{File, unwinding};
use crate::error::Result;
use crate::program::{Addresses, Ranges};
use crate::unwind::{Frame, Frames, Rules, Trace};

/// What one function shows of itself.
struct Function {
    start: Address,
    /// `None` unless the compact table describes it.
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
    let compact = Vec::from_iter(functions.into_iter().filter_map(|it| it.frame));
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
        let code = decode(extent, data, decoder);
        let range = start..code.last().map_or(start, Instruction::end);
        let encoding = table.encoding_at(start);
        let body = encoding.body(file.instruction_set, start, &file.segments);
        let is_sound = code
            .first()
            .is_some_and(|it| it.address == start && it.role != Role::Unusual);
        let frame = body.filter(|_| is_sound).and_then(|body| {
            let trace = Trace::follow(&code, body, convention);
            // Some linkers let an entry run on over what has no unwind information.
            (trace.is_exact || table.encodings.contains_key(&start) || is_compiled(&code)).then(
                || Frame {
                    range: range.clone(),
                    rules: Rules::Traced(Box::new(trace)),
                    personality: table
                        .personality(encoding)
                        .map(|slot| Pointer::Indirect(slot.0)),
                    exception_table: (table.exception_tables.get(&start).copied())
                        .filter(|_| encoding.has_exception_table()),
                    is_signal_frame: false,
                    needs_relocation: false,
                    is_lent: false,
                },
            )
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

/// A function's instructions, without the jump tables and padding that follow it.
fn decode(extent: Range<Address>, data: &Ranges, decoder: &mut impl Decode) -> Vec<Instruction> {
    let (mut code, mut address) = (Vec::<Instruction>::new(), extent.start);
    while address < extent.end {
        if let Some(index) = data.position(address) {
            address = data[index].end;
        } else if let Some(found) = decoder.decode(address).filter(|it| it.end() <= extent.end) {
            address = found.end();
            code.push(found);
        } else {
            address += 1;
        }
    }
    let is_filler = |it: &Instruction| {
        it.role == Role::Padding || it.role == Role::Unusual && !it.flow.continues()
    };
    let last = code.iter().rposition(|it| !is_filler(it));
    // What follows a call may be covered by its exception table.
    code.truncate(last.map_or(1, |last| {
        last + 1 + usize::from(code[last].flow.continues())
    }));
    code
}

fn is_compiled(code: &[Instruction]) -> bool {
    code.iter().all(|it| it.role != Role::Unusual)
        && code.windows(2).all(|pair| pair[0].end() == pair[1].address)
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
