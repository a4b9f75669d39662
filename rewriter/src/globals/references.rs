//! Finds everything in code and data that names an address among the globals.
//!
//! An access at a fixed address is certain to mean those bytes. An address that is only formed
//! proves nothing: it may be one object's end, the next one's start, or `table - 'a'`.

use std::ops::Range;

use rayon::prelude::*;
use weavec_arch::{AccessForm, Address, Architecture, Decode, Instruction, Operation};

use super::bases;
use crate::lift::{Lifted, Part, decode_part};
use crate::program::{Program, Ranges};

/// More than any instruction touches at a fixed address.
pub const WIDEST_ACCESS: u16 = 1024;

#[derive(Clone, Copy)]
pub struct Reference {
    pub target: Address,
    /// The instruction that holds the address or its base, or the word of data.
    pub origin: Address,
    pub kind: Use,
    /// It comes from a function or variable whose DWARF is at hand, so the variables that it could
    /// mean have names.
    pub is_described: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// An instruction touches this many bytes there.
    Accessed(u16),
    Formed,
    /// Code that cannot be followed may name any of this many bytes.
    Perhaps(u16),
}

impl Reference {
    pub fn bytes(&self) -> Range<Address> {
        match self.kind {
            Use::Accessed(size) | Use::Perhaps(size) => self.target..self.target + size.into(),
            Use::Formed => self.target..self.target + 1,
        }
    }

    pub fn is_access(&self) -> bool {
        matches!(self.kind, Use::Accessed(_))
    }
}

pub struct References {
    /// Sorted by target.
    all: Vec<Reference>,
    /// False if code adds offsets to its own address, as in the large code model.
    pub are_complete: bool,
}

impl References {
    /// Finds at least those whose target is in `wanted`.
    pub fn find<A: Architecture>(program: &Program, lifted: &Lifted, wanted: &Ranges) -> Self {
        let decoder = || A::decoder(&program.segments);
        let is_wanted = |part: &&Part| {
            let mut targets = part.survey.references.iter();
            part.survey.is_clean
                && targets.any(|it| wanted.contains(*it) || part.range.contains(it))
        };
        let in_parts = (lifted.parts.par_iter().filter(is_wanted))
            .map_init(decoder, |decoder, part| in_part(program, part, decoder));

        let clean = lifted.parts.iter().filter(|part| part.survey.is_clean);
        let unclear = (program.code).without(&Ranges::new(clean.map(|part| part.range.clone())));
        let in_unclear = unclear.par_iter().map_init(decoder, |decoder, range| {
            let named = bases::in_unclear(range, decoder).into_iter();
            Vec::from_iter(named.map(|(target, origin)| Reference {
                target,
                origin,
                kind: Use::Perhaps(1),
                is_described: false,
            }))
        });
        let mut all: Vec<_> = in_parts.chain(in_unclear).flatten_iter().collect();
        let are_complete =
            !(all.iter()).any(|it| it.target == it.origin && it.kind != Use::Perhaps(1));
        if !A::NAMES_DATA_DIRECTLY {
            all.extend(bases::in_functions::<A>(program, lifted, wanted));
        }
        all.retain(|it| wanted.size_within(&it.bytes()) > 0);

        let relocated = (program.data.pointers.iter()).map(|it| (it.slot, it.target));
        let words = (relocated.chain(absolute_words(program)))
            .filter(|&(_, target)| wanted.contains(target));
        all.extend(words.map(|(origin, target)| {
            let is_described = match lifted.part_at(origin) {
                Some(part) => has_dwarf(program, &lifted.parts[part]),
                None => program.debug.describes_data_at(origin),
            };
            Reference {
                target,
                origin,
                kind: Use::Formed,
                is_described,
            }
        }));
        all.retain(|it| it.is_access() || !program.data.start_up_code.contains(it.origin));
        all.par_sort_by_key(|it| it.target);
        Self { all, are_complete }
    }

    pub fn all(&self) -> &[Reference] {
        &self.all
    }

    /// Those that name or touch any byte of `range`.
    pub fn to(&self, range: Range<Address>) -> impl Iterator<Item = &Reference> {
        let first =
            (self.all).partition_point(|it| it.target - range.start < -i64::from(WIDEST_ACCESS));
        (self.all[first..].iter())
            .take_while(move |it| it.target < range.end)
            .filter(move |it| range.start < it.bytes().end)
    }
}

pub fn has_dwarf(program: &Program, part: &Part) -> bool {
    program.debug.function(part.range.start).is_some()
}

fn in_part(program: &Program, part: &Part, decoder: &mut impl Decode) -> Vec<Reference> {
    let instructions = decode_part(program, &part.range, &[], decoder);
    let is_described = has_dwarf(program, part);
    let describe = |instruction: &Instruction| {
        let access = (instruction.access).filter(|it| it.form == AccessForm::Fixed && it.size > 0);
        Some(Reference {
            target: instruction.reference?,
            origin: instruction.address,
            kind: access.map_or(Use::Formed, |access| Use::Accessed(access.size)),
            is_described,
        })
    };
    let mut all = Vec::from_iter(instructions.iter().filter_map(describe));
    if part.frame.is_none() {
        // Start-up code that has lost its name: it forms the data's end twice, only to compare.
        let is_end = |at| {
            program
                .data
                .ends
                .all()
                .iter()
                .any(|end| end.align_up(8) == at)
        };
        let mut instructions = instructions;
        instructions.retain(|it| !matches!(it.operation, Operation::Page { .. }));
        let repeats = (instructions.windows(2))
            .filter(|pair| pair[0].reference == pair[1].reference)
            .filter(|pair| pair[0].reference.is_some_and(is_end));
        let repeats = Ranges::new(repeats.map(|pair| pair[0].address..pair[1].end()));
        all.retain(|it| it.is_access() || !repeats.contains(it.origin));
    }
    all
}

/// Every four bytes that could be an absolute address, with their place.
fn absolute_words<'a>(program: &'a Program) -> impl Iterator<Item = (Address, Address)> + 'a {
    program.data.unrelocated.iter().flat_map(|range| {
        let words = program.segments.from(range.start).array_windows();
        (range.start.0..range.end.0)
            .zip(words)
            .map(|(slot, word)| (Address(slot), Address(u32::from_le_bytes(*word).into())))
    })
}
