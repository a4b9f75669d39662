//! Divides the code into functions, by its labels and its compact unwind table.

use std::ops::Range;

use rayon::prelude::*;
use weavec_arch::{Address, Architecture, Decode, Flow, Instruction, Role};

use super::File;
use super::compact::Table;
use crate::program::{Addresses, CodePointer, Ranges, size};
use crate::unwind::Trace;

pub struct Code<'a> {
    pub file: &'a File<'a>,
    pub table: &'a Table,
    pub ranges: &'a Ranges,
    /// The data within `ranges`.
    pub data: &'a Ranges,
}

/// What lies between one start and the next, without the jump tables and padding at its end.
pub struct Extent {
    pub range: Range<Address>,
    pub instructions: Vec<Instruction>,
}

impl Code<'_> {
    pub fn map_extents<A: Architecture, T: Send>(
        &self,
        starts: &Addresses,
        map: impl Fn(Extent) -> T + Sync,
    ) -> Vec<T> {
        let ends = starts
            .all()
            .iter()
            .copied()
            .skip(1)
            .chain([Address(u64::MAX)]);
        let bounds = starts.all().iter().zip(ends).filter_map(|(&start, next)| {
            Some(start..next.min(self.ranges[self.ranges.position(start)?].end))
        });
        let decoder = || A::decoder(&self.file.segments);
        (Vec::from_iter(bounds).into_par_iter())
            .map_init(decoder, |decoder, bounds| {
                map(self.decode(bounds, A::INSTRUCTION_ALIGNMENT, decoder))
            })
            .collect()
    }

    fn decode(&self, bounds: Range<Address>, step: u8, decoder: &mut impl Decode) -> Extent {
        let (mut instructions, mut address, mut end) = (Vec::new(), bounds.start, bounds.start);
        // What follows a call may be covered by its exception table.
        let mut follows_call = false;
        let contents = self
            .file
            .segments
            .from(bounds.start)
            .iter()
            .take(size(&bounds) as usize);
        let zeros = contents.rev().take_while(|&&it| it == 0).count();
        // Linkers pad with zeros too.
        let mut limit = bounds.end.offset(-(zeros as i64));
        while address < limit {
            if let Some(index) = self.data.position(address) {
                address = self.data[index].end;
                continue;
            }
            let found = decoder.decode(address).filter(|it| it.end() <= bounds.end);
            address = found.map_or(address + step.into(), |it| it.end());
            let is_filler = |it: Instruction| {
                it.role == Role::Padding || it.role == Role::Unusual && it.flow == Flow::Trap
            };
            if follows_call || !found.is_some_and(is_filler) {
                end = address.min(bounds.end);
            }
            follows_call = found.is_some_and(|it| it.flow.is_call());
            let named = found
                .and_then(|it| it.reference)
                .filter(|it| (address..limit).contains(it));
            limit = named
                .filter(|&it| step == 1 && self.are_jump_tables(it, &bounds))
                .unwrap_or(limit);
            instructions.extend(found);
        }
        instructions.retain(|it| it.address < end);
        Extent {
            range: bounds.start..end,
            instructions,
        }
    }

    /// Whether the rest of `bounds` holds distances back into it. Newer linkers do not mark the
    /// tables that follow an x86-64 function.
    fn are_jump_tables(&self, start: Address, bounds: &Range<Address>) -> bool {
        const MOST_PADDING: u64 = 64;
        let count = (size(&(start..bounds.end)).saturating_sub(MOST_PADDING) / 4).max(1);
        let entries = self
            .file
            .segments
            .from(start)
            .as_chunks()
            .0
            .iter()
            .take(count as usize);
        let reach = -(size(bounds) as i64)..=0;
        (entries.map(|&it| i32::from_le_bytes(it).into())).all(|it| reach.contains(&it))
    }

    /// Whether all of it is what a compiler might write for one function.
    pub fn is_compiled(
        &self,
        Extent {
            range,
            instructions,
        }: &Extent,
    ) -> bool {
        let is_usual = |it: &Instruction| {
            let is_mapped = |target| !self.file.segments.from(target).is_empty();
            it.role != Role::Unusual && it.flow.target().is_none_or(is_mapped)
        };
        instructions
            .iter()
            .map(|it| u64::from(it.length))
            .sum::<u64>()
            == size(range)
            && instructions.iter().all(is_usual)
            && instructions
                .iter()
                .rfind(|it| it.role != Role::Padding)
                .is_some_and(may_be_last)
    }

    /// For a file that does not list its functions. The linker gives neighbours with equal frames
    /// one unwind entry, so this looks within each for addresses that are used as functions.
    pub fn hidden_starts<A: Architecture>(
        &self,
        starts: &Addresses,
        pointers: &[CodePointer],
    ) -> Vec<Address> {
        let mentions = self.map_extents::<A, _>(
            starts,
            |Extent {
                 range,
                 instructions,
             }| {
                let mention = |it: &Instruction| {
                    it.reference.or(it
                        .flow
                        .target()
                        .filter(|to| it.flow.is_call() || !range.contains(to)))
                };
                Vec::from_iter(instructions.iter().filter_map(mention))
            },
        );
        let mentions = Addresses::from_iter(
            mentions
                .into_iter()
                .flatten()
                .chain(pointers.iter().map(|it| it.target)),
        );
        self.map_extents::<A, _>(starts, |extent| self.split::<A>(&extent, &mentions))
            .concat()
    }

    fn split<A: Architecture>(&self, extent: &Extent, mentions: &Addresses) -> Vec<Address> {
        let (start, mut code) = (extent.range.start, &extent.instructions[..]);
        let body = (self.table.encoding_at(start)).body(
            self.file.instruction_set,
            start,
            &self.file.segments,
        );
        let spanned = Ranges::new(code.iter().filter_map(|it| match it.flow {
            Flow::Branch(to) if extent.range.contains(&to) => {
                Some(it.address.min(to) + 1..it.address.max(to) + 1)
            }
            _ => None,
        }));
        let mut found = Vec::new();
        for &address in mentions.within(start + 1..extent.range.end).iter().rev() {
            if let (Some(body), Ok(index)) =
                (&body, code.binary_search_by_key(&address, |it| it.address))
                && !spanned.contains(address)
                && code[..index]
                    .iter()
                    .rfind(|it| it.role != Role::Padding)
                    .is_some_and(may_be_last)
                && Trace::follow(&code[index..], body.clone(), &A::CONVENTION).is_exact
            {
                found.push(address);
                code = &code[..index];
            }
        }
        found
    }
}

fn may_be_last(instruction: &Instruction) -> bool {
    !matches!(instruction.flow, Flow::Next | Flow::Branch(_))
}
