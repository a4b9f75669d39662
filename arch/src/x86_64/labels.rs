//! A short way from an indirect jump to a label whose address the program holds, as the bytecode
//! of a threaded interpreter does.
//!
//! The jump looks its target up in a table that has an entry for each byte from the first such
//! label to the last. It goes through `rax` to a landing, which gives `rax` back. Unlike the
//! translator's, that way is always predicted.

use iced_x86::Register::EAX;
use weavec_loader::address_map::RunKind;

use super::RED_ZONE;
use super::branches::{ABOVE_OR_EQUAL, EQUAL};
use super::emitter::{Emitter, emit};
use super::registers::*;
use crate::Address;
use crate::buffer::{FixupKind, Label, Target};

const LONGEST_SPAN: i64 = 1 << 18;

pub struct LabelTable {
    /// Each label's address and its copy, in order.
    labels: Vec<(Address, Label)>,
    span: i32,
    /// Set by the first jump that uses it: its start, and how far redzones have grown the frame.
    used: Option<(Label, i32)>,
}

impl LabelTable {
    pub fn new(labels: Vec<(Address, Label)>) -> Option<Self> {
        let span = labels.last()?.0 - labels.first()?.0 + 1;
        (span <= LONGEST_SPAN).then_some(Self {
            labels,
            span: span as i32,
            used: None,
        })
    }

    /// Falls through, with only the flags changed, unless the target is one of the labels.
    /// `load_target` puts that in `rax`.
    pub fn jump(&mut self, out: &mut Emitter, load_target: impl FnOnce(&mut Emitter)) {
        let grown = out.buffer.frame().grown;
        let (start, at_landings) =
            *(self.used).get_or_insert_with(|| (out.buffer.new_label(), grown));
        if grown != at_landings {
            return;
        }
        let other = out.buffer.new_label();
        out.with_saved(&[RAX, RCX], false, |out| {
            let saved = out.buffer.frame();
            load_target(out);
            out.load_address(RCX, Target::Original(self.labels[0].0));
            emit!(out, Sub_r64_rm64, iced(RAX), iced(RCX));
            emit!(out, Cmp_RAX_imm32, iced(RAX), self.span);
            out.jump_if(ABOVE_OR_EQUAL, Target::Label(other));
            out.load_address(RCX, Target::Label(start));
            emit!(
                out,
                Movsxd_r64_rm32,
                iced(RAX),
                indexed(Some(RCX), RAX, 4, 0)
            );
            emit!(out, Test_rm32_r32, EAX, EAX);
            out.jump_if(EQUAL, Target::Label(other));
            emit!(out, Add_r64_rm64, iced(RAX), iced(RCX));
            out.restore(&[RCX]);
            emit!(out, Jmp_rm64, iced(RAX));
            out.buffer.bind(other);
            out.buffer.set_frame(saved);
        });
    }

    /// The landings and the table, which go after the function's body.
    pub fn emit(&self, out: &mut Emitter) {
        let Some((start, grown)) = self.used else {
            return;
        };
        let mut landings = Vec::new();
        for &(address, copy) in &self.labels {
            let landing = out.buffer.new_label();
            landings.push(((address - self.labels[0].0) * 4, landing));
            out.buffer.bind(landing);
            out.buffer.start_run(address, RunKind::Inserted);
            out.buffer.mark_frame(address, grown);
            out.buffer.spilled(RED_ZONE + 8);
            out.restore(&[RAX]);
            out.reserve(-RED_ZONE);
            out.jump(Target::Label(copy));
        }
        out.buffer.align(u32::MAX);
        out.buffer.bind(start);
        let first = out.buffer.bytes.len();
        for (offset, landing) in landings {
            out.buffer.bytes.resize(first + offset as usize + 4, 0);
            (out.buffer).fixup(4, FixupKind::Relative32, Target::Label(landing), offset);
        }
    }
}
