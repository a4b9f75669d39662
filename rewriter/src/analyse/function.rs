//! One function's instructions, and the direct ways to each.

use std::ops::Range;

use gimli::UnwindContext;
use weavec_arch::{Address, Architecture, Decode, Flow, Instruction, Register, RegisterSet, Role};

use crate::lift::{Lifted, decode_part};
use crate::program::Program;
use crate::unwind::{ExceptionTable, Rows};

pub struct FunctionPart<'a> {
    /// Its index among all the program's parts.
    pub index: usize,
    pub instructions: Range<usize>,
    pub rows: Option<Rows>,
    pub exceptions: Option<ExceptionTable<'a>>,
}

/// How control reaches an instruction, other than by falling into it.
#[derive(Clone, Copy, Default)]
pub struct Arrivals {
    pub jumps: u32,
    /// One of the instructions that jump here.
    pub jumper: u32,
    /// A call, an exception or a jump from another function may come here.
    pub external: bool,
    /// The program holds its address.
    pub address_taken: bool,
}

impl Arrivals {
    /// Whether the program holds its address for an indirect jump within the function.
    pub fn is_label(&self) -> bool {
        self.address_taken && !self.external
    }
}

pub struct Function<'a> {
    pub parts: Vec<FunctionPart<'a>>,
    /// Of all parts, by address, without the padding that never runs.
    pub instructions: Vec<Instruction>,
    pub arrivals: Vec<Arrivals>,
    /// For each direct jump or branch, the instruction that it goes to, if that is in here.
    pub targets: Vec<Option<u32>>,
    pub returns_flags: bool,
    /// Registers that neither it nor any code around it keeps a value in.
    pub spare: RegisterSet,
    /// Every one of its parts is copied.
    pub is_whole: bool,
}

impl<'a> Function<'a> {
    pub fn decode<A: Architecture>(
        program: &Program<'a>,
        lifted: &Lifted,
        parts: &[usize],
        decoder: &mut impl Decode,
        context: &mut UnwindContext<usize>,
    ) -> Self {
        let mut function = Self {
            parts: Vec::new(),
            instructions: Vec::new(),
            arrivals: Vec::new(),
            targets: Vec::new(),
            is_whole: parts
                .iter()
                .all(|&part| lifted.parts[part].survey.obstacle.is_none()),
            spare: (parts.iter()).fold(RegisterSet::GENERAL, |spare, &part| {
                spare & lifted.spare[part]
            }),
            returns_flags: parts.iter().any(|&part| lifted.returns_flags[part]),
        };
        let (mut external, mut taken) = (Vec::new(), Vec::new());
        let jumps_indirectly = parts
            .iter()
            .any(|&part| lifted.parts[part].survey.has_indirect_jump);
        for &index in parts
            .iter()
            .filter(|&&index| lifted.parts[index].survey.obstacle.is_none())
        {
            let part = &lifted.parts[index];
            let range = || part.range.clone();
            let frame = part.frame.map(|frame| &program.frames.all[frame]);
            let exceptions = frame
                .and_then(|frame| ExceptionTable::read(program, frame, frame.exception_table?));

            let mut entries = lifted.call_targets.within(range()).to_vec();
            entries.extend(exceptions.iter().flat_map(ExceptionTable::landing_pads));
            entries.extend(lifted.callable_entries(part));
            external.extend_from_slice(&entries);
            entries.extend(lifted.foreign_jump_targets.within(range()));
            taken.extend(lifted.references.within(range()));
            if jumps_indirectly || program.position_independent {
                taken.extend(lifted.pointer_targets.within(range()));
            }

            let mut instructions = decode_part(program, &part.range, &entries, decoder);
            let shortest = A::INSTRUCTION_ALIGNMENT;
            // Where all no-ops are alike, only a table can make one a statement.
            let statement = Some(shortest).filter(|_| shortest == 1 || jumps_indirectly);
            drop_unreached_padding(&mut instructions, entries, statement);
            let first = function.instructions.len();
            if first == 0 {
                function.instructions = instructions;
            } else {
                function.instructions.append(&mut instructions);
            }
            function.parts.push(FunctionPart {
                index,
                instructions: first..function.instructions.len(),
                rows: frame
                    .and_then(|frame| Rows::read(&program.frames, frame, &A::CONVENTION, context)),
                exceptions,
            });
        }
        if let Some(slot) = program.canary_slot {
            super::canary::mark_loads(&mut function.instructions, slot);
        }
        function.link(&external, &taken);
        function
    }

    fn link(&mut self, external: &[Address], taken: &[Address]) {
        let mut arrivals = vec![Arrivals::default(); self.instructions.len()];
        self.targets = (self.instructions.iter())
            .map(|instruction| Some(self.index_of(instruction.flow.jump_target()?)? as u32))
            .collect();
        for (jumper, target) in self.targets.iter().enumerate() {
            // Falling past an overlapping instruction is as good as a jump.
            let distant = self.next(jumper).filter(|&next| next != jumper + 1);
            for target in target
                .map(|target| target as usize)
                .into_iter()
                .chain(distant)
            {
                arrivals[target].jumps += 1;
                arrivals[target].jumper = jumper as u32;
            }
        }
        for index in external
            .iter()
            .filter_map(|&address| self.index_of(address))
        {
            arrivals[index].external = true;
        }
        for index in taken.iter().filter_map(|&address| self.index_of(address)) {
            arrivals[index].address_taken = true;
        }
        self.arrivals = arrivals;
    }

    pub fn index_of(&self, address: Address) -> Option<usize> {
        self.instructions
            .binary_search_by_key(&address, |instruction| instruction.address)
            .ok()
    }

    /// The instruction that the one at `index` falls into.
    pub fn next(&self, index: usize) -> Option<usize> {
        let instruction = &self.instructions[index];
        match self.instructions.get(index + 1) {
            _ if !instruction.flow.continues() => None,
            Some(next) if next.address == instruction.end() => Some(index + 1),
            _ => self.index_of(instruction.end()),
        }
    }

    /// Where the instruction at `index` falls, and then where it jumps directly.
    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let target = self.targets[index].map(|to| to as usize);
        self.next(index).into_iter().chain(target)
    }

    pub fn is_fallen_into(&self, index: usize) -> bool {
        index > 0 && self.next(index - 1) == Some(index)
    }

    /// Whether only an indirect jump can lead here.
    pub fn is_orphan(&self, index: usize) -> bool {
        let arrivals = self.arrivals[index];
        arrivals.jumps == 0 && !arrivals.external && !self.is_fallen_into(index)
    }

    /// The one instruction that runs before the one at `index`, as far as is known.
    pub fn sole_predecessor(&self, index: usize) -> Option<usize> {
        let arrivals = self.arrivals[index];
        match (arrivals.jumps, self.is_fallen_into(index)) {
            _ if arrivals.external || arrivals.address_taken => None,
            (0, true) => Some(index - 1),
            (1, false) => Some(arrivals.jumper as usize),
            _ => None,
        }
    }

    pub fn part_of(&self, index: usize) -> &FunctionPart<'a> {
        &self.parts[self
            .parts
            .partition_point(|part| part.instructions.end <= index)]
    }

    /// The canonical frame address on reaching an instruction, by the unwind tables.
    pub fn cfa(&self, index: usize) -> Option<(Register, i64)> {
        self.part_of(index)
            .rows
            .as_ref()?
            .cfa(self.instructions[index].address)
    }

    pub fn cfa_register(&self, index: usize) -> Option<Register> {
        self.cfa(index).map(|(register, _)| register)
    }
}

/// No-ops of a `statement`'s length stay: unoptimised code has them as the empty arms of a `switch`.
fn drop_unreached_padding(
    instructions: &mut Vec<Instruction>,
    mut reached: Vec<Address>,
    statement: Option<u8>,
) {
    reached.extend(
        instructions
            .iter()
            .filter_map(|instruction| instruction.flow.target()),
    );
    reached.sort_unstable();
    let mut flowing = true;
    instructions.retain(|instruction| {
        let is_statement = Some(instruction.length) == statement && instruction.flow == Flow::Next;
        let keep = flowing
            || instruction.role != Role::Padding
            || is_statement
            || reached.binary_search(&instruction.address).is_ok();
        flowing = keep && instruction.flow.continues();
        keep
    });
}
