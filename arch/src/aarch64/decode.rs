//! Describes arm64 instructions in the shared model.
//!
//! Capstone decides what is an instruction. Branches, integer arithmetic, loads and stores are then
//! described exactly, from their fields. Any other may read and may change each register it names.

use super::word::*;
use super::{branches, disassembler, idioms, integer, memory, scalable};
use crate::{
    AccessForm, Address, Decode, Dispatch, Flow, Instruction, Memory, Operand, Operation, Register,
    RegisterSet, Role, StackAllocation,
};

/// `mov x29, x29`, which follows a call only to be seen there.
const OBJECTIVE_C_MARK: Word = Word(0xAA1D_03FD);

pub struct Decoder<'a> {
    pub memory: &'a dyn Memory,
}

impl Decode for Decoder<'_> {
    fn decode(&mut self, address: Address) -> Option<Instruction> {
        let word = Word::at(self.memory, address)?;
        let mut instruction = describe(word, address)?;
        if let Operation::Compute { to, value } = instruction.operation
            && word.matches(0xFFC0_0000, 0x9100_0000)
            && let Some(page) = self.page_in(word.register_or_sp(RN), address)
        {
            instruction.operation = Operation::Constant { to };
            instruction.reference = Some(page.offset(value.displacement.into()));
        }
        if is_address(word) && !is_page(word) && self.starts_switch(word, address) {
            (instruction.operation, instruction.reference) = (Operation::Other, None);
        }
        if let Some(access) = &mut instruction.access
            && (access.form, access.store) == (AccessForm::Plain, false)
            && !access
                .operand
                .registers()
                .intersects(RegisterSet::of(&[SP, FP]))
            && self.is_selected_float(word, address)
        {
            access.form = AccessForm::Unknown;
        }
        Some(instruction)
    }

    /// Tables of bytes and halfwords could not reach the copies. Every table is left as it is, and
    /// the jump that follows is translated.
    fn find_dispatch(&mut self, _: &[Instruction]) -> Option<Dispatch> {
        None
    }

    fn find_allocation(&mut self, trace: &[Instruction], write: usize) -> Option<StackAllocation> {
        idioms::allocation(self.memory, trace, write)
    }
}

impl Decoder<'_> {
    /// Whether a load's first use is an `fcsel`. It may then be the arm of `p->tag ? p->x : p->y`
    /// that the block has no room for, and the shared model follows only general registers.
    fn is_selected_float(&self, load: Word, address: Address) -> bool {
        const FURTHEST: u64 = 12;
        let is_pair = load.field(27, 3) == 0b101;
        let is_selected = |field| {
            let names_it = |step: &Word| {
                step.field(25, 3) == 0b111
                    && [RN, RM]
                        .iter()
                        .any(|&it| step.field(it, 5) == load.field(field, 5))
            };
            (1..=FURTHEST)
                .map_while(|steps| Word::at(self.memory, address + 4 * steps))
                .find(names_it)
                .is_some_and(|user| user.matches(0xFF20_0C00, 0x1E20_0C00))
        };
        memory::is_vector(load) && (is_selected(RD) || is_pair && is_selected(RA))
    }

    /// Whether an `adr` only gives a table's entries their base, and so takes no label's address.
    fn starts_switch(&self, word: Word, address: Address) -> bool {
        let following = (1..=3).map_while(|steps| {
            let at = address + 4 * steps;
            describe(Word::at(self.memory, at)?, at)
        });
        Vec::from_iter(following).windows(2).any(|pair| {
            matches!(pair[0].operation, Operation::Compute { to, value }
                if value.base == word.register(RD) && value.index.is_some()
                    && pair[1].flow == Flow::IndirectJump && pair[1].reads == to.into())
        })
    }

    /// The page that an `adrp` a little before `user` leaves in `register`. Another way in may
    /// bring another value, so this finds references, and nothing is re-encoded from it.
    fn page_in(&self, register: Register, user: Address) -> Option<Address> {
        const FURTHEST: i64 = 24;
        if register == SP {
            return None;
        }
        let earlier = (1..=FURTHEST).map_while(|back| {
            let address = user.offset(-4 * back);
            Some((Word::at(self.memory, address)?, address))
        });
        let (word, address) = (earlier.clone())
            .find(|(word, _)| is_page(*word) && word.register(RD) == Some(register))?;
        let keeps_it = |step: Instruction| {
            step.flow.continues()
                && !step.changes.contains(register)
                && (!step.flow.is_call() || register.0 > 18)
        };
        (earlier.take_while(|(_, at)| *at > address))
            .all(|(word, at)| describe(word, at).is_some_and(keeps_it))
            .then(|| named_address(word, address))
    }
}

pub fn is_page(word: Word) -> bool {
    word.matches(0x9F00_0000, 0x9000_0000)
}

/// `adr` or `adrp`.
pub fn is_address(word: Word) -> bool {
    word.matches(0x1F00_0000, 0x1000_0000)
}

/// What an `adr` or `adrp` at `address` computes.
pub fn named_address(word: Word, address: Address) -> Address {
    let distance = i64::from(word.signed(5, 19)) << 2 | i64::from(word.field(29, 2));
    match is_page(word) {
        true => Address(address.0 & !0xFFF).offset(distance << 12),
        false => address.offset(distance),
    }
}

/// `None` for what is no instruction, or cannot be moved.
pub fn describe(word: Word, address: Address) -> Option<Instruction> {
    let mut instruction = Instruction {
        address,
        length: 4,
        flow: Flow::Next,
        role: Role::Ordinary,
        reads: RegisterSet::EMPTY,
        values: RegisterSet::EMPTY,
        overwrites: RegisterSet::EMPTY,
        changes: RegisterSet::EMPTY,
        access: None,
        operation: Operation::Other,
        reference: None,
        immediate: None,
    };
    // These have no invalid forms, and too many distances to remember.
    if let Some(distance) = branches::distance(word) {
        return relative_branch(word, address.offset(distance), instruction);
    } else if is_address(word) {
        return address_formation(word, instruction);
    } else if word == OBJECTIVE_C_MARK {
        return Some(instruction);
    } else if word.field(16, 16) == 0 {
        instruction.flow = Flow::Trap;
        instruction.role = Role::Unusual;
        return Some(instruction);
    }

    let named = disassembler::named_registers(word)?;
    let is_exact = match word.field(25, 4) {
        0b1000 | 0b1001 => integer::with_immediate(word, &mut instruction),
        0b0101 | 0b1101 => integer::with_registers(word, &mut instruction),
        0b1010 | 0b1011 => control(word, &mut instruction),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => memory::describe(word, &mut instruction),
        0b0111 | 0b1111 => {
            instruction.update(named);
            let compares = word.field(10, 4) == 0b1000 || word.field(10, 2) == 0b01;
            if word.matches(0x5F20_0000, 0x1E20_0000) && compares {
                instruction.changes |= RegisterSet::FLAGS;
            }
            true
        }
        _ => scalable::describe(word, &mut instruction),
    };
    if !is_exact {
        instruction.update(named);
        instruction.changes |= RegisterSet::FLAGS;
    }
    Some(instruction)
}

fn relative_branch(word: Word, target: Address, mut out: Instruction) -> Option<Instruction> {
    out.flow = match word.field(25, 6) {
        // The way to read the program counter, which must stay the original's.
        0b00_1010 | 0b00_1011 if word.bit(31) && target == out.end() => return None,
        0b00_1010 | 0b00_1011 if word.bit(31) => {
            out.write(LR);
            Flow::Call(target)
        }
        0b00_1010 | 0b00_1011 => Flow::Jump(target),
        0b10_1010 if word.field(1, 3) == 0b111 => Flow::Jump(target),
        0b10_1010 => {
            out.read(RegisterSet::FLAGS);
            Flow::Branch(target)
        }
        _ => {
            out.read(word.register(RD));
            Flow::Branch(target)
        }
    };
    Some(out)
}

fn address_formation(word: Word, mut out: Instruction) -> Option<Instruction> {
    let (to, named) = (word.register(RD)?, named_address(word, out.address));
    // No image is that large, and a copy might not reach it.
    let distance = i32::try_from(named - out.address).ok()?;
    out.write(to);
    if is_page(word) {
        out.operation = Operation::Page { to, distance };
    } else {
        out.operation = Operation::Constant { to };
        out.reference = Some(named);
    }
    Some(out)
}

/// Indirect branches, exceptions, hints, barriers and system registers.
fn control(word: Word, out: &mut Instruction) -> bool {
    if word.matches(0xFE00_0000, 0xD600_0000) {
        indirect_branch(word, out);
    } else if word.matches(0xFFE0_001F, 0xD400_0001) {
        out.role = Role::Barrier;
        (0..=8).for_each(|number| out.read(x(number)));
        out.changes |= x(0);
    } else if word.matches(0xFF00_0000, 0xD400_0000) {
        out.flow = Flow::Trap;
        if word.field(21, 3) != 1 {
            out.role = Role::Unusual;
        }
    } else if word.matches(0xFFFF_F01F, 0xD503_201F) {
        hint(word.field(5, 7), out);
    } else if word.matches(0xFFFF_F000, 0xD503_3000) {
        out.role = Role::Barrier;
        return word.register(RD).is_none();
    } else if word.matches(0xFFF0_0000, 0xD530_0000) {
        out.write(word.register(RD));
        out.changes |= RegisterSet::FLAGS;
    } else if memory::clears_line(word) {
        memory::irregular(Operand::at(word.register_or_sp(RD), 0), 1, true, out);
    } else {
        return false;
    }
    true
}

fn indirect_branch(word: Word, out: &mut Instruction) {
    let authenticates = word.bit(11);
    out.read(word.register(RN));
    if authenticates && word.bit(24) {
        out.reads |= word.register_or_sp(RD);
    }
    out.flow = match word.field(21, 3) {
        0 => Flow::IndirectJump,
        1 => {
            out.write(LR);
            Flow::IndirectCall
        }
        2 => {
            out.reads |= LR;
            Flow::Return
        }
        _ => {
            out.role = Role::Unusual;
            Flow::Return
        }
    };
}

fn hint(number: u32, out: &mut Instruction) {
    match number {
        0 => out.role = Role::Padding,
        // `yield`, `wfe` and their kin are in loops that wait for another thread.
        1..=6 => out.role = Role::Barrier,
        7 | 24..=31 => {
            out.update(LR);
            // `paciasp` and `pacibsp` are also where a call may land.
            if matches!(number, 25 | 27) {
                out.role = Role::Landing;
            }
        }
        8 | 10 | 12 | 14 | 40 => out.update(RegisterSet::of(&[IP0, IP1])),
        32 | 34 | 36 | 38 => out.role = Role::Landing,
        _ => {}
    }
}
