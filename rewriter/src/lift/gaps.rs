//! Finds the code that unwind tables do not describe.
//!
//! Descent from proven starts comes first. Then each hole that follows code is taken if it
//! decodes cleanly, which finds `switch` arms. Last, mentioned addresses that pass
//! [`plausible::is_function`] become starts. Only starts are ever patched.

use std::collections::BTreeSet;
use std::ops::Range;

use weavec_arch::{Address, Architecture, Decode, Flow, Instruction, Role};

use super::body::stays_in_reach;
use super::survey::{is_read_as_data, referenced};
use super::{Part, plausible, ranges_of};
use crate::program::{Addresses, Program, Ranges, size};
use crate::summary::Unguarded;

/// A gap this large that compiled code never calls is a virtual machine's own code, which it
/// moves about and looks up by return address (V8's built-ins, say).
const FOREIGN_GAP: u64 = 256 << 10;

pub struct Found {
    pub gaps: Ranges,
    pub ranges: Vec<Range<Address>>,
    pub entries: BTreeSet<Address>,
    pub left_out: Vec<(Unguarded, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Unknown,
    Padding,
    /// Starts an instruction that nothing falls into.
    Leader,
    Follower,
    Inside,
}

struct Explorer<'a, D> {
    program: &'a Program<'a>,
    decoder: D,
    /// Of instructions.
    alignment: u64,
    gaps: Ranges,
    bytes: Vec<Vec<Byte>>,
    entries: BTreeSet<Address>,
    /// Reached for certain, and not yet decoded.
    pending: Vec<Address>,
    /// Where a hole may start.
    edges: Vec<Address>,
    mentioned: BTreeSet<Address>,
    data: BTreeSet<Address>,
}

pub fn explore<A: Architecture>(program: &Program, parts: &[Part], pointers: &Addresses) -> Found {
    let described = ranges_of(parts);
    let all_gaps = program
        .code
        .without(&described)
        .without(&program.data_in_code);
    let in_gap = |address: &Address| all_gaps.contains(*address);
    let gather = |clean: Option<bool>, list: fn(&Part) -> &[Address]| -> Addresses {
        let chosen = parts
            .iter()
            .filter(|part| clean.is_none_or(|clean| part.survey.is_clean == clean));
        chosen.flat_map(list).copied().filter(in_gap).collect()
    };
    let called = gather(Some(true), |part| &part.survey.calls);
    let jumped_to = gather(Some(true), |part| &part.survey.foreign_jumps);

    let mostly_described = described.total_size() > all_gaps.total_size();
    let is_foreign = |gap: &Range<Address>| {
        mostly_described && size(gap) > FOREIGN_GAP && called.within(gap.clone()).is_empty()
    };
    let foreign = Ranges::new(all_gaps.iter().filter(|gap| is_foreign(gap)).cloned());
    let gaps = all_gaps.without(&foreign);

    let mentions = [
        gather(None, |part| &part.survey.references),
        gather(Some(false), |part| &part.survey.calls),
    ];
    let mut explorer = Explorer {
        program,
        decoder: A::decoder(&program.segments),
        alignment: A::INSTRUCTION_ALIGNMENT.into(),
        bytes: gaps
            .iter()
            .map(|gap| vec![Byte::Unknown; size(gap) as usize])
            .collect(),
        entries: BTreeSet::new(),
        pending: jumped_to.all().to_vec(),
        edges: gaps.iter().rev().map(|gap| gap.start).collect(),
        mentioned: mentions
            .iter()
            .chain([pointers, &program.likely_functions])
            .flat_map(Addresses::all)
            .copied()
            .filter(in_gap)
            .collect(),
        data: gather(None, |part| &part.survey.data_in_code)
            .all()
            .iter()
            .copied()
            .collect(),
        gaps,
    };
    for &start in called.all().iter().chain(program.named_functions.all()) {
        explorer.add_entry(start);
    }
    let refused = explorer.run::<A>();

    let (ranges, unidentified) = explorer.divide(&refused);
    let left_out = vec![
        (Unguarded::Unidentified, unidentified),
        (Unguarded::ForeignCode, foreign.total_size()),
    ];
    Found {
        gaps: all_gaps,
        ranges,
        entries: explorer.entries,
        left_out,
    }
}

impl<D: Decode> Explorer<'_, D> {
    /// Returns the mentioned addresses that are not functions.
    fn run<A: Architecture>(&mut self) -> BTreeSet<Address> {
        let mut refused = BTreeSet::new();
        loop {
            if let Some(address) = self.pending.pop() {
                self.follow(address, true);
            } else if let Some(edge) = self.edges.pop() {
                let start = self.skip_padding(edge);
                if !self.data.contains(&start) {
                    self.follow(start, false);
                }
            } else if let Some(address) = self.mentioned.pop_first() {
                if self.entries.contains(&address) || refused.contains(&address) {
                    continue;
                }
                if matches!(self.byte(address), Some(Byte::Unknown | Byte::Leader))
                    && !self.data.contains(&address)
                    && (!self.program.names_all_functions
                        || self.program.likely_functions.contains(address))
                    && self.is_followed_by_code(address)
                    && plausible::is_function::<A>(self.program, address, &mut self.decoder)
                {
                    self.add_entry(address);
                } else {
                    refused.insert(address);
                }
            } else {
                return refused;
            }
        }
    }

    /// A table that happens to start like a function rarely goes on like one.
    fn is_followed_by_code(&mut self, start: Address) -> bool {
        let mut address = start;
        while let Some(instruction) = self
            .decoder
            .decode(address)
            .filter(|_| self.gaps.contains(address))
        {
            address = instruction.end();
            if instruction.flow.is_call() {
                return true;
            } else if !instruction.flow.continues() {
                break;
            }
        }
        while self.byte(address) == Some(Byte::Padding) {
            address += 1;
        }
        self.byte(address) != Some(Byte::Unknown) || self.data.contains(&address)
    }

    fn byte(&self, address: Address) -> Option<Byte> {
        let gap = self.gaps.position(address)?;
        Some(self.bytes[gap][(address - self.gaps[gap].start) as usize])
    }

    fn mark(&mut self, range: Range<Address>, first: Byte, rest: Byte) {
        let Some(gap) = self.gaps.position(range.start) else {
            return;
        };
        let bytes = &mut self.bytes[gap][(range.start - self.gaps[gap].start) as usize..];
        bytes
            .iter_mut()
            .take(size(&range) as usize)
            .for_each(|byte| *byte = rest);
        bytes[0] = first;
    }

    fn add_entry(&mut self, address: Address) {
        let is_code = |first: Instruction| first.role != Role::Unusual;
        if self.gaps.contains(address)
            && self.decoder.decode(address).is_some_and(is_code)
            && self.entries.insert(address)
        {
            self.pending.push(address);
        }
    }

    fn skip_padding(&mut self, mut address: Address) -> Address {
        while self.byte(address) == Some(Byte::Unknown) {
            let decoded = self.decoder.decode(address);
            let zeros = self
                .program
                .segments
                .from(address)
                .iter()
                .take_while(|&&byte| byte == 0);
            let end = match decoded {
                Some(padding) if padding.role == Role::Padding => padding.end(),
                _ => address + zeros.take(64).count() as u64 / self.alignment * self.alignment,
            };
            if end == address {
                break;
            }
            let end = (0..(end - address) as u64)
                .map(|offset| address + offset)
                .find(|&at| self.byte(at) != Some(Byte::Unknown))
                .unwrap_or(end);
            self.mark(address..end, Byte::Padding, Byte::Padding);
            address = end;
        }
        address
    }

    /// Claims the straight line from `start`. One that is not `certain` must be wholly clean.
    fn follow(&mut self, start: Address, certain: bool) {
        let mut line: Vec<Instruction> = Vec::new();
        let mut address = start;
        loop {
            match self.byte(address) {
                Some(Byte::Unknown) => {}
                Some(Byte::Padding) if certain => {}
                Some(Byte::Inside) if !certain => return,
                _ => break,
            }
            let decoded = self.decoder.decode(address);
            let decoded = decoded.filter(|found| stays_in_reach(self.program, found));
            let is_wild =
                |to| !self.program.extent.contains(&to) || self.byte(to) == Some(Byte::Inside);
            let is_sound = |found: &Instruction| {
                certain || found.role != Role::Unusual && !found.flow.target().is_some_and(is_wild)
            };
            let Some(instruction) = decoded.filter(is_sound) else {
                if certain {
                    break;
                }
                return;
            };
            line.push(instruction);
            address = instruction.end();
            // A call may not return, so what follows one is less than certain.
            if !instruction.flow.continues() || instruction.flow.is_call() {
                break;
            }
        }
        self.claim(&line, certain);
    }

    fn claim(&mut self, line: &[Instruction], certain: bool) {
        for (index, instruction) in line.iter().enumerate() {
            let first = if index == 0 {
                Byte::Leader
            } else {
                Byte::Follower
            };
            self.mark(instruction.address..instruction.end(), first, Byte::Inside);
            match instruction.flow {
                Flow::Call(callee) if certain => self.add_entry(callee),
                Flow::Call(callee) => self.mention(callee),
                Flow::Jump(target) | Flow::Branch(target) if certain => self.pending.push(target),
                Flow::Jump(target) | Flow::Branch(target) => self.edges.push(target),
                _ => {}
            }
            if let Some(address) = referenced(self.program, instruction) {
                self.mention(address);
                if is_read_as_data(&line[index..]) {
                    self.data.insert(address);
                }
            }
        }
        self.edges.extend(line.last().map(Instruction::end));
    }

    fn mention(&mut self, address: Address) {
        if self.gaps.contains(address) {
            self.mentioned.insert(address);
        }
    }

    /// The parts, and how many bytes are neither code, padding, nor data that the program uses.
    fn divide(&self, data: &BTreeSet<Address>) -> (Vec<Range<Address>>, u64) {
        let (mut parts, mut unidentified): (Vec<Range<Address>>, u64) = (Vec::new(), 0);
        for (gap, bytes) in self.gaps.iter().zip(&self.bytes) {
            let (mut in_part, mut in_data) = (false, false);
            for (offset, &byte) in bytes.iter().enumerate() {
                let address = gap.start + offset as u64;
                match (byte, parts.last_mut()) {
                    (Byte::Padding, _) => {}
                    (Byte::Unknown, _) => {
                        in_part = false;
                        in_data = in_data || data.contains(&address);
                        unidentified += u64::from(!in_data);
                    }
                    (_, Some(part)) if in_part && !self.entries.contains(&address) => {
                        part.end = address + 1;
                    }
                    _ => {
                        parts.push(address..address + 1);
                        (in_part, in_data) = (true, false);
                    }
                }
            }
        }
        (parts, unidentified)
    }
}
