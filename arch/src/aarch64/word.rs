//! Registers, and the fields that every instruction keeps in the same places.

use crate::{Address, Instruction, Memory, Register, RegisterSet};

pub const fn x(number: u8) -> Register {
    Register(number)
}

/// The two registers that a linker's veneer may change at any call.
pub const IP0: Register = x(16);
pub const IP1: Register = x(17);
pub const FP: Register = x(29);
pub const LR: Register = x(30);
pub const SP: Register = x(31);

// Where the register fields start. `RD` is also what is loaded or stored, and `RA` its partner.
pub const RD: u32 = 0;
pub const RN: u32 = 5;
pub const RA: u32 = 10;
pub const RM: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word(pub u32);

impl Word {
    pub fn at(memory: &dyn Memory, address: Address) -> Option<Self> {
        let bytes = memory.bytes_from(address).first_chunk()?;
        (address.0.is_multiple_of(4)).then(|| Self(u32::from_le_bytes(*bytes)))
    }

    pub fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    pub fn signed(self, lowest: u32, width: u32) -> i32 {
        (self.0 << (32 - lowest - width)) as i32 >> (32 - width)
    }

    pub fn bit(self, position: u32) -> bool {
        self.field(position, 1) != 0
    }

    pub fn matches(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    /// A field in which 31 is the zero register.
    pub fn register(self, lowest: u32) -> Option<Register> {
        Some(self.register_or_sp(lowest)).filter(|&register| register != SP)
    }

    /// A field in which 31 is the stack pointer.
    pub fn register_or_sp(self, lowest: u32) -> Register {
        x(self.field(lowest, 5) as u8)
    }

    pub fn with_field(self, lowest: u32, width: u32, value: u32) -> Self {
        let mask = ((1 << width) - 1) << lowest;
        Self(self.0 & !mask | value << lowest & mask)
    }

    /// `None` if the value does not fit.
    pub fn with_unsigned(self, lowest: u32, width: u32, value: i64) -> Option<Self> {
        ((0..1 << width).contains(&value)).then(|| self.with_field(lowest, width, value as u32))
    }

    /// `None` if the value does not fit.
    pub fn with_signed(self, lowest: u32, width: u32, value: i64) -> Option<Self> {
        let limit = 1 << (width - 1);
        ((-limit..limit).contains(&value)).then(|| self.with_field(lowest, width, value as u32))
    }

    pub fn with_register(self, lowest: u32, register: Register) -> Self {
        self.with_field(lowest, 5, register.0.into())
    }
}

impl Instruction {
    pub(super) fn read(&mut self, registers: impl Into<RegisterSet>) {
        let registers = registers.into();
        self.reads |= registers;
        self.values |= registers & RegisterSet::GENERAL;
    }

    pub(super) fn write(&mut self, registers: impl Into<RegisterSet>) {
        let registers = registers.into();
        self.overwrites |= registers;
        self.changes |= registers;
    }

    /// It may read them, and may change them.
    pub(super) fn update(&mut self, registers: impl Into<RegisterSet>) {
        let registers = registers.into();
        self.read(registers);
        self.changes |= registers;
    }
}
