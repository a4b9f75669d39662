//! Looks for poison in the value that an instruction loads, which saves reading it twice.
//!
//! A second read waits for the same cache miss, and one byte of a recent store is slow to come by.

use iced_x86::{Code, Instruction as Iced, Mnemonic, OpKind, Register as IcedRegister};
use weavec_loader::abi::POISON;
use weavec_loader::address_map::RunKind;

use super::branches::{ABOVE_OR_EQUAL, BELOW, EQUAL, LESS, SIGN};
use super::decode::Decoder;
use super::emitter::{Emitter, emit};
use super::registers::*;
use crate::buffer::Stub;
use crate::usage::{self, Clue};
use crate::{Check, Condition, Instruction, Operation, Register, RegisterSet, Shape};

/// Matches every value whose top byte is poison.
#[derive(Clone, Copy)]
enum Test {
    /// That byte has a name of its own.
    Byte(IcedRegister),
    /// Also matches any other negative word.
    Negative,
    /// Also matches anything else as far from zero.
    Beyond(Condition, i32),
    /// Takes `lowest` from the value, in `scratch`, and looks for less than `count`.
    Range {
        lowest: i32,
        count: i32,
        scratch: Register,
    },
}

/// One instruction, with the test of what it loads.
pub struct Tested {
    /// Holds the value when it is tested.
    value: Register,
    /// The instruction only loads, and needs no register put in place of its operand.
    is_move: bool,
    /// Takes over from the address register that the load overwrites.
    keeper: Option<Register>,
    test: Test,
}

impl Tested {
    /// For the first of `instructions`. `None` if a probe of memory is the better way.
    pub fn choose(
        decoder: &mut Decoder,
        instructions: &[Instruction],
        shape: &Shape,
        [dead_before, dead_after]: [RegisterSet; 2],
    ) -> Option<Self> {
        let (load, following) = instructions.split_first()?;
        let raw = decoder.raw(load.address);
        let in_use = load.reads | load.changes;
        let scratch_among = |dead: RegisterSet| {
            let mut candidates = [RAX].into_iter().chain(CALLER_SAVED.into_iter().rev());
            candidates.find(|&it| (dead - in_use).contains(it))
        };
        let (value, is_move) = match load.operation {
            Operation::Load { to } if to != RSP => (to, true),
            _ if is_arithmetic(&raw) => (scratch_among(dead_before)?, false),
            _ => return None,
        };
        let keeper = match shape.operand.registers().contains(value) {
            true => Some(scratch_among(dead_before)?),
            false => None,
        };
        let mut is_modest = || match is_move {
            true if raw.mnemonic() == Mnemonic::Movsxd => true,
            true => usage::is_modest(value, following, RDI, |user| {
                clue(&decoder.raw(user.address), shape.size)
            }),
            false => clue(&raw, shape.size) == Clue::Modest,
        };
        let is_signed = raw.mnemonic() == Mnemonic::Movsx;
        let lowest = match shape.size {
            2 if !is_signed => i32::from(POISON) << 8,
            size => i32::from(POISON.cast_signed()) << (8 * (size.min(4) - 1)),
        };
        let count = 1 << (8 * (shape.size.min(4) - 1));
        let test = match (shape.size, high_byte(value)) {
            (1, _) => Test::Byte(low_byte(value)),
            (2, Some(high)) => Test::Byte(high),
            (2, None) if !is_signed && is_modest() => Test::Beyond(ABOVE_OR_EQUAL, lowest),
            (4, _) if is_modest() => Test::Beyond(LESS, lowest + count),
            (8, _) if is_modest() => Test::Negative,
            (2 | 4, _) if is_move && keeper.is_none() => Test::Range {
                lowest,
                count,
                scratch: scratch_among(dead_after)?,
            },
            _ => return None,
        };
        Some(Self {
            value,
            is_move,
            keeper,
            test,
        })
    }

    /// `copy` writes the instruction as it is.
    pub fn emit(
        &self,
        out: &mut Emitter,
        mut raw: Iced,
        check: &Check,
        copy: impl FnOnce(&mut Emitter),
    ) {
        let Shape { operand, size, .. } = check.shape;
        out.buffer.start_run(check.origin, RunKind::Inserted);
        (self.keeper).inspect(|&keeper| out.copy_register(keeper, self.value));
        if self.is_move {
            copy(out);
        } else {
            let (code, to) = match size {
                1 => (Code::Movzx_r32_rm8, sized(self.value, 4)),
                2 => (Code::Movzx_r32_rm16, sized(self.value, 4)),
                4 => (Code::Mov_r32_rm32, sized(self.value, 4)),
                _ => (Code::Mov_r64_rm64, iced(self.value)),
            };
            out.push(Iced::with2(code, to, memory(operand, 0)));
        }

        out.buffer.start_run(check.origin, RunKind::Inserted);
        let found = self.test.emit(out, self.value);
        let operand = operand.renamed(self.value, self.keeper);
        let resume = out.buffer.new_label();
        let shape = Shape {
            operand,
            ..check.shape
        };
        let stub = out.buffer.add_stub(Stub { shape, resume });
        out.jump_if(found, stub);
        out.buffer.bind(resume);

        if !self.is_move {
            let position = u32::from(raw.op0_kind() != OpKind::Memory);
            raw.set_op_kind(position, OpKind::Register);
            raw.set_op_register(position, sized(self.value, size));
            raw.set_segment_prefix(IcedRegister::None);
            out.push(Ok(raw));
        }
    }
}

impl Test {
    /// Returns the condition that holds on a match.
    fn emit(self, out: &mut Emitter, value: Register) -> Condition {
        const _: () = assert!(POISON.cast_signed() < 0);
        match self {
            Self::Byte(byte) => {
                emit!(out, Cmp_rm8_imm8, byte, u32::from(POISON));
                EQUAL
            }
            Self::Negative => {
                emit!(out, Test_rm64_r64, iced(value), iced(value));
                SIGN
            }
            Self::Beyond(condition, limit) => {
                compare(out, value, limit);
                condition
            }
            Self::Range {
                lowest,
                count,
                scratch,
            } => {
                emit!(out, Lea_r32_m, sized(scratch, 4), at(value, -lowest));
                compare(out, scratch, count);
                BELOW
            }
        }
    }
}

fn compare(out: &mut Emitter, register: Register, with: i32) {
    match register {
        RAX => emit!(out, Cmp_EAX_imm32, sized(RAX, 4), with),
        _ => emit!(out, Cmp_rm32_imm32, sized(register, 4), with),
    }
}

/// Whether a general register can stand in for its memory operand, which it only reads.
fn is_arithmetic(raw: &Iced) -> bool {
    use Mnemonic::*;
    // These have no encoding beside the newer registers' low bytes.
    let has_high_byte = is_high_byte(raw.op0_register()) || is_high_byte(raw.op1_register());
    !has_high_byte && matches!(raw.mnemonic(), Cmp | Test | Add | Sub | And | Or | Xor)
}

/// What `user` suggests of an operand that was loaded as `size` bytes.
fn clue(user: &Iced, size: u8) -> Clue {
    use Mnemonic::*;
    // In a whole word, a small negative number looks like poison too.
    let smallest = if size == 8 { 0 } else { -0x100 };
    let constant = (user.op_count() == 2).then(|| user.try_immediate(1).ok());
    let constant = constant.flatten().map(|bits| bits as i32);
    let is_partial = user.op0_register().is_gpr() && user.op0_register().size() < size.into();
    match user.mnemonic() {
        Cmp | Add | Sub | Test | Inc | Dec if is_partial => Clue::None,
        Cmp | Add | Sub if constant.is_some_and(|it| (smallest..1 << 20).contains(&it)) => {
            Clue::Modest
        }
        Test if user.op0_kind() == OpKind::Register
            && user.op0_register() == user.op1_register() =>
        {
            Clue::Modest
        }
        Inc | Dec => Clue::Modest,
        Movsxd | Cdqe if size == 4 => Clue::Modest,
        Xor | Rol | Ror | Rorx | Bswap | Bsf | Bsr | Tzcnt | Lzcnt | Popcnt | Crc32 | Mul
        | Mulx | Adc | Sbb | Movq | Movd | Vmovq | Vmovd => Clue::Bits,
        _ => Clue::None,
    }
}
