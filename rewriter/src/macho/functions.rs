//! Gives each function its unwind rules, from either unwind table or from its prologue.

use std::collections::HashSet;

use gimli::Pointer;
use weavec_arch::{Address, Architecture, Instruction, Operation};

use super::extents::{Code, Extent};
use super::file::section_range;
use super::{File, prologue, unwinding};
use crate::error::Result;
use crate::frames::Obstacle;
use crate::program::{Addresses, CodePointer, Ranges};
use crate::unwind::{Frame, Frames, Rules, Trace};

/// What one function shows of itself.
struct Function {
    start: Address,
    /// `None` unless the compact table or its prologue describes it.
    frame: Option<Frame>,
    /// The code that it calls or jumps to, outside itself.
    callees: Vec<Address>,
    has_frame_pointer: bool,
    works_in_callers_frame: bool,
    /// Its rules are right only at calls, or it sizes its frame in a register.
    is_hard_to_follow: bool,
}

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
    let functions = code.map_extents::<A, _>(&starts, |extent| Function::of::<A>(&code, &extent));
    let lenders = lenders(&functions, &starts);
    let unclear = Addresses::from_iter(
        functions
            .iter()
            .filter(|it| it.is_hard_to_follow)
            .map(|it| it.start),
    );

    // An unwinder believes the compact table first.
    let is_preferred = |it: &Frame| {
        !table.encoding_at(it.range.start).is_absent() || !described.contains(it.range.start)
    };
    let traced = Vec::from_iter(
        functions
            .into_iter()
            .filter_map(|it| it.frame)
            .filter(is_preferred),
    );
    let covered = Ranges::new(traced.iter().map(|it| it.range.clone()));
    frames.all.retain(|it| !covered.contains(it.range.start));
    frames.all.extend(traced);
    frames.all.sort_by_key(|it| it.range.start);
    for frame in &mut frames.all {
        frame.obstacle = match frame.range.start {
            start if lenders.contains(start) => Some(Obstacle::SharedFrame),
            start => unclear.contains(start).then_some(Obstacle::StackPointer),
        };
    }
    Ok(frames)
}

impl Function {
    fn of<A: Architecture>(code: &Code, extent: &Extent) -> Self {
        let sp = A::CONVENTION.stack_pointer;
        let (
            Extent {
                range,
                instructions,
            },
            table,
        ) = (extent, code.table);
        let (trace, encoding) = (trace::<A>(code, extent), table.encoding_at(range.start));
        let has_frame_pointer = has_frame_pointer::<A>(instructions);
        // A large frame is made after a call of `__chkstk_darwin`, and looks like an `alloca`.
        let is_probed = instructions.windows(2).any(|pair| {
            pair[0].flow.is_call()
                && pair[1].operation == Operation::Other
                && pair[1].values.contains(sp)
                && pair[1].changes.contains(sp)
                && A::CONVENTION.entry_stack_depth != 0
        });
        let targets = instructions.iter().filter_map(|it| it.flow.target());
        Self {
            start: range.start,
            callees: targets
                .filter(|it| !range.contains(it) && code.ranges.contains(*it))
                .collect(),
            has_frame_pointer,
            works_in_callers_frame: !has_frame_pointer && names_callers_frame::<A>(instructions),
            is_hard_to_follow: is_probed || trace.as_ref().is_some_and(|it| !it.is_exact),
            frame: trace.map(|trace| Frame {
                range: range.clone(),
                rules: Rules::Traced(Box::new(trace)),
                personality: (table.personality(encoding)).map(|slot| Pointer::Indirect(slot.0)),
                exception_table: (table.exception_tables.get(&range.start).copied())
                    .filter(|_| encoding.has_exception_table()),
                is_signal_frame: false,
                needs_relocation: false,
                obstacle: None,
            }),
        }
    }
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

fn has_frame_pointer<A: Architecture>(code: &[Instruction]) -> bool {
    code.iter().any(|it| {
        matches!(it.operation, Operation::Compute { to, value }
            if to == A::CONVENTION.frame_pointer && value.base == Some(A::CONVENTION.stack_pointer))
    })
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
fn lenders(functions: &[Function], starts: &Addresses) -> Addresses {
    let mut borrowers: HashSet<_> = (functions
        .iter()
        .filter(|it| it.works_in_callers_frame)
        .map(|it| it.start))
    .collect();
    // So may a subroutine within some assembly.
    borrowers.extend(
        functions
            .iter()
            .flat_map(|it| &it.callees)
            .filter(|&&it| !starts.contains(it)),
    );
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
