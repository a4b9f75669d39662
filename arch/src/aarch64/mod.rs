//! arm64, on capstone.

mod assembler;
mod branches;
mod check;
mod decode;
mod disassembler;
mod emitter;
mod encode;
mod frame;
mod gather;
mod idioms;
mod integer;
mod irregular;
mod jumps;
mod memory;
mod scalable;
mod stubs;
#[cfg(test)]
mod tests;
mod word;

use crate::buffer::{Assembled, OutOfRange};
use crate::{
    Address, Architecture, Assembler, Convention, Decode, Instruction, Memory, RegisterSet,
    Routine, Shape, StubUnwinding, VaListField,
};
use word::*;

pub(crate) use encode::retarget;

pub struct Aarch64;

impl Architecture for Aarch64 {
    const CONVENTION: Convention = Convention {
        stack_pointer: SP,
        frame_pointer: FP,
        return_address_column: LR.0 as u16,
        entry_stack_depth: 0,
        arguments: RegisterSet::of(&[x(0), x(1), x(2), x(3), x(4), x(5), x(6), x(7), x(8), SP]),
        argument_order: &[x(0), x(1), x(2), x(3), x(4), x(5), x(6), x(7)],
        red_zone: 0,
        callee_saved: RegisterSet::of(&[
            x(19),
            x(20),
            x(21),
            x(22),
            x(23),
            x(24),
            x(25),
            x(26),
            x(27),
            x(28),
            FP,
            SP,
        ]),
        veneer_scratch: RegisterSet::of(&[IP0, IP1]),
    };
    const INSTRUCTION_ALIGNMENT: u8 = 4;
    const LOOP_PADDING: u32 = 0;
    const PROBE_CHANGES_FLAGS: bool = false;
    const NAMES_DATA_DIRECTLY: bool = false;
    const ENTRY_JUMP_SIZES: [usize; 2] = [4, 12];
    const STUB_SIZE: usize = 4;
    const THUNK_SIZE: usize = 32;
    const FILLER: u8 = 0;

    fn decoder(memory: &dyn Memory) -> impl Decode {
        decode::Decoder { memory }
    }

    fn va_list_field(instructions: &[Instruction], formed: usize) -> Option<VaListField> {
        idioms::va_list_field(instructions, formed)
    }

    fn assembler(memory: &dyn Memory) -> impl Assembler {
        assembler::FunctionAssembler::new(memory)
    }

    fn write_entry_jump(code: &mut [u8], at: Address, to: Address) -> Result<(), OutOfRange> {
        match code.len() {
            4 => stubs::write_jump(code, at, to),
            _ => stubs::write_far_jump(code, at, to),
        }
    }

    /// The rest of a stub lies with its function, where a probe's short branch reaches it.
    fn write_stub(
        code: &mut [u8],
        at: Address,
        thunk: Address,
        _resume: Address,
    ) -> Result<(), OutOfRange> {
        stubs::write_jump(code, at, thunk)
    }

    fn write_thunk(
        code: &mut [u8],
        at: Address,
        shape: &Shape,
        slot: Address,
    ) -> Result<(), OutOfRange> {
        stubs::write_thunk(code, at, shape, slot)
    }

    fn stub_unwinding() -> StubUnwinding {
        stubs::unwinding()
    }

    fn routine(routine: &Routine) -> Option<Assembled> {
        stubs::routine(routine)
    }
}
