//! Appends instructions of our own to a buffer.

use iced_x86::{Code, Encoder, IcedError, Instruction as Iced, MemoryOperand};

use super::RED_ZONE;
use super::branches::{self, ALWAYS, Jumps};
use super::registers::*;
use crate::buffer::{Assembled, Buffer, FixupKind, Target};
use crate::{Condition, Operand, Register};

pub struct Emitter {
    pub buffer: Buffer,
    encoder: Encoder,
}

/// Builds an instruction from a [`Code`] and its operands, and appends it.
macro_rules! emit {
    ($emitter:expr, $code:ident) => {
        $emitter.push(Ok(iced_x86::Instruction::with(iced_x86::Code::$code)))
    };
    ($emitter:expr, $code:ident, $only:expr) => {
        $emitter.push(iced_x86::Instruction::with1(iced_x86::Code::$code, $only))
    };
    ($emitter:expr, $code:ident, $first:expr, $second:expr) => {
        $emitter.push(iced_x86::Instruction::with2(
            iced_x86::Code::$code,
            $first,
            $second,
        ))
    };
}
pub(super) use emit;

/// Stands for the next [`Emitter::refer_to`].
pub fn unresolved() -> MemoryOperand {
    MemoryOperand::with_base_displ(iced_x86::Register::RIP, 0)
}

impl Emitter {
    pub fn new() -> Self {
        Self {
            buffer: Buffer::default(),
            encoder: Encoder::new(64),
        }
    }

    pub fn push(&mut self, instruction: Result<Iced, IcedError>) {
        self.encoder
            .set_buffer(std::mem::take(&mut self.buffer.bytes));
        instruction
            .and_then(|instruction| self.encoder.encode(&instruction, 0))
            .expect("operands come from decoded instructions, so they encode");
        self.buffer.bytes = self.encoder.take_buffer();
    }

    /// Points the displacement that ends the last instruction at `target`.
    pub fn refer_to(&mut self, target: Target) {
        self.buffer.fixup(4, FixupKind::Relative32, target, -4);
    }

    pub fn displacement_to(&mut self, target: Target) {
        self.buffer.bytes.extend([0; 4]);
        self.refer_to(target);
    }

    pub fn jump(&mut self, target: Target) {
        self.branch(ALWAYS, target);
    }

    pub fn jump_if(&mut self, condition: Condition, target: Target) {
        self.branch(condition.0, target);
    }

    fn branch(&mut self, kind: u8, target: Target) {
        if let Target::Label(label) = target {
            self.buffer.branch(kind.into(), label);
        } else {
            branches::write_far_opcode(&mut self.buffer.bytes, kind);
            self.displacement_to(target);
        }
    }

    pub fn call(&mut self, target: Target) {
        self.buffer.bytes.push(0xE8);
        self.displacement_to(target);
    }

    pub fn call_through(&mut self, slot: Target) {
        emit!(self, Call_rm64, unresolved());
        self.refer_to(slot);
    }

    pub fn load_address(&mut self, register: Register, target: Target) {
        emit!(self, Lea_r64_m, iced(register), unresolved());
        self.refer_to(target);
    }

    pub fn copy_register(&mut self, to: Register, from: Register) {
        emit!(self, Mov_r64_rm64, iced(to), iced(from));
    }

    /// Moves the stack pointer down without touching the flags.
    pub fn reserve(&mut self, bytes: i32) {
        emit!(self, Lea_r64_m, iced(RSP), at(RSP, -bytes));
        self.buffer.spilled(bytes);
    }

    pub fn save(&mut self, registers: &[Register]) {
        for &register in registers {
            emit!(self, Push_r64, iced(register));
            self.buffer.spilled(8);
        }
    }

    pub fn restore(&mut self, registers: &[Register]) {
        for &register in registers.iter().rev() {
            emit!(self, Pop_r64, iced(register));
            self.buffer.spilled(-8);
        }
    }

    /// Runs `body` below the red zone, with `registers` and perhaps the flags saved around it.
    pub fn with_saved(
        &mut self,
        registers: &[Register],
        flags: bool,
        body: impl FnOnce(&mut Self),
    ) {
        self.reserve(RED_ZONE);
        if flags {
            emit!(self, Pushfq);
            self.buffer.spilled(8);
        }
        self.save(registers);
        body(self);
        self.restore(registers);
        if flags {
            emit!(self, Popfq);
            self.buffer.spilled(-8);
        }
        self.reserve(-RED_ZONE);
    }

    /// The program's `operand`, allowing for what has been spilled since.
    pub fn rebased(&self, mut operand: Operand) -> Operand {
        if operand.base == Some(RSP) {
            operand.displacement += self.buffer.frame().spilled;
        }
        operand
    }

    /// Keeps the status flags in `ax`, which is much cheaper than `pushf` and `popf`.
    pub fn flags_to_rax(&mut self, overflow: bool) {
        emit!(self, Lahf);
        if overflow {
            emit!(self, Seto_rm8, iced_x86::Register::AL);
        }
    }

    pub fn flags_from_rax(&mut self, overflow: bool) {
        if overflow {
            // 1 - (-127) overflows, and 0 - (-127) does not.
            self.push(Iced::with2(Code::Cmp_AL_imm8, iced_x86::Register::AL, 0x81));
        }
        emit!(self, Sahf);
    }

    pub fn finish(self) -> Assembled {
        self.buffer.finish::<Jumps>()
    }
}
