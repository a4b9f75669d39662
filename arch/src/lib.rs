//! Instruction sets: decoding, describing, re-encoding, and emitting checks.
//!
//! The rewriter sees instructions only as the [`Instruction`] model, and asks for code only
//! through [`Architecture`] and [`Assembler`]. Nothing here knows a file format.

pub mod aarch64;
mod address;
pub mod buffer;
mod instruction;
mod register;
mod request;
mod usage;
pub mod x86_64;

pub use address::Address;
pub use instruction::{
    Access, AccessForm, Condition, Extension, Flow, Instruction, Operand, Operation, Role,
};
pub use register::{Register, RegisterSet};
pub use request::{
    Check, Dispatch, DispatchGuard, Filter, FrameStep, Routine, Shape, StackAllocation,
    TableFormat, TableLoad, VaListField, translation,
};

use buffer::{Assembled, Buffer, Label, OutOfRange, Target};

/// The bytes of a program, by address.
pub trait Memory: Sync {
    /// From `address` to the end of its segment; empty where the file holds nothing.
    fn bytes_from(&self, address: Address) -> &[u8];
}

pub trait Decode {
    /// `None` for bytes that are no instruction.
    fn decode(&mut self, address: Address) -> Option<Instruction>;

    /// Recognises a jump through a table. `trace` ends with an indirect jump, and is the only
    /// known way to reach it.
    fn find_dispatch(&mut self, trace: &[Instruction]) -> Option<Dispatch>;

    /// Recognises an `alloca` in a straight `trace`, whose instruction at `write` sets the stack
    /// pointer.
    fn find_allocation(&mut self, trace: &[Instruction], write: usize) -> Option<StackAllocation>;
}

/// Writes the guarded copy of one function. Every method leaves the program's state as the
/// original instructions would, apart from the registers and flags that it is told are `dead`.
pub trait Assembler {
    fn buffer(&mut self) -> &mut Buffer;

    /// Says what is about to be copied, and the label that each instruction's copy will have.
    /// `likely` are the indices of those that a translated jump is likely to go to.
    fn begin(&mut self, instructions: &[Instruction], labels: &[Label], likely: &[usize]);

    /// Any instruction with no direct target.
    fn copy(&mut self, instruction: &Instruction);

    /// The instruction, with `by` added to the displacement of its memory operand.
    fn copy_displaced(&mut self, instruction: &Instruction, by: i32);

    fn frame_step(&mut self, step: &FrameStep, dead: RegisterSet);

    /// A direct jump, branch or call, sent to `target`.
    fn redirect(&mut self, instruction: &Instruction, target: Target);

    fn jump(&mut self, target: Target);

    /// Checks an access of [`AccessForm::Plain`].
    fn check(&mut self, check: &Check, dead: RegisterSet);

    /// Copies the first of `instructions`, a load, with its check of [`Filter::Value`]. The rest
    /// show what the value is for. `dead` is for before the load and after it, and holds the flags
    /// if [`Architecture::PROBE_CHANGES_FLAGS`].
    fn copy_tested(&mut self, instructions: &[Instruction], check: &Check, dead: [RegisterSet; 2]);

    /// Copies an instruction of [`AccessForm::Irregular`], with its checks.
    fn copy_checked(&mut self, instruction: &Instruction, dead: RegisterSet);

    /// An indirect jump that goes to the copy of its target, where there is one.
    fn translate_jump(&mut self, instruction: &Instruction, dead: RegisterSet);

    /// The load of a dispatch, reading the table's copy. False, with nothing written, if it cannot,
    /// and then the jump is translated.
    fn load_from_table(&mut self, load: &Instruction, table: &TableLoad, dead: RegisterSet)
    -> bool;

    /// Sets a register to an address in the image.
    fn set_address(&mut self, register: Register, address: Address);

    fn set_constant(&mut self, register: Register, value: i32);

    fn finish(self) -> Assembled;
}

/// How to unwind from the fixed-size stubs and thunks, as DWARF expressions.
pub struct StubUnwinding {
    pub stub_cfa: Vec<u8>,
    pub stub_return_address: Vec<u8>,
    pub thunk_cfa: Vec<u8>,
    /// Where a thunk's return address lies, from its CFA, unless it is in its register.
    pub thunk_return_offset: Option<i32>,
}

/// The calling convention, in DWARF's register numbers.
pub struct Convention {
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    pub return_address_column: u16,
    /// What a call pushes: the CFA's distance from the stack pointer on entry.
    pub entry_stack_depth: i64,
    /// Registers that may hold something on entry to a compiled function.
    pub arguments: RegisterSet,
    /// The registers of the integer arguments, in order.
    pub argument_order: &'static [Register],
    pub callee_saved: RegisterSet,
    /// The bytes under the stack pointer that a function may use without claiming them.
    pub red_zone: i64,
    /// What a linker may change on the way to any function, so that no compiler keeps a value there.
    pub veneer_scratch: RegisterSet,
}

pub trait Architecture {
    const CONVENTION: Convention;
    /// Every instruction's address is a multiple of this, and none is shorter.
    const INSTRUCTION_ALIGNMENT: u8;
    /// The most padding that is worth putting before a loop.
    const LOOP_PADDING: u32;
    /// Whether a check is cheaper where the flags are dead.
    const PROBE_CHANGES_FLAGS: bool;
    /// Whether each reference to data shows in one instruction, and not as a shared base that
    /// offsets are added to.
    const NAMES_DATA_DIRECTLY: bool;
    /// The lengths of the near and the far jump that redirect an entry point.
    const ENTRY_JUMP_SIZES: [usize; 2];
    /// The size and alignment of a stub.
    const STUB_SIZE: usize;
    const THUNK_SIZE: usize;
    /// Fills the gaps between functions, and traps if it is run.
    const FILLER: u8;

    fn decoder(memory: &dyn Memory) -> impl Decode;

    /// Where `va_start` puts the address that `instructions[formed]` computes, if it does.
    fn va_list_field(instructions: &[Instruction], formed: usize) -> Option<VaListField>;

    fn assembler(memory: &dyn Memory) -> impl Assembler;

    /// A jump of `code`'s length, one of [`Self::ENTRY_JUMP_SIZES`].
    fn write_entry_jump(code: &mut [u8], at: Address, to: Address) -> Result<(), OutOfRange>;

    /// What a probe jumps to: it calls `thunk` and goes on at `resume`.
    fn write_stub(
        code: &mut [u8],
        at: Address,
        thunk: Address,
        resume: Address,
    ) -> Result<(), OutOfRange>;

    /// Passes the address of an access of `shape` to the function that `slot` points to.
    fn write_thunk(
        code: &mut [u8],
        at: Address,
        shape: &Shape,
        slot: Address,
    ) -> Result<(), OutOfRange>;

    fn stub_unwinding() -> StubUnwinding;

    /// `None` for one that its code never refers to.
    fn routine(routine: &Routine) -> Option<Assembled>;
}
