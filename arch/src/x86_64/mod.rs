//! x86-64, on iced-x86.

mod access;
mod assembler;
mod branches;
mod check;
mod decode;
mod dispatch;
mod emitter;
mod frame;
mod idioms;
mod irregular;
mod labels;
mod registers;
mod routines;
mod stubs;
mod value;

use weavec_loader::abi::x86_64_stub;

use crate::buffer::{Assembled, OutOfRange};
use crate::{
    Address, Architecture, Assembler, Convention, Decode, Instruction, Memory, RegisterSet,
    Routine, Shape, StubUnwinding, VaListField,
};
use registers::*;

const RED_ZONE: i32 = 128;

pub struct X86_64;

impl Architecture for X86_64 {
    const CONVENTION: Convention = Convention {
        stack_pointer: RSP,
        frame_pointer: RBP,
        return_address_column: 16,
        entry_stack_depth: 8,
        arguments: RegisterSet::of(&[RDI, RSI, RDX, RCX, R8, R9, R10, RSP]),
        argument_order: &[RDI, RSI, RDX, RCX, R8, R9],
        red_zone: RED_ZONE as i64,
        callee_saved: RegisterSet::of(&[RBX, RBP, R12, R13, R14, R15, RSP]),
        veneer_scratch: RegisterSet::EMPTY,
    };
    const INSTRUCTION_ALIGNMENT: u8 = 1;
    /// As much as compilers allow.
    const LOOP_PADDING: u32 = 10;
    const PROBE_CHANGES_FLAGS: bool = true;
    const NAMES_DATA_DIRECTLY: bool = true;
    const ENTRY_JUMP_SIZES: [usize; 2] = [2, 5];
    const STUB_SIZE: usize = x86_64_stub::SIZE;
    const THUNK_SIZE: usize = x86_64_stub::SIZE;
    const FILLER: u8 = 0xCC;

    fn decoder(memory: &dyn Memory) -> impl Decode {
        decode::Decoder::new(memory)
    }

    fn va_list_field(instructions: &[Instruction], formed: usize) -> Option<VaListField> {
        idioms::va_list_field(instructions, formed)
    }

    fn assembler(memory: &dyn Memory) -> impl Assembler {
        assembler::FunctionAssembler::new(memory)
    }

    fn write_entry_jump(code: &mut [u8], at: Address, to: Address) -> Result<(), OutOfRange> {
        stubs::write_jump(code, at, to)
    }

    fn write_stub(
        code: &mut [u8],
        at: Address,
        thunk: Address,
        resume: Address,
    ) -> Result<(), OutOfRange> {
        stubs::write_stub(code, at, thunk, resume)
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
        Some(routines::assemble(routine))
    }
}
