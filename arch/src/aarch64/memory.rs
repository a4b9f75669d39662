//! Describes loads and stores, other than those of scalable vectors.

use super::integer::extension;
use super::word::*;
use crate::{Access, AccessForm, Instruction, Operand, Operation, Register, RegisterSet, Role};

/// Whether it knew the instruction.
pub fn describe(word: Word, out: &mut Instruction) -> bool {
    let known = match word.field(27, 3) {
        0b001 if word.bit(26) => structures(word, out),
        0b001 => !word.bit(24) && ordered(word, out),
        0b011 if is_literal(word) => literal(word, out),
        0b011 => {
            out.role = Role::Barrier;
            word.matches(0x3F20_0C00, 0x1900_0000) && single(word, unscaled(word), out)
        }
        0b101 => pair(word, out),
        _ => register(word, out),
    };
    if !known {
        of_unknown_extent(word.register_or_sp(RN), out);
    }
    known
}

pub fn of_unknown_extent(base: Register, out: &mut Instruction) {
    out.role = Role::Barrier;
    out.access = Some(Access {
        form: AccessForm::Unknown,
        operand: Operand::at(base, 0),
        size: 1,
        store: true,
    });
}

pub fn is_literal(word: Word) -> bool {
    word.matches(0x3B00_0000, 0x1800_0000)
}

pub fn is_vector(word: Word) -> bool {
    word.bit(26)
}

/// The log of the size of a single register's access.
pub fn scale(word: Word) -> u32 {
    word.field(30, 2) | u32::from(is_vector(word) && word.bit(23)) << 2
}

/// The log of the size of each register of a pair.
pub fn pair_scale(word: Word) -> u32 {
    2 + (word.field(30, 2) >> u32::from(!is_vector(word)))
}

fn base(word: Word, displacement: i32) -> Operand {
    Operand::at(word.register_or_sp(RN), displacement)
}

fn unscaled(word: Word) -> Operand {
    base(word, word.signed(12, 9))
}

fn access(operand: Operand, size: u32, store: bool, out: &mut Instruction) {
    out.reads |= operand.registers();
    out.access = Some(Access {
        form: match size.is_power_of_two() {
            true => AccessForm::Plain,
            false => AccessForm::Irregular,
        },
        operand,
        size: size as u16,
        store,
    });
}

fn transfer(registers: impl Into<RegisterSet>, store: bool, out: &mut Instruction) {
    match store {
        true => out.read(registers),
        false => out.write(registers),
    }
}

fn write_back(word: Word, by: i32, out: &mut Instruction) {
    let base = word.register_or_sp(RN);
    out.changes |= base;
    out.operation = Operation::Writeback { base, by };
}

fn literal(word: Word, out: &mut Instruction) -> bool {
    out.reference = Some(out.address.offset(4 * i64::from(word.signed(5, 19))));
    let size = match (is_vector(word), word.field(30, 2)) {
        (false, 0b11) => return true,
        (false, 0b10) => 4,
        (_, log) => 4 << log,
    };
    out.write(word.register(RD).filter(|_| !is_vector(word)));
    out.access = Some(Access {
        form: AccessForm::Fixed,
        operand: Operand {
            base: None,
            ..base(word, 0)
        },
        size,
        store: false,
    });
    true
}

fn register(word: Word, out: &mut Instruction) -> bool {
    if word.bit(24) {
        let displacement = word.field(10, 12) << scale(word);
        return single(word, base(word, displacement as i32), out);
    }
    match (word.bit(21), word.field(10, 2)) {
        (false, 0b00 | 0b10) => single(word, unscaled(word), out),
        (false, _) => {
            let by = word.signed(12, 9);
            single(word, base(word, if word.bit(11) { by } else { 0 }), out);
            write_back(word, by, out);
            true
        }
        (true, 0b10) => {
            let operand = Operand {
                index: word.register(RM),
                extension: extension(word),
                scale: 1 << (scale(word) * word.field(12, 1)),
                ..base(word, 0)
            };
            single(word, operand, out)
        }
        (true, 0b00) => atomic(word, out),
        _ if is_authenticated(word) => authenticated(word, out),
        _ => false,
    }
}

/// `ldraa` or `ldrab`, whose base is signed.
pub fn is_authenticated(word: Word) -> bool {
    word.matches(0xFF20_0400, 0xF820_0400)
}

fn authenticated(word: Word, out: &mut Instruction) -> bool {
    let by = (word.signed(22, 1) << 9 | word.field(12, 9) as i32) * 8;
    irregular(base(word, by), 8, false, out);
    out.write(word.register(RD));
    // It is no sum, since the signature goes too.
    out.update(Some(word.register_or_sp(RN)).filter(|_| word.bit(11)));
    true
}

/// `dc zva`, which clears the whole line that its address lies in.
pub fn clears_line(word: Word) -> bool {
    word.matches(0xFFFF_FFE0, 0xD50B_7420) && word.register(RD).is_some()
}

/// An access that `operand` and `size` do not describe by themselves.
pub fn irregular(operand: Operand, size: u32, store: bool, out: &mut Instruction) {
    access(operand, size, store, out);
    // A frame that it names must stay as it is.
    out.values |= operand.registers() & RegisterSet::of(&[SP, FP]);
    (out.access.iter_mut()).for_each(|access| access.form = AccessForm::Irregular);
}

fn single(word: Word, operand: Operand, out: &mut Instruction) -> bool {
    let is_prefetch = !is_vector(word) && word.field(30, 2) == 3 && word.bit(23);
    if is_prefetch {
        // The form that prefetches a range takes its length from the index field.
        out.reads |= operand.registers();
        return true;
    }
    let store = !word.bit(22) && (is_vector(word) || !word.bit(23));
    access(operand, 1 << scale(word), store, out);
    let register = word.register(RD).filter(|_| !is_vector(word));
    transfer(register, store, out);
    if let Some(to) = register.filter(|_| !store) {
        out.operation = Operation::Load { to };
    } else if store && scale(word) == 4 {
        out.operation = Operation::StoreVectors(word.field(RD, 5) as u8, None);
    }
    true
}

fn pair(word: Word, out: &mut Instruction) -> bool {
    let store = !word.bit(22);
    let sets_tags = !is_vector(word) && word.bit(30) && store;
    if sets_tags {
        return false;
    }
    let by = word.signed(15, 7) << pair_scale(word);
    let is_after = word.field(23, 2) == 0b01;
    let operand = base(word, if is_after { 0 } else { by });
    access(operand, 2 << pair_scale(word), store, out);
    if !is_vector(word) {
        transfer(both(word), store, out);
        if let (Some(first), Some(second), false) = (word.register(RD), word.register(RA), store) {
            out.operation = Operation::LoadPair([first, second]);
        }
    } else if store && pair_scale(word) == 4 {
        let [first, second] = [RD, RA].map(|field| word.field(field, 5) as u8);
        out.operation = Operation::StoreVectors(first, Some(second));
    }
    if word.bit(23) {
        write_back(word, by, out);
    }
    true
}

fn both(word: Word) -> RegisterSet {
    RegisterSet::from(word.register(RD)) | word.register(RA)
}

/// `ldadd`, `swp` and their kin, and `ldapr`.
fn atomic(word: Word, out: &mut Instruction) -> bool {
    let store = match word.field(12, 4) {
        0..=0b1000 => true,
        0b1100 => false,
        _ => return false,
    };
    out.role = Role::Barrier;
    access(base(word, 0), 1 << word.field(30, 2), store, out);
    out.read(word.register(RM));
    out.write(word.register(RD));
    true
}

/// Exclusives, acquiring loads, releasing stores, and compare-and-swap.
fn ordered(word: Word, out: &mut Instruction) -> bool {
    let (size, loads) = (1 << word.field(30, 2), word.bit(22));
    let with_next = |field| {
        let next = word.with_field(field, 1, 1);
        RegisterSet::from(word.register(field)) | next.register(field)
    };
    out.role = Role::Barrier;
    match (word.bit(23), word.bit(21)) {
        (true, false) => {
            access(base(word, 0), size, !loads, out);
            transfer(word.register(RD), !loads, out);
        }
        (true, true) => {
            access(base(word, 0), size, true, out);
            out.read(word.register(RD));
            out.update(word.register(RM));
        }
        (false, true) if !word.bit(31) => {
            access(base(word, 0), 8 * size, true, out);
            out.read(with_next(RD));
            out.update(with_next(RM));
        }
        (false, is_pair) => {
            // The store cannot be checked, so the load stands for it.
            access(base(word, 0), size << u32::from(is_pair), true, out);
            let single = word.register(RD).into();
            transfer(if is_pair { both(word) } else { single }, !loads, out);
            if loads {
                out.operation = Operation::LoadExclusive;
            } else {
                out.operation = Operation::StoreExclusive;
                out.write(word.register(RM));
            }
        }
    }
    true
}

/// `ld1` to `ld4` and their stores: whole vectors, single lanes, or one element for all lanes.
fn structures(word: Word, out: &mut Instruction) -> bool {
    let size = if word.bit(24) {
        let count = (word.field(13, 1) << 1 | word.field(21, 1)) + 1;
        let log = match word.field(14, 2) {
            0b11 => word.field(10, 2),
            0b10 => 2 + word.field(10, 1),
            log => log,
        };
        count << log
    } else {
        let count = match word.field(12, 4) {
            0b0000 | 0b0010 => 4,
            0b0100 | 0b0110 => 3,
            0b0111 => 1,
            _ => 2,
        };
        count * (8 << word.field(30, 1))
    };
    access(base(word, 0), size, !word.bit(22), out);
    match (word.bit(23), word.register(RM)) {
        (false, _) => {}
        (true, None) => write_back(word, size as i32, out),
        (true, Some(step)) => {
            out.read(step);
            out.changes |= word.register_or_sp(RN);
        }
    }
    true
}
