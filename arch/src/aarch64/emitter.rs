//! Appends instructions of our own to a buffer. None changes the flags.

use weavec_loader::abi::Entry;
use weavec_loader::abi::aarch64_stub::{ARGUMENT_AT, FRAME, LINK_AT};

use super::branches::{self, Jumps};
use super::encode::{self, Indexing, Transfer};
use super::word::*;
use crate::buffer::{Assembled, Buffer, FixupKind, FrameMark, Target};
use crate::{Operand, Register, RegisterSet};

#[derive(Default)]
pub struct Emitter {
    pub buffer: Buffer,
}

/// Registers to work in, best first. Unwinders may read the frame pointer and the link register
/// at any time, and some platforms keep `x18` for themselves.
pub fn candidates(other_than: RegisterSet) -> impl Iterator<Item = Register> + Clone {
    let all = [16, 17].into_iter().chain((0..16).rev()).chain(19..29);
    all.map(x).filter(move |&it| !other_than.contains(it))
}

pub fn two_candidates(other_than: RegisterSet) -> [Register; 2] {
    let mut free = candidates(other_than);
    [(); 2].map(|()| free.next().expect("no instruction names so many"))
}

impl Emitter {
    pub fn push(&mut self, word: impl Into<Option<Word>>) {
        let word = word.into().expect("its immediate was chosen to fit");
        self.buffer.bytes.extend(word.0.to_le_bytes());
    }

    pub fn push_naming(&mut self, word: impl Into<Option<Word>>, kind: FixupKind, target: Target) {
        self.push(word);
        self.buffer.fixup(4, kind, target, 0);
    }

    pub fn jump(&mut self, target: Target) {
        self.push_naming(encode::JUMP, FixupKind::Branch, target);
    }

    pub fn call(&mut self, target: Target) {
        self.push_naming(encode::CALL, FixupKind::Branch, target);
    }

    /// A conditional branch.
    pub fn branch(&mut self, branch: Word, target: Target) {
        if let Target::Label(label) = target {
            self.buffer.branch(branch.0, label);
        } else {
            self.push(branches::skip_unless(branch));
            self.jump(target);
        }
    }

    pub fn load_address(&mut self, to: Register, target: Target) {
        self.push_naming(encode::page_address(to), FixupKind::Page, target);
        self.push_naming(encode::add_immediate(to, to, 0), FixupKind::InPage, target);
    }

    /// Loads the word at `slot`.
    pub fn load_pointer(&mut self, to: Register, slot: Target) {
        self.push_naming(encode::page_address(to), FixupKind::Page, slot);
        self.push_naming(Transfer::load(to).at(to, 0), FixupKind::WordInPage, slot);
    }

    pub fn set(&mut self, to: Register, value: i32) {
        if let Some(word) = encode::set(to, value.into()) {
            return self.push(word);
        }
        let sign = i64::from(value >> 31) << 16;
        self.push(encode::set(to, sign | i64::from(value as u16)));
        self.push(encode::insert(to, 1, (value >> 16) as u16));
    }

    pub fn add(&mut self, to: Register, mut from: Register, amount: i32) {
        let mut rest = i64::from(amount);
        while rest != 0 || from != to {
            let step = match rest.abs() {
                size @ ..0x1000 => size,
                size => size.min(0xFF_F000) & !0xFFF,
            } * rest.signum();
            self.push(encode::add_immediate(to, from, step));
            (from, rest) = (to, rest - step);
        }
    }

    pub fn address(&mut self, to: Register, operand: Operand) {
        let mut base = operand.base.expect("every arm64 operand has a base");
        if let Some(index) = operand.index {
            let (extension, scale) = (operand.extension, operand.scale);
            self.push(encode::add_index(to, base, index, extension, scale));
            base = to;
        }
        self.add(to, base, operand.displacement);
    }

    /// Makes the access, with its address in `scratch` if it cannot be said in one instruction.
    pub fn transfer(&mut self, transfer: Transfer, operand: Operand, scratch: Register) {
        let direct = operand.base.and_then(|base| match operand.index {
            None => transfer.at(base, operand.displacement.into()),
            Some(index) if (operand.scale, operand.displacement) == (1, 0) => {
                transfer.indexed(base, index, operand.extension)
            }
            Some(_) => None,
        });
        if direct.is_some() {
            return self.push(direct);
        }
        let near = Some(operand.displacement & 0xFFF)
            .filter(|&near| transfer.at(scratch, near.into()).is_some())
            .unwrap_or(0);
        let far = Operand {
            displacement: operand.displacement - near,
            ..operand
        };
        self.address(scratch, far);
        self.push(transfer.at(scratch, near.into()));
    }

    /// Moves the stack pointer down, for a while.
    pub fn reserve(&mut self, bytes: i32) {
        self.add(SP, SP, -bytes);
        self.buffer.spilled(bytes);
    }

    pub fn save(&mut self, registers: [Register; 2]) {
        self.push(encode::pair(false, registers, Indexing::Before, -16));
        self.buffer.spilled(16);
    }

    pub fn restore(&mut self, registers: [Register; 2]) {
        self.push(encode::pair(true, registers, Indexing::After, 16));
        self.buffer.spilled(-16);
    }

    /// Runs `body` with a register that is not `in_use`: a `dead` one, or else one that it saves.
    pub fn with_scratch(
        &mut self,
        in_use: RegisterSet,
        dead: RegisterSet,
        body: impl FnOnce(&mut Self, Register),
    ) {
        if let Some(scratch) = candidates(in_use | !dead).next() {
            return body(self, scratch);
        }
        let saved = two_candidates(in_use);
        self.save(saved);
        body(self, saved[0]);
        self.restore(saved);
    }

    /// Runs `body` in the frame that the runtime's entry points expect.
    pub fn with_frame(&mut self, body: impl FnOnce(&mut Self)) {
        let (outer, size) = (self.buffer.frame(), FRAME as i32);
        let pair = |loads, how, by: i32| encode::pair(loads, [IP0, LR], how, by.into());
        self.push(pair(false, Indexing::Before, -size));
        self.buffer.set_frame(FrameMark {
            spilled: outer.spilled + size,
            link_depth: Some(outer.spilled + size - LINK_AT as i32),
            ..outer
        });
        body(self);
        self.push(pair(true, Indexing::After, size));
        self.buffer.set_frame(outer);
    }

    /// `arguments` sets `x0` and `x1`, and may change `x16` and `x30`.
    pub fn call_runtime(&mut self, entry: Entry, arguments: impl FnOnce(&mut Self)) {
        let pair = |loads| encode::pair(loads, [x(0), x(1)], Indexing::Offset, ARGUMENT_AT as i64);
        self.with_frame(|out| {
            out.push(pair(false));
            arguments(out);
            out.load_pointer(IP0, Target::Import(entry));
            out.push(encode::call_through(IP0));
            out.push(pair(true));
        });
    }

    /// The program's `operand`, allowing for what has been spilled since.
    pub fn rebased(&self, mut operand: Operand) -> Operand {
        if operand.base == Some(SP) {
            operand.displacement += self.buffer.frame().spilled;
        }
        operand
    }

    pub fn finish(self) -> Assembled {
        self.buffer.finish::<Jumps>()
    }
}
