//! The inline check: `cmp byte [last byte], POISON; je stub`.

use weavec_loader::abi::{MIN_REDZONE, POISON, Verb};
use weavec_loader::address_map::RunKind;

use super::branches::EQUAL;
use super::emitter::{Emitter, emit};
use super::registers::*;
use crate::buffer::{FrameMark, Label, Stub, Target};
use crate::{Address, Check, Condition, Filter, Operand, Register, RegisterSet, Shape};

/// The cold side of a check that counts only if its load is selected. The flags are in `ax`.
pub struct Selection {
    start: Label,
    condition: Condition,
    overflow: bool,
    stub: Target,
    resume: Label,
    origin: Address,
    frame: FrameMark,
}

impl Selection {
    pub fn emit(&self, out: &mut Emitter) {
        out.buffer.bind(self.start);
        out.buffer.start_run(self.origin, RunKind::Inserted);
        out.buffer.set_frame(self.frame);
        out.flags_from_rax(self.overflow);
        out.jump_if(self.condition, self.stub);
        out.jump(Target::Label(self.resume));
    }
}

/// `is_aligned` says that the access faults unless it is naturally aligned.
pub fn emit(
    out: &mut Emitter,
    check: &Check,
    is_aligned: bool,
    dead: RegisterSet,
) -> Option<Selection> {
    // An aligned load is bad only if all of it is. Otherwise no redzone may fit between two probes.
    let spacing = match is_aligned && check.shape.verb == Verb::Load {
        true => check.shape.size.into(),
        false => MIN_REDZONE as usize,
    };
    let operand = check.shape.operand;
    if dead.includes(RegisterSet::FLAGS) {
        return probe(out, check, operand, spacing, false);
    }
    out.buffer.start_run(check.origin, RunKind::Inserted);
    let overflow = !dead.includes(OVERFLOW);
    let mut selection = None;
    let mut probe_keeping_flags = |out: &mut Emitter, stash: Option<Register>| {
        stash.inspect(|&stash| out.copy_register(stash, RAX));
        out.flags_to_rax(overflow);
        selection = probe(
            out,
            check,
            out.rebased(operand.renamed(RAX, stash)),
            spacing,
            overflow,
        );
        out.buffer.start_run(check.origin, RunKind::Inserted);
        out.flags_from_rax(overflow);
        stash.inspect(|&stash| out.copy_register(RAX, stash));
    };

    let mut unused = CALLER_SAVED
        .into_iter()
        .filter(|&stash| !operand.registers().contains(stash));
    if (dead - operand.registers()).contains(RAX) {
        probe_keeping_flags(out, None);
    } else if let Some(stash) = unused.clone().find(|&stash| dead.contains(stash)) {
        probe_keeping_flags(out, Some(stash));
    } else {
        let stash = unused.next().expect("an operand has at most two registers");
        out.with_saved(&[stash], false, |out| probe_keeping_flags(out, Some(stash)));
    }
    selection
}

fn probe(
    out: &mut Emitter,
    check: &Check,
    operand: Operand,
    spacing: usize,
    overflow: bool,
) -> Option<Selection> {
    let resume = out.buffer.new_label();
    let stub = out.buffer.add_stub(Stub {
        shape: Shape {
            operand,
            ..check.shape
        },
        resume,
    });
    let selection = check.only_if.map(|condition| Selection {
        start: out.buffer.new_label(),
        condition,
        overflow,
        stub,
        resume,
        origin: check.origin,
        frame: out.buffer.frame(),
    });
    let cold = selection
        .as_ref()
        .map_or(stub, |selection| Target::Label(selection.start));

    out.buffer.start_run(check.origin, check.run_kind());
    match check.filter {
        Filter::None => out.jump(cold),
        Filter::Memory | Filter::Value => {
            for offset in (0..i32::from(check.shape.size)).rev().step_by(spacing) {
                emit!(
                    out,
                    Cmp_rm8_imm8,
                    memory(operand, offset),
                    u32::from(POISON)
                );
                out.jump_if(EQUAL, cold);
            }
        }
    }
    out.buffer.bind(resume);
    selection
}
