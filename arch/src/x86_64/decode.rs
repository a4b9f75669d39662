//! Describes x86-64 instructions in the shared model.

use iced_x86::{
    Code, ConstantOffsets, DecoderOptions, FlowControl, Instruction as Iced, InstructionInfo,
    InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register as IcedRegister,
};

use super::registers::*;
use super::{access, branches, dispatch, idioms};
use crate::{
    Address, Decode, Dispatch, Flow, Instruction, Memory, Operand, Operation, RegisterSet, Role,
    StackAllocation,
};

pub struct Decoder<'a> {
    memory: &'a dyn Memory,
    /// Reads from `start` to the end of its segment.
    window: iced_x86::Decoder<'a>,
    start: Address,
    info: InstructionInfoFactory,
}

impl<'a> Decoder<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self {
            memory,
            window: iced_x86::Decoder::new(64, &[], DecoderOptions::NONE),
            start: Address(0),
            info: InstructionInfoFactory::new(),
        }
    }

    pub fn bytes(&self, instruction: &Instruction) -> &'a [u8] {
        &self.memory.bytes_from(instruction.address)[..instruction.length.into()]
    }

    pub fn raw(&mut self, address: Address) -> Iced {
        let position = (address - self.start) as usize;
        if position >= self.window.max_position() || self.window.set_position(position).is_err() {
            let bytes = self.memory.bytes_from(address);
            self.window = iced_x86::Decoder::new(64, bytes, DecoderOptions::NONE);
            self.start = address;
        }
        self.window.set_ip(address.0);
        self.window.decode()
    }

    fn raw_trace(&mut self, trace: &[Instruction]) -> Vec<Iced> {
        trace.iter().map(|step| self.raw(step.address)).collect()
    }

    /// Where the instruction keeps its displacement and immediates.
    pub fn fields(&mut self, address: Address) -> ConstantOffsets {
        let raw = self.raw(address);
        self.window.get_constant_offsets(&raw)
    }
}

impl Decode for Decoder<'_> {
    fn decode(&mut self, address: Address) -> Option<Instruction> {
        let raw = self.raw(address);
        let flow = flow(&raw)?;
        let info = self.info.info(&raw);
        let mut instruction = Instruction {
            address,
            length: raw.len() as u8,
            flow,
            role: role(&raw),
            reads: status_flags(raw.rflags_read()),
            values: RegisterSet::EMPTY,
            overwrites: RegisterSet::EMPTY,
            changes: status_flags(raw.rflags_modified()),
            access: access::describe(&raw, info),
            operation: operation(&raw),
            reference: raw
                .is_ip_rel_memory_operand()
                .then(|| Address(raw.ip_rel_memory_address())),
            immediate: immediate(&raw),
        };
        add_registers(&mut instruction, &raw, info);
        Some(instruction)
    }

    fn find_dispatch(&mut self, trace: &[Instruction]) -> Option<Dispatch> {
        dispatch::find(trace, &self.raw_trace(trace))
    }

    fn find_allocation(&mut self, trace: &[Instruction], write: usize) -> Option<StackAllocation> {
        idioms::allocation(trace, &self.raw_trace(trace), write)
    }
}

/// `None` for what cannot be moved: invalid bytes, and 16- and 32-bit relative forms.
fn flow(raw: &Iced) -> Option<Flow> {
    if raw.is_invalid()
        || raw.memory_base() == IcedRegister::EIP
        || raw.code() == Code::Xbegin_rel16
    {
        return None;
    }
    let target = Address(raw.near_branch_target());
    Some(match raw.flow_control() {
        FlowControl::UnconditionalBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Branch(target),
        FlowControl::XbeginXabortXend if raw.mnemonic() == Mnemonic::Xbegin => Flow::Branch(target),
        FlowControl::Call if raw.is_call_near() => Flow::Call(target),
        FlowControl::IndirectBranch if raw.code() == Code::Jmp_rm64 => Flow::IndirectJump,
        FlowControl::IndirectCall => Flow::IndirectCall,
        FlowControl::Return | FlowControl::IndirectBranch => Flow::Return,
        FlowControl::Exception => Flow::Trap,
        _ if matches!(raw.mnemonic(), Mnemonic::Int3 | Mnemonic::Hlt) => Flow::Trap,
        _ => Flow::Next,
    })
}

fn role(raw: &Iced) -> Role {
    use Mnemonic::*;
    match raw.mnemonic() {
        Nop | Int3 => Role::Padding,
        Endbr64 => Role::Landing,
        Syscall | Int | Mfence | Lfence | Pause | Xbegin | Xend => Role::Barrier,
        Xchg if raw.op0_kind() == OpKind::Memory => Role::Barrier,
        _ if raw.has_lock_prefix() => Role::Barrier,
        Hlt => Role::Ordinary,
        Retf | Iretd | Iret | Enter | Int1 | Xlatb | Loop | Loope | Loopne | Wait | Lodsb
        | Lodsd | Scasd | Sahf | Lahf | Popfq | Cmc | Stc | Clc | Std | Rcl | Rcr => Role::Unusual,
        // What zeroed bytes decode to.
        Add if raw.code() == Code::Add_rm8_r8 && raw.memory_base() == IcedRegister::RAX => {
            Role::Unusual
        }
        _ if raw.is_privileged() || raw.code() == Code::Retnq_imm16 => Role::Unusual,
        _ if raw.is_call_far_indirect() || raw.is_jmp_far_indirect() => Role::Unusual,
        _ => Role::Ordinary,
    }
}

fn add_registers(instruction: &mut Instruction, raw: &Iced, info: &InstructionInfo) {
    if !may_keep_flags(raw) {
        instruction.overwrites = instruction.changes;
    }
    for used in info.used_registers() {
        let Some(register) = general(used.register()) else {
            continue;
        };
        let access = used.access();
        if !matches!(access, OpAccess::Write | OpAccess::CondWrite) {
            instruction.reads |= register;
        }
        if !matches!(access, OpAccess::Read | OpAccess::CondRead) {
            instruction.changes |= register;
        }
        if matches!(access, OpAccess::Write | OpAccess::ReadWrite) && used.register().size() >= 4 {
            instruction.overwrites |= register;
        }
    }
    for position in
        (0..raw.op_count()).filter(|&position| raw.op_kind(position) == OpKind::Register)
    {
        if !matches!(
            info.op_access(position),
            OpAccess::None | OpAccess::Write | OpAccess::CondWrite
        ) {
            instruction.values |= general(raw.op_register(position));
        }
    }
    if matches!(raw.mnemonic(), Mnemonic::Syscall | Mnemonic::Int) {
        instruction.reads = RegisterSet::GENERAL;
        instruction.overwrites = RegisterSet::EMPTY;
        instruction.changes |= RAX;
    }
}

/// A shift by `cl` and a repeated comparison leave the flags alone when their count is zero.
fn may_keep_flags(raw: &Iced) -> bool {
    use Mnemonic::*;
    match raw.mnemonic() {
        Shl | Sal | Shr | Sar | Rol | Ror | Rcl | Rcr | Shld | Shrd => {
            raw.op_kind(raw.op_count() - 1) == OpKind::Register
        }
        _ => raw.is_string_instruction() && (raw.has_rep_prefix() || raw.has_repne_prefix()),
    }
}

fn immediate(raw: &Iced) -> Option<Address> {
    let last = raw.op_count().checked_sub(1)?;
    let wide = matches!(
        raw.op_kind(last),
        OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64
    );
    wide.then(|| Address(raw.immediate(last)))
}

fn operation(raw: &Iced) -> Operation {
    let register = |operand| Some(raw.op_register(operand)).filter(|used| used.size() >= 4);
    let (first, second) = (register(0).and_then(general), register(1).and_then(general));
    match (raw.code(), first) {
        (Code::Push_r64 | Code::Push_rm64 | Code::Pushq_imm8 | Code::Pushq_imm32, _) => {
            Operation::Push(first)
        }
        (Code::Pop_r64, _) => Operation::Pop(first),
        (Code::Or_rm64_imm8 | Code::Or_rm32_imm8, None) if raw.immediate8() == 0 => {
            Operation::Touch
        }
        (Code::And_rm64_imm8, Some(RSP)) if matches!(raw.immediate8to64(), -32 | -64 | -128) => {
            Operation::Realign(raw.immediate8().wrapping_neg())
        }
        (_, None) => Operation::Other,
        (Code::Mov_r64_rm64 | Code::Mov_RAX_moffs64, Some(to)) if is_canary(raw) => {
            Operation::Canary { to }
        }
        (Code::Lea_r64_m, Some(to)) if raw.is_ip_rel_memory_operand() => Operation::Constant { to },
        (Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 | Code::Mov_r64_imm64, Some(to)) => {
            Operation::Constant { to }
        }
        (_, Some(to)) => {
            if let Some(value) = computed(raw) {
                Operation::Compute { to, value }
            } else if let Some(when) = branches::condition(raw) {
                Operation::Select {
                    to,
                    from: second,
                    otherwise: Some(to),
                    when,
                }
            } else if raw.op1_kind() == OpKind::Memory && is_move(raw) {
                Operation::Load { to }
            } else {
                Operation::Other
            }
        }
    }
}

/// glibc keeps the stack protector's value at a fixed place in each thread's control block.
fn is_canary(raw: &Iced) -> bool {
    raw.segment_prefix() == IcedRegister::FS && raw.memory_displacement64() == 0x28
}

fn is_move(raw: &Iced) -> bool {
    matches!(
        raw.mnemonic(),
        Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsx | Mnemonic::Movsxd
    )
}

/// The 64-bit sum that the instruction leaves in its first operand.
fn computed(raw: &Iced) -> Option<Operand> {
    let itself = Operand::at(whole(raw.op0_register())?, 0);
    match raw.code() {
        Code::Lea_r64_m => access::operand(raw),
        Code::Mov_r64_rm64 | Code::Mov_rm64_r64 => Some(Operand::at(whole(raw.op1_register())?, 0)),
        Code::Add_r64_rm64 | Code::Add_rm64_r64 => {
            let index = whole(raw.op1_register()).filter(|&index| index != RSP)?;
            Some(Operand {
                index: Some(index),
                ..itself
            })
        }
        Code::Add_rm64_imm8 | Code::Add_rm64_imm32 | Code::Add_RAX_imm32 => {
            itself.moved(raw.immediate(1) as i64)
        }
        Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 | Code::Sub_RAX_imm32 => {
            itself.moved(-(raw.immediate(1) as i64))
        }
        Code::Inc_rm64 => itself.moved(1),
        Code::Dec_rm64 => itself.moved(-1),
        _ => None,
    }
}
