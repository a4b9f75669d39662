//! Re-encodes the program's own instructions at their new place.

use iced_x86::{Code, Instruction as Iced, Mnemonic, OpKind};
use weavec_loader::address_map::RunKind;

use super::branches::{self, ABOVE_OR_EQUAL, BELOW, NOT_EQUAL};
use super::check::{self, Selection};
use super::decode::Decoder;
use super::emitter::{Emitter, emit, unresolved};
use super::labels::LabelTable;
use super::registers::*;
use super::value::Tested;
use super::{RED_ZONE, access, frame, irregular};
use crate::buffer::{Assembled, Buffer, FixupKind, Label, Target};
use crate::{
    Address, Assembler, Check, DispatchGuard, Flow, FrameStep, Instruction, Memory, Register,
    RegisterSet, TableLoad, translation,
};

pub struct FunctionAssembler<'a> {
    decoder: Decoder<'a>,
    out: Emitter,
    /// Cold code, which goes after the function's body.
    selections: Vec<Selection>,
    labels: Option<LabelTable>,
}

impl<'a> FunctionAssembler<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self {
            decoder: Decoder::new(memory),
            out: Emitter::new(),
            selections: Vec::new(),
            labels: None,
        }
    }

    /// The ends correspond, so that return addresses map back exactly.
    fn start_call_run(&mut self, call: &Instruction, length: usize) {
        self.out
            .buffer
            .start_run(call.end().offset(-(length as i64)), RunKind::Copied);
    }

    /// The word that `callee` jumps through, if that is all that it does, as an import's stub.
    fn slot_behind(&mut self, callee: Address) -> Option<Address> {
        let mut first = self.decoder.raw(callee);
        if first.mnemonic() == Mnemonic::Endbr64 {
            first = self.decoder.raw(Address(first.next_ip()));
        }
        let is_stub = first.code() == Code::Jmp_rm64
            && first.memory_base() == iced_x86::Register::RIP
            && !first.has_segment_prefix();
        is_stub.then(|| Address(first.ip_rel_memory_address()))
    }

    fn guard_dispatch(&mut self, table: &TableLoad) {
        let TableLoad {
            dispatch,
            guard,
            otherwise,
            ..
        } = *table;
        self.out.buffer.start_run(dispatch.load, RunKind::Inserted);
        if let (Some(register), Some(value)) = (dispatch.base, guard.base) {
            emit!(self.out, Cmp_r64_rm64, iced(register), unresolved());
            self.out.refer_to(Target::PointerTo(value));
            self.out.jump_if(NOT_EQUAL, Target::Label(otherwise));
        }
        if let Some(count) = guard.count {
            let code = if count < 0x80 {
                Code::Cmp_rm64_imm8
            } else {
                Code::Cmp_rm64_imm32
            };
            self.out
                .push(Iced::with2(code, iced(dispatch.index), count as i32));
            self.out.jump_if(ABOVE_OR_EQUAL, Target::Label(otherwise));
        }
    }
}

/// Puts the target of `jump` in `rax`, whatever has been spilled since.
fn load_jump_target(out: &mut Emitter, jump: &Instruction, mut raw: Iced) {
    raw.set_op1_kind(raw.op0_kind());
    raw.set_op1_register(raw.op0_register());
    raw.set_op0_kind(OpKind::Register);
    raw.set_op0_register(iced(RAX));
    raw.set_code(Code::Mov_r64_rm64);
    read_jump_operand(out, jump, raw);
}

fn push_jump_target(out: &mut Emitter, jump: &Instruction, mut raw: Iced) {
    raw.set_code(Code::Push_rm64);
    read_jump_operand(out, jump, raw);
    out.buffer.spilled(8);
}

/// `reader` has the operand of `jump`.
fn read_jump_operand(out: &mut Emitter, jump: &Instruction, mut reader: Iced) {
    reader.set_has_repne_prefix(false);
    if reader.memory_base() == iced(RSP) {
        let spilled = out.buffer.frame().spilled.into();
        reader
            .set_memory_displacement64(reader.memory_displacement64().wrapping_add_signed(spilled));
        reader.set_memory_displ_size(8);
    } else if jump.reference.is_some() {
        reader.set_memory_displacement64(0);
    }
    out.push(Ok(reader));
    (jump.reference).inspect(|&slot| out.refer_to(Target::Original(slot)));
}

fn copy(out: &mut Emitter, decoder: &mut Decoder, instruction: &Instruction) {
    let buffer = &mut out.buffer;
    buffer.start_run(instruction.address, RunKind::Copied);
    buffer.bytes.extend_from_slice(decoder.bytes(instruction));
    if let Some(target) = instruction.reference {
        let field = decoder.fields(instruction.address).displacement_offset();
        let back = u32::from(instruction.length) - field as u32;
        buffer.fixup(
            back,
            FixupKind::Relative32,
            Target::Original(target),
            -i64::from(back),
        );
    }
}

impl Assembler for FunctionAssembler<'_> {
    fn buffer(&mut self) -> &mut Buffer {
        &mut self.out.buffer
    }

    fn begin(&mut self, instructions: &[Instruction], labels: &[Label], likely: &[usize]) {
        let likely = likely
            .iter()
            .map(|&it| (instructions[it].address, labels[it]));
        self.labels = LabelTable::new(likely.collect());
    }

    fn copy(&mut self, instruction: &Instruction) {
        copy(&mut self.out, &mut self.decoder, instruction);
    }

    fn copy_displaced(&mut self, instruction: &Instruction, by: i32) {
        let mut raw = self.decoder.raw(instruction.address);
        raw.set_memory_displacement64(raw.memory_displacement64().wrapping_add_signed(by.into()));
        raw.set_memory_displ_size(1);
        let start = self.out.buffer.bytes.len();
        self.out.push(Ok(raw));
        let bytes = self.out.buffer.bytes.split_off(start);
        if instruction.flow.is_call() {
            self.start_call_run(instruction, bytes.len());
        } else if bytes.len() == instruction.length.into() {
            self.out
                .buffer
                .start_run(instruction.address, RunKind::Copied);
        } else {
            self.out
                .buffer
                .start_run(instruction.address, RunKind::Inserted);
        }
        self.out.buffer.bytes.extend(bytes);
    }

    fn frame_step(&mut self, step: &FrameStep, dead: RegisterSet) {
        frame::emit(&mut self.out, step, dead);
    }

    fn redirect(&mut self, instruction: &Instruction, target: Target) {
        if let Flow::Call(callee) = instruction.flow
            && let Some(slot) = self.slot_behind(callee)
        {
            self.start_call_run(instruction, 6);
            return self.out.call_through(Target::Original(slot));
        }
        if instruction.flow.is_call() {
            self.start_call_run(instruction, 5);
            return self.out.call(target);
        }
        self.out
            .buffer
            .start_run(instruction.address, RunKind::Inserted);
        if let Flow::Jump(_) = instruction.flow {
            return self.out.jump(target);
        }
        let raw = self.decoder.raw(instruction.address);
        let bytes = self.decoder.bytes(instruction);
        if let Some(condition) = branches::condition(&raw) {
            self.out.jump_if(condition, target);
        } else if raw.mnemonic() == Mnemonic::Xbegin {
            self.out.buffer.bytes.extend(&bytes[..bytes.len() - 4]);
            self.out.displacement_to(target);
        } else {
            // `loop` and `jrcxz` have only a short form, so they hop: taken; jmp over; jmp target.
            self.out.buffer.bytes.extend(&bytes[..bytes.len() - 1]);
            self.out.buffer.bytes.extend([2, 0xEB, 5, 0xE9]);
            self.out.displacement_to(target);
        }
    }

    fn jump(&mut self, target: Target) {
        self.out.jump(target);
    }

    fn check(&mut self, check: &Check, dead: RegisterSet) {
        let is_aligned =
            check.shape.size > 16 && access::needs_alignment(&self.decoder.raw(check.origin));
        self.selections
            .extend(check::emit(&mut self.out, check, is_aligned, dead));
    }

    fn copy_tested(&mut self, instructions: &[Instruction], check: &Check, dead: [RegisterSet; 2]) {
        let (load, decoder) = (&instructions[0], &mut self.decoder);
        let Some(tested) = Tested::choose(decoder, instructions, &check.shape, dead) else {
            self.check(check, dead[0]);
            return self.copy(load);
        };
        let raw = decoder.raw(load.address);
        tested.emit(&mut self.out, raw, check, |out| copy(out, decoder, load));
    }

    fn copy_checked(&mut self, instruction: &Instruction, dead: RegisterSet) {
        let raw = self.decoder.raw(instruction.address);
        self.out
            .buffer
            .start_run(instruction.address, RunKind::Inserted);
        if irregular::is_search(&raw) {
            return irregular::search(&mut self.out, &raw, self.decoder.bytes(instruction));
        }
        if let Some(access) = &instruction.access {
            irregular::check(&mut self.out, &raw, access, dead);
        }
        self.copy(instruction);
    }

    fn translate_jump(&mut self, instruction: &Instruction, dead: RegisterSet) {
        let keeps_flags = !dead.includes(RegisterSet::FLAGS);
        self.out
            .buffer
            .start_run(instruction.address, RunKind::Inserted);
        let raw = self.decoder.raw(instruction.address);
        if let Some(labels) = self.labels.as_mut().filter(|_| !keeps_flags) {
            labels.jump(&mut self.out, |out| load_jump_target(out, instruction, raw));
        }
        self.out.reserve(RED_ZONE);
        push_jump_target(&mut self.out, instruction, raw);
        self.out.call(Target::Translator { keeps_flags });
        self.out.buffer.spilled(-RED_ZONE - 8);
        if !keeps_flags {
            let untranslated = self.out.buffer.new_label();
            self.out
                .jump_if(BELOW.negated(), Target::Label(untranslated));
            emit!(self.out, Jmp_rm64, iced(translation::SCRATCH));
            self.out.buffer.bind(untranslated);
        }
        self.copy(instruction);
    }

    fn load_from_table(
        &mut self,
        load: &Instruction,
        table: &TableLoad,
        dead: RegisterSet,
    ) -> bool {
        if table.guard != DispatchGuard::default() && !dead.includes(RegisterSet::FLAGS) {
            return false;
        }
        self.guard_dispatch(table);
        let mut raw = self.decoder.raw(load.address);
        let addend = Address(raw.memory_displacement64()) - table.original;
        raw.set_memory_displ_size(8);
        self.out.buffer.start_run(load.address, RunKind::Inserted);
        self.out.push(Ok(raw));
        self.out
            .buffer
            .fixup(4, FixupKind::Absolute32, table.copy, addend);
        true
    }

    fn set_address(&mut self, register: Register, address: Address) {
        self.out.load_address(register, Target::Original(address));
    }

    fn set_constant(&mut self, register: Register, value: i32) {
        emit!(self.out, Mov_rm64_imm32, iced(register), value);
    }

    fn finish(mut self) -> Assembled {
        for selection in &self.selections {
            selection.emit(&mut self.out);
        }
        self.labels.inspect(|labels| labels.emit(&mut self.out));
        self.out.finish()
    }
}
