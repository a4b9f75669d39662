//! Re-encodes the program's own instructions at their new place.

use weavec_loader::address_map::RunKind;

use super::check::{self, Cold, Loaded};
use super::emitter::Emitter;
use super::encode::{self, Transfer};
use super::jumps::Pads;
use super::word::*;
use super::{decode, frame, irregular, memory};
use crate::buffer::{Assembled, Buffer, FixupKind, Label, Target};
use crate::{
    Address, Assembler, Check, Flow, FrameStep, Instruction, Memory, Operand, Operation, Register,
    RegisterSet, TableLoad,
};

pub struct FunctionAssembler<'a> {
    memory: &'a dyn Memory,
    out: Emitter,
    stubs: Vec<Cold>,
    pads: Option<Pads>,
}

impl<'a> FunctionAssembler<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self {
            memory,
            out: Emitter::default(),
            stubs: Vec::new(),
            pads: None,
        }
    }

    /// Starts a run for the instruction, and returns its word.
    fn start(&mut self, instruction: &Instruction, kind: RunKind) -> Word {
        self.out.buffer.start_run(instruction.address, kind);
        Word::at(self.memory, instruction.address).expect("it was decoded")
    }

    fn load_literal(&mut self, word: Word, literal: Address) {
        let Some(transfer) = Transfer::of_literal(word) else {
            return self.out.push(encode::NOP);
        };
        let loaded = word.register(RD).filter(|_| !memory::is_vector(word));
        let load = |out: &mut Emitter, base| {
            out.load_address(base, Target::Original(literal));
            out.push(transfer.at(base, 0));
        };
        match loaded {
            Some(loaded) => load(&mut self.out, loaded),
            None => (self.out).with_scratch(RegisterSet::EMPTY, RegisterSet::EMPTY, load),
        }
    }
}

impl Assembler for FunctionAssembler<'_> {
    fn buffer(&mut self) -> &mut Buffer {
        &mut self.out.buffer
    }

    fn begin(&mut self, instructions: &[Instruction], labels: &[Label], _: &[usize]) {
        self.pads = Pads::new(instructions, labels);
    }

    fn copy(&mut self, instruction: &Instruction) {
        let word = self.start(instruction, RunKind::Copied);
        let named = || decode::named_address(word, instruction.address);
        match instruction.reference {
            // By its distance, since the page stays even if the global at its start moves.
            _ if decode::is_page(word) => {
                let (here, distance) = (instruction.address, named() - instruction.address);
                self.out.push(word);
                (self.out.buffer).fixup(4, FixupKind::Page, Target::Original(here), distance);
            }
            _ if decode::is_address(word) => {
                self.start(instruction, RunKind::Inserted);
                self.out
                    .load_address(word.register_or_sp(RD), Target::Original(named()));
            }
            Some(literal) if memory::is_literal(word) => {
                self.start(instruction, RunKind::Inserted);
                self.load_literal(word, literal);
            }
            _ => self.out.push(word),
        }
    }

    fn copy_displaced(&mut self, instruction: &Instruction, by: i32) {
        let word = self.start(instruction, RunKind::Inserted);
        if let Operation::Compute { to, value } = instruction.operation {
            let displacement = value.displacement + by;
            let value = Operand {
                displacement,
                ..value
            };
            return self.out.address(to, value);
        }
        let offset = (instruction.access).map(|access| access.operand.displacement + by);
        if let Some(moved) = offset.and_then(|offset| encode::with_offset(word, offset.into())) {
            return self.out.push(moved);
        }
        let (base, in_use) = (
            word.register_or_sp(RN),
            instruction.reads | instruction.changes,
        );
        (self.out).with_scratch(in_use, RegisterSet::EMPTY, |out, scratch| {
            out.address(scratch, out.rebased(Operand::at(base, by)));
            out.push(word.with_register(RN, scratch));
        });
    }

    fn frame_step(&mut self, step: &FrameStep, dead: RegisterSet) {
        frame::emit(&mut self.out, step, dead);
    }

    fn redirect(&mut self, instruction: &Instruction, target: Target) {
        let word = self.start(instruction, RunKind::Copied);
        match instruction.flow {
            Flow::Call(_) => self.out.call(target),
            Flow::Jump(_) => self.out.jump(target),
            _ => self.out.branch(word, target),
        }
    }

    fn jump(&mut self, target: Target) {
        self.out.jump(target);
    }

    fn check(&mut self, check: &Check, dead: RegisterSet) {
        self.stubs
            .push(check::emit(&mut self.out, check, None, dead));
    }

    fn copy_tested(&mut self, instructions: &[Instruction], check: &Check, dead: [RegisterSet; 2]) {
        let loaded = Loaded::by(instructions, &check.shape);
        if loaded.is_none() {
            self.check(check, dead[0]);
        }
        self.copy(&instructions[0]);
        if loaded.is_some() {
            (self.stubs).push(check::emit(&mut self.out, check, loaded, dead[1]));
        }
    }

    fn copy_checked(&mut self, instruction: &Instruction, _dead: RegisterSet) {
        let word = self.start(instruction, RunKind::Inserted);
        if let Some(access) = &instruction.access {
            irregular::check(&mut self.out, word, access);
        }
        self.copy(instruction);
    }

    fn translate_jump(&mut self, instruction: &Instruction, dead: RegisterSet) {
        let word = self.start(instruction, RunKind::Inserted);
        if let (Some(pads), Some(target)) = (&mut self.pads, word.register(RN)) {
            pads.jump(&mut self.out, target, dead);
        }
        self.copy(instruction);
    }

    /// A function's pads serve all its tables.
    fn load_from_table(&mut self, _: &Instruction, _: &TableLoad, _: RegisterSet) -> bool {
        false
    }

    fn set_address(&mut self, register: Register, address: Address) {
        self.out.load_address(register, Target::Original(address));
    }

    fn set_constant(&mut self, register: Register, value: i32) {
        self.out.set(register, value);
    }

    fn finish(mut self) -> Assembled {
        self.stubs.iter().for_each(|stub| stub.emit(&mut self.out));
        self.pads.inspect(|pads| pads.emit(&mut self.out));
        self.out.finish()
    }
}
