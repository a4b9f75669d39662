//! Encodes the instructions that the rewriter adds. Whatever has an immediate may not fit.

use super::integer::EXTENSIONS;
use super::memory::{pair_scale, scale};
use super::word::*;
use crate::buffer::FixupKind;
use crate::{Address, Condition, Extension, Register};

pub const NOP: Word = Word(0xD503_201F);
pub const RETURN: Word = Word(0xD65F_03C0);
pub const CALL_LANDING: Word = Word(0xD503_245F);
pub const JUMP_LANDING: Word = Word(0xD503_249F);
pub const JUMP: Word = Word(0x1400_0000);
pub const CALL: Word = Word(0x9400_0000);

fn with_two(opcode: u32, first: Register, second: Register) -> Word {
    (Word(opcode).with_register(RD, first)).with_register(RN, second)
}

fn with_three(opcode: u32, to: Register, left: Register, right: Register) -> Word {
    with_two(opcode, to, left).with_register(RM, right)
}

/// Takes 12 bits, or 12 bits shifted by 12, of either sign.
pub fn add_immediate(to: Register, from: Register, amount: i64) -> Option<Word> {
    let word = with_two(0x9100_0000, to, from).with_field(30, 1, (amount < 0).into());
    let shifted = word.with_field(22, 1, 1);
    let size = amount.checked_abs()?;
    (word.with_unsigned(10, 12, size)).or_else(|| shifted.with_unsigned(10, 12, exactly(size, 12)?))
}

/// `value >> shift`, if that loses nothing.
fn exactly(value: i64, shift: u32) -> Option<i64> {
    (value.trailing_zeros() >= shift).then_some(value >> shift)
}

fn extended(word: Word, extension: Extension) -> Option<Word> {
    let option = EXTENSIONS.iter().position(|&it| it == extension)?;
    Some(word.with_field(13, 3, option as u32))
}

pub fn add_index(
    to: Register,
    base: Register,
    index: Register,
    extension: Extension,
    scale: u8,
) -> Option<Word> {
    let word = extended(with_three(0x8B20_0000, to, base, index), extension)?;
    matches!(scale, 1 | 2 | 4 | 8 | 16).then(|| word.with_field(10, 3, scale.ilog2()))
}

pub fn subtract(to: Register, left: Register, right: Register) -> Word {
    with_three(0xCB00_0000, to, left, right)
}

pub fn and_not(to: Register, left: Register, right: Register) -> Word {
    with_three(0x8A20_0000, to, left, right)
}

pub fn multiply_add(to: Register, left: Register, right: Register, plus: Option<Register>) -> Word {
    with_three(0x9B00_0000, to, left, right).with_register(RA, plus.unwrap_or(SP))
}

/// Sets all of `to`, to a value of 16 bits and a sign.
pub fn set(to: Register, value: i64) -> Option<Word> {
    let (opcode, bits) = match value < 0 {
        true => (0x9280_0000, !value),
        false => (0xD280_0000, value),
    };
    Word(opcode)
        .with_register(RD, to)
        .with_unsigned(5, 16, bits)
}

/// Sets one of the four halfwords of `to`, and keeps the rest.
pub fn insert(to: Register, halfword: u32, value: u16) -> Word {
    let word = Word(0xF280_0000).with_register(RD, to);
    (word.with_field(21, 2, halfword)).with_field(5, 16, value.into())
}

pub fn low_byte(to: Register, from: Register) -> Word {
    with_two(0x5300_1C00, to, from)
}

pub fn shift_left(to: Register, from: Register, by: Register) -> Word {
    with_three(0x9AC0_2000, to, from, by)
}

/// Of a pointer to data.
pub fn strip_signature(register: Register) -> Word {
    Word(0xDAC1_47E0).with_register(RD, register)
}

/// Reads `dczid_el0`, which is no more than that log wherever `dc zva` is allowed.
pub fn line_size_log(to: Register) -> Word {
    Word(0xD53B_00E0).with_register(RD, to)
}

/// Copies the low 32 bits of a register into its high ones.
pub fn repeat_low_half(register: Register) -> Word {
    with_two(0xB360_7C00, register, register)
}

/// A load or store of one register, with no address yet.
#[derive(Clone, Copy)]
pub struct Transfer(Word);

impl Transfer {
    pub fn load_byte(to: Register) -> Self {
        Self(Word(0x3840_0000).with_register(RD, to))
    }

    pub fn load(to: Register) -> Self {
        Self(Word(0xF840_0000).with_register(RD, to))
    }

    /// Of 32 bits.
    pub fn load_word(to: Register) -> Self {
        Self(Word(0xB840_0000).with_register(RD, to))
    }

    /// `None` stores zeros.
    pub fn store(from: Option<Register>) -> Self {
        Self(Word(0xF800_0000).with_register(RD, from.unwrap_or(SP)))
    }

    /// What a literal load loads, or `None` for a prefetch.
    pub fn of_literal(word: Word) -> Option<Self> {
        let opcodes = [
            [0xB840_0000, 0xF840_0000, 0xB880_0000],
            [0xBC40_0000, 0xFC40_0000, 0x3CC0_0000],
        ];
        let opcode = opcodes[word.field(26, 1) as usize].get(word.field(30, 2) as usize)?;
        Some(Self(Word(opcode | word.field(RD, 5))))
    }

    /// Takes a multiple of the size below 4096 of them, or else 9 signed bits.
    pub fn at(self, base: Register, offset: i64) -> Option<Word> {
        let word = self.0.with_register(RN, base);
        let scaled = word.with_field(24, 1, 1);
        exactly(offset, scale(word))
            .and_then(|steps| scaled.with_unsigned(10, 12, steps))
            .or_else(|| word.with_signed(12, 9, offset))
    }

    pub fn indexed(self, base: Register, index: Register, extension: Extension) -> Option<Word> {
        let word = extended(
            with_three(self.0.0 | 0x20_0800, x(0), base, index),
            extension,
        )?;
        (word.bit(14)).then(|| word.with_field(RD, 5, self.0.field(RD, 5)))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Indexing {
    After = 1,
    Offset = 2,
    Before = 3,
}

/// Loads or stores two registers on the stack.
pub fn pair(loads: bool, registers: [Register; 2], how: Indexing, offset: i64) -> Option<Word> {
    let word = with_two(0xA800_0000, registers[0], SP).with_register(RA, registers[1]);
    let word = (word.with_field(22, 1, loads.into())).with_field(23, 2, how as u32);
    word.with_signed(15, 7, exactly(offset, 3)?)
}

/// The program's load or store at another offset, if it is of a form that has one.
pub fn with_offset(word: Word, offset: i64) -> Option<Word> {
    if word.matches(0x3B00_0000, 0x3900_0000) || word.matches(0x3B20_0C00, 0x3800_0000) {
        Transfer(Word(word.0 & 0xFEC0_001F)).at(word.register_or_sp(RN), offset)
    } else if word.matches(0x3A80_0000, 0x2800_0000) {
        word.with_signed(15, 7, exactly(offset, pair_scale(word))?)
    } else {
        None
    }
}

pub fn jump_through(target: Register) -> Word {
    Word(0xD61F_0000).with_register(RN, target)
}

pub fn call_through(target: Register) -> Word {
    Word(0xD63F_0000).with_register(RN, target)
}

pub fn jump_if(condition: Condition) -> Word {
    Word(0x5400_0000).with_field(0, 4, condition.0.into())
}

pub fn jump_if_zero(register: Register) -> Word {
    Word(0xB400_0000).with_register(RD, register)
}

pub fn jump_unless_zero(register: Register) -> Word {
    Word(0xB500_0000).with_register(RD, register)
}

/// For one of the low 32 bits.
pub fn jump_unless_bit(register: Register, bit: u32) -> Word {
    (Word(0x3600_0000).with_register(RD, register)).with_field(19, 5, bit)
}

pub fn jump_if_negative(register: Register) -> Word {
    Word(0xB7F8_0000).with_register(RD, register)
}

pub fn jump_unless_negative(register: Register) -> Word {
    Word(0xB6F8_0000).with_register(RD, register)
}

/// `adr`, for [`FixupKind::Near`].
pub fn near_address(to: Register) -> Word {
    Word(0x1000_0000).with_register(RD, to)
}

/// `adrp`, for [`FixupKind::Page`].
pub fn page_address(to: Register) -> Word {
    Word(0x9000_0000).with_register(RD, to)
}

/// Makes the instruction at `from` name `to`.
pub fn retarget(kind: FixupKind, word: u32, from: Address, to: Address) -> Option<u32> {
    let word = Word(word);
    let split =
        |distance: i64| (word.with_field(29, 2, distance as u32)).with_signed(5, 19, distance >> 2);
    let in_page = to.0 as i64 & 0xFFF;
    let word = match kind {
        FixupKind::Branch => super::branches::with_distance(word, to - from),
        FixupKind::Near => split(to - from),
        FixupKind::Page => split((to.0 as i64 >> 12) - (from.0 as i64 >> 12)),
        FixupKind::InPage => word.with_unsigned(10, 12, in_page),
        FixupKind::WordInPage => word.with_unsigned(10, 12, exactly(in_page, 3)?),
        FixupKind::Relative32 | FixupKind::Absolute32 => None,
    };
    word.map(|word| word.0)
}

/// A predicate register of SVE. Its elements' sizes are given as logs.
#[derive(Clone, Copy)]
pub struct Predicate(pub u32);

/// To the top of the stack.
pub fn store_predicate(from: Predicate) -> Word {
    Word(0xE580_03E0 | from.0)
}

pub fn load_predicate(to: Predicate) -> Word {
    Word(0x8580_03E0 | to.0)
}

pub fn store_vector(number: u32, at: Register) -> Word {
    Word(0xE580_4000 | number).with_register(RN, at)
}

pub fn count_doublewords(to: Register) -> Word {
    Word(0x04E0_E3E0).with_register(RD, to)
}

pub fn all_true(to: Predicate, size: u32) -> Word {
    Word(0x2518_E3E0 | size << 22 | to.0)
}

pub fn count_active(to: Register, of: Predicate, size: u32) -> Word {
    Word(0x2520_8000 | size << 22 | of.0 << 10 | of.0 << 5).with_register(RD, to)
}

/// Keeps the elements of `kept` that come before the first that is also active in `mask`.
pub fn keep_before_first(kept: Predicate, mask: Predicate) -> Word {
    Word(0x2590_4000 | kept.0 << 10 | mask.0 << 5 | kept.0)
}
