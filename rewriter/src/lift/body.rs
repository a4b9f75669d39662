//! Decodes one part.
//!
//! Data inside a part decodes to instructions that never run, which is harmless in a copy. What
//! matters is that every real instruction is found, also one that starts inside another.

use std::collections::HashSet;
use std::ops::Range;

use weavec_arch::{Address, Decode, Instruction};

use crate::program::{Program, size};

/// The part's instructions, by address. `entries` are known ways into it.
pub fn decode_part(
    program: &Program,
    range: &Range<Address>,
    entries: &[Address],
    decoder: &mut impl Decode,
) -> Vec<Instruction> {
    let mut instructions = Vec::with_capacity(size(range) as usize / 3);
    let mut address = range.start;
    while address < range.end {
        let instruction = decoder.decode(address);
        address = instruction.map_or(address + 1, |instruction| instruction.end());
        instructions.extend(instruction);
    }

    let swept = instructions.len();
    let targets = instructions
        .iter()
        .filter_map(|instruction| instruction.flow.target());
    let mut pending: Vec<Address> = targets.chain(entries.iter().copied()).collect();
    let mut added = HashSet::new();
    while let Some(address) = pending.pop() {
        if range.contains(&address)
            && instructions[..swept]
                .binary_search_by_key(&address, |found| found.address)
                .is_err()
            && added.insert(address)
            && let Some(instruction) = decoder.decode(address)
        {
            pending.extend(instruction.flow.target());
            pending.extend(instruction.flow.continues().then(|| instruction.end()));
            instructions.push(instruction);
        }
    }
    if instructions.len() > swept {
        instructions.sort_by_key(|instruction| instruction.address);
    }
    instructions.retain(|instruction| stays_in_reach(program, instruction));
    instructions
}

/// What names an address far outside the image is data, and could not be encoded elsewhere.
pub fn stays_in_reach(program: &Program, instruction: &Instruction) -> bool {
    const MARGIN: i64 = 16 << 20;
    instruction
        .reference
        .or(instruction.flow.target())
        .is_none_or(|address| {
            address - program.extent.start >= -MARGIN && address - program.extent.end < MARGIN
        })
}
