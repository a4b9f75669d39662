//! Describes integer arithmetic. Each function says whether it knew the instruction.

use super::word::*;
use crate::{Address, Condition, Extension, Instruction, Operand, Operation, RegisterSet};

pub fn with_immediate(word: Word, out: &mut Instruction) -> bool {
    let operation = word.field(29, 2);
    match word.field(23, 3) {
        0b010 => {
            let amount = (word.field(10, 12) << (12 * word.field(22, 1))) as i32;
            let amount = if word.bit(30) { -amount } else { amount };
            out.read(word.register_or_sp(RN));
            write_result(word, word.bit(29), out);
            if word.bit(31) && !word.bit(29) {
                let value = Operand::at(word.register_or_sp(RN), amount);
                let to = word.register_or_sp(RD);
                out.operation = Operation::Compute { to, value };
            }
        }
        0b100 => {
            out.read(word.register(RN));
            write_result(word, operation == 0b11, out);
        }
        0b101 if operation == 0b11 => out.update(word.register(RD)),
        0b101 => {
            out.write(word.register(RD));
            if let (Some(to), 0b10, 0) = (word.register(RD), operation, word.field(21, 2)) {
                out.operation = Operation::Constant { to };
                out.immediate = Some(Address(word.field(5, 16).into()));
            }
        }
        0b110 => {
            out.read(word.register(RN));
            out.read(word.register(RD).filter(|_| operation == 0b01));
            out.write(word.register(RD));
        }
        0b111 => combine(word, out),
        _ => return false,
    }
    true
}

pub fn with_registers(word: Word, out: &mut Instruction) -> bool {
    match (word.bit(28), word.field(21, 4)) {
        (false, 0b0000..=0b0111) => {
            combine(word, out);
            set_flags(word.field(29, 2) == 0b11, out);
            if let (Some(to), Some(from)) = (word.register(RD), word.register(RM))
                && word.matches(0xFFE0_FFE0, 0xAA00_03E0)
            {
                let value = Operand::at(from, 0);
                out.operation = Operation::Compute { to, value };
            }
        }
        (false, _) => add_registers(word, out),
        (true, 0b0000) if word.field(10, 6) == 0 => {
            combine(word, out);
            out.read(RegisterSet::FLAGS);
            set_flags(word.bit(29), out);
        }
        (true, 0b0010) => {
            out.read(word.register(RN));
            out.read(word.register(RM).filter(|_| !word.bit(11)));
            out.update(RegisterSet::FLAGS);
        }
        (true, 0b0100) => {
            combine(word, out);
            out.read(RegisterSet::FLAGS);
            if let Some(to) = word.register(RD) {
                out.operation = Operation::Select {
                    to,
                    from: word.register(RN),
                    otherwise: word.register(RM),
                    when: Condition(word.field(12, 4) as u8),
                };
            }
        }
        // Divisions, shifts and checksums.
        (true, 0b0110)
            if !word.bit(30) && matches!(word.field(10, 6), 2 | 3 | 8..=11 | 16..=23) =>
        {
            combine(word, out)
        }
        (true, 0b0110) if word.bit(30) && word.field(RM, 5) == 0 => {
            out.read(word.register(RN));
            out.write(word.register(RD));
        }
        (true, 0b1000..) => {
            combine(word, out);
            out.read(word.register(RA));
        }
        _ => return false,
    }
    true
}

fn add_registers(word: Word, out: &mut Instruction) {
    let (base, to, extension, shift);
    if word.bit(21) {
        (base, to) = (Some(word.register_or_sp(RN)), Some(word.register_or_sp(RD)));
        (extension, shift) = (Some(self::extension(word)), word.field(10, 3));
        out.read(RegisterSet::from(base) | word.register(RM));
        write_result(word, word.bit(29), out);
    } else {
        (base, to) = (word.register(RN), word.register(RD));
        extension = (word.field(22, 2) == 0).then_some(Extension::None);
        shift = word.field(10, 6);
        combine(word, out);
        set_flags(word.bit(29), out);
    }
    if let (Some(to), Some(_), Some(extension), 0..=4, 0b100) =
        (to, base, extension, shift, word.field(29, 3))
    {
        let value = Operand {
            base,
            index: word.register(RM),
            extension,
            scale: 1 << shift,
            displacement: 0,
        };
        out.operation = Operation::Compute { to, value };
    }
}

/// The ways to extend an index, in the order of the field that chooses one.
pub const EXTENSIONS: [Extension; 7] = [
    Extension::Unsigned(8),
    Extension::Unsigned(16),
    Extension::Unsigned(32),
    Extension::None,
    Extension::Signed(8),
    Extension::Signed(16),
    Extension::Signed(32),
];

pub fn extension(word: Word) -> Extension {
    let chosen = EXTENSIONS.get(word.field(13, 3) as usize);
    chosen.copied().unwrap_or(Extension::None)
}

fn combine(word: Word, out: &mut Instruction) {
    out.read(RegisterSet::from(word.register(RN)) | word.register(RM));
    out.write(word.register(RD));
}

/// For the forms whose result may go to the stack pointer, unless they set the flags.
fn write_result(word: Word, sets_flags: bool, out: &mut Instruction) {
    match sets_flags {
        true => out.write(RegisterSet::FLAGS | word.register(RD)),
        false => out.write(word.register_or_sp(RD)),
    }
}

fn set_flags(sets_them: bool, out: &mut Instruction) {
    if sets_them {
        out.write(RegisterSet::FLAGS);
    }
}
