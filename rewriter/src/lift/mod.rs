//! Finds the program's code and divides it into functions.
//!
//! A *part* is one stretch of code: an unwind entry's range, or what lies between two function
//! starts where there are none. A *function* is the parts that share a frame: a body and its
//! `.cold` pieces.

mod body;
mod gaps;
mod lenders;
mod plausible;
mod spare;
mod survey;

use std::ops::Range;

use rayon::prelude::*;
use weavec_arch::{Address, Architecture, RegisterSet};

pub use body::decode_part;
pub use lenders::has_frame_pointer;
pub use survey::Survey;

use crate::program::{Addresses, Program, Ranges};
use crate::summary::Unguarded;

pub struct Part {
    pub range: Range<Address>,
    /// Its index among the program's frames.
    pub frame: Option<usize>,
    pub survey: Survey,
}

pub struct Lifted {
    /// Sorted, without overlaps.
    pub parts: Vec<Part>,
    /// Each function's parts, in order.
    pub functions: Vec<Vec<usize>>,
    /// Proven function starts, which code outside the copies may call.
    pub entries: Addresses,
    /// Where direct calls go.
    pub call_targets: Addresses,
    /// Those of them that may be passed a struct on the stack.
    pub given_stack_data: Addresses,
    /// Where direct jumps go from one part into another.
    pub foreign_jump_targets: Addresses,
    /// Addresses that instructions form.
    pub references: Addresses,
    /// Addresses of code that data holds.
    pub pointer_targets: Addresses,
    /// For each part, whether a caller reads the flags that it returns with.
    pub returns_flags: Vec<bool>,
    /// For each part, whether code that it calls works in its frame.
    pub lends_frame: Vec<bool>,
    /// The widest boundary that any part realigns the stack to, or 0.
    pub stack_alignment: u8,
    /// For each part, the registers that hold nothing while it runs.
    pub spare: Vec<RegisterSet>,
    /// The bytes that belong to no part, by reason.
    pub left_out: Vec<(Unguarded, u64)>,
}

impl Lifted {
    /// The entries in a part, but for the start of a cold one. That is entered only from its
    /// function, whose copy may have another frame.
    pub fn callable_entries(&self, part: &Part) -> &[Address] {
        let first = part.range.start + u64::from(part.survey.starts_in_frame);
        self.entries.within(first..part.range.end)
    }

    pub fn part_at(&self, address: Address) -> Option<usize> {
        let index = self.parts.partition_point(|part| part.range.end <= address);
        self.parts
            .get(index)?
            .range
            .contains(&address)
            .then_some(index)
    }
}

pub fn lift<A: Architecture>(program: &Program) -> Lifted {
    let mut parts = survey_all::<A>(program, described_ranges(program));
    let pointer_targets = program
        .code_pointers
        .iter()
        .map(|pointer| pointer.target)
        .collect();
    let found = gaps::explore::<A>(program, &parts, &pointer_targets);

    let described_starts = parts.iter().map(|part| part.range.start);
    let named = program.named_functions.all().iter().copied();
    let named = named.filter(|&address| !found.gaps.contains(address));
    let entries = described_starts.chain(named).chain(found.entries).collect();
    parts.extend(survey_all::<A>(
        program,
        found
            .ranges
            .into_iter()
            .map(|range| (range, None))
            .collect(),
    ));
    parts.sort_by_key(|part| part.range.start);

    let gather = |list: fn(&Survey) -> &[Address]| -> Addresses {
        parts
            .iter()
            .flat_map(|part| list(&part.survey))
            .copied()
            .collect()
    };
    let mut lifted = Lifted {
        functions: Vec::new(),
        entries,
        call_targets: gather(|survey| &survey.calls),
        given_stack_data: gather(|survey| &survey.calls_with_stack_data),
        foreign_jump_targets: gather(|survey| &survey.foreign_jumps),
        references: gather(|survey| &survey.references),
        pointer_targets,
        returns_flags: Vec::new(),
        lends_frame: Vec::new(),
        stack_alignment: (parts.iter().map(|part| part.survey.stack_alignment).max()).unwrap_or(0),
        spare: Vec::new(),
        left_out: found.left_out,
        parts,
    };
    lifted.functions = group_into_functions(&lifted);
    lifted.returns_flags = find_flag_returns(&lifted);
    lifted.lends_frame = lenders::find(&lifted);
    lifted.spare = spare::find(&lifted, A::CONVENTION.veneer_scratch);
    lifted
}

/// The unwind entries that lie wholly in code, less any that overlaps an earlier one.
fn described_ranges(program: &Program) -> Vec<(Range<Address>, Option<usize>)> {
    let mut ranges: Vec<(Range<Address>, _)> = Vec::new();
    for (index, frame) in program.frames.all.iter().enumerate() {
        let holder = program.code.position(frame.range.start);
        let inside = holder.is_some_and(|holder| frame.range.end <= program.code[holder].end);
        let follows = ranges
            .last()
            .is_none_or(|(last, _)| last.end <= frame.range.start);
        if inside && follows && !frame.range.is_empty() {
            ranges.push((frame.range.clone(), Some(index)));
        }
    }
    ranges
}

fn survey_all<A: Architecture>(
    program: &Program,
    ranges: Vec<(Range<Address>, Option<usize>)>,
) -> Vec<Part> {
    ranges
        .into_par_iter()
        .map_init(
            || (A::decoder(&program.segments), gimli::UnwindContext::new()),
            |(decoder, context), (range, frame)| {
                let survey = survey::survey::<A>(program, &range, frame, decoder, context);
                Part {
                    range,
                    frame,
                    survey,
                }
            },
        )
        .collect()
}

/// Joins two parts when one jumps to the other anywhere but at a function's start.
fn group_into_functions(lifted: &Lifted) -> Vec<Vec<usize>> {
    fn root(parents: &mut [usize], mut part: usize) -> usize {
        while parents[part] != part {
            parents[part] = parents[parents[part]];
            part = parents[part];
        }
        part
    }
    let mut parents: Vec<usize> = (0..lifted.parts.len()).collect();
    for (index, part) in lifted.parts.iter().enumerate() {
        for &target in &part.survey.foreign_jumps {
            let Some(other) = lifted.part_at(target) else {
                continue;
            };
            if !lifted.entries.contains(target) || lifted.parts[other].survey.starts_in_frame {
                let (left, right) = (root(&mut parents, index), root(&mut parents, other));
                parents[left.max(right)] = left.min(right);
            }
        }
    }
    let mut functions = vec![Vec::new(); parents.len()];
    for part in 0..parents.len() {
        functions[root(&mut parents, part)].push(part);
    }
    functions.retain(|parts| !parts.is_empty());
    functions
}

fn find_flag_returns(lifted: &Lifted) -> Vec<bool> {
    let mut returns_flags = vec![false; lifted.parts.len()];
    let surveys = lifted.parts.iter().map(|part| &part.survey);
    let mut pending: Vec<_> = surveys
        .flat_map(|survey| &survey.calls_read_for_flags)
        .collect();
    while let Some(&callee) = pending.pop() {
        if let Some(part) = lifted.part_at(callee).filter(|&part| !returns_flags[part]) {
            returns_flags[part] = true;
            let survey = &lifted.parts[part].survey;
            pending.extend(
                survey
                    .foreign_jumps
                    .iter()
                    .chain(&survey.calls_before_return),
            );
        }
    }
    returns_flags
}

fn ranges_of(parts: &[Part]) -> Ranges {
    Ranges::new(parts.iter().map(|part| part.range.clone()))
}
