//! Between DWARF's register numbers and iced-x86's.

use iced_x86::{MemoryOperand, Register as Iced, RflagsBits};

use crate::{Extension, Operand, Register, RegisterSet};

pub const RAX: Register = Register(0);
pub const RDX: Register = Register(1);
pub const RCX: Register = Register(2);
pub const RBX: Register = Register(3);
pub const RSI: Register = Register(4);
pub const RDI: Register = Register(5);
pub const RBP: Register = Register(6);
pub const RSP: Register = Register(7);
pub const R8: Register = Register(8);
pub const R9: Register = Register(9);
pub const R10: Register = Register(10);
pub const R11: Register = Register(11);
pub const R12: Register = Register(12);
pub const R13: Register = Register(13);
pub const R14: Register = Register(14);
pub const R15: Register = Register(15);

/// Without `rax`. Unwind tables describe none of these.
pub const CALLER_SAVED: [Register; 8] = [R11, R10, R9, R8, RCX, RDX, RSI, RDI];

pub const OVERFLOW: RegisterSet = RegisterSet::flags(RflagsBits::OF);

/// iced-x86 numbers the six status flags first.
pub fn status_flags(bits: u32) -> RegisterSet {
    RegisterSet::flags(bits) & RegisterSet::FLAGS
}

/// The general register that `register` is all or part of.
pub fn general(register: Iced) -> Option<Register> {
    const BY_ENCODING: [Register; 16] = [
        RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15,
    ];
    register
        .is_gpr()
        .then(|| BY_ENCODING[register.full_register().number()])
}

/// Like [`general`], for a whole 64-bit register only.
pub fn whole(register: Iced) -> Option<Register> {
    general(register).filter(|_| register.is_gpr64())
}

pub fn iced(register: Register) -> Iced {
    use Iced::*;
    [
        RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15,
    ][usize::from(register.0)]
}

pub fn low_byte(register: Register) -> Iced {
    // The four high bytes come between the first four registers and the rest.
    let number = iced(register).number() as u32;
    Iced::AL + if number < 4 { number } else { number + 4 }
}

/// The second byte, of the four registers that have a name for it.
pub fn high_byte(register: Register) -> Option<Iced> {
    let number = iced(register).number() as u32;
    (number < 4).then(|| Iced::AH + number)
}

pub fn is_high_byte(register: Iced) -> bool {
    matches!(register, Iced::AH | Iced::CH | Iced::DH | Iced::BH)
}

/// The low 1, 2, 4 or 8 bytes.
pub fn sized(register: Register, size: u8) -> Iced {
    let number = iced(register).number() as u32;
    match size {
        1 => low_byte(register),
        2 => Iced::AX + number,
        4 => Iced::EAX + number,
        _ => iced(register),
    }
}

/// `operand`, `further` bytes on. [`Operand::moved`] leaves the room for that.
pub fn memory(operand: Operand, further: i32) -> MemoryOperand {
    let displacement = i64::from(operand.displacement + further);
    let displacement_size = match operand.base {
        None => 8,
        Some(_) => u32::from(displacement != 0),
    };
    MemoryOperand::with_base_index_scale_displ_size(
        operand.base.map_or(Iced::None, iced),
        operand.index.map_or(Iced::None, iced),
        operand.scale.into(),
        displacement,
        displacement_size,
    )
}

pub fn at(base: Register, displacement: i32) -> MemoryOperand {
    memory(Operand::at(base, displacement), 0)
}

pub fn indexed(base: Option<Register>, index: Register, scale: u8, offset: i32) -> MemoryOperand {
    memory(
        Operand {
            extension: Extension::None,
            base,
            index: Some(index),
            scale,
            displacement: offset,
        },
        0,
    )
}
