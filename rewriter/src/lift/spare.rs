//! Finds the registers that checks may use anywhere in a part.
//!
//! Compilers keep nothing in the linker's scratch registers across a call or a return, so a part
//! that does not name one can spare it. Assembly does keep values there (OpenSSL's has sums that go
//! from one subroutine to the next). Whatever reads such a value shows it, by reading before it
//! writes, and then nothing that may run while the value is on its way spares the register.

use weavec_arch::{Flow, Instruction, RegisterSet};

use super::Lifted;

/// What one part does with the linker's scratch registers.
#[derive(Default)]
pub struct ScratchUse {
    named: RegisterSet,
    /// It reads what other code left there.
    pub receives: bool,
}

impl ScratchUse {
    pub fn of(instructions: &[Instruction], scratch: RegisterSet) -> Self {
        let all = (instructions.iter()).map(|step| step.reads | step.changes);
        let named = all.fold(RegisterSet::EMPTY, |all, more| all | more) & scratch;
        Self {
            named,
            receives: named != RegisterSet::EMPTY && receives(instructions, named),
        }
    }
}

/// Whether any of `wanted` is live on entry or after a call.
fn receives(instructions: &[Instruction], wanted: RegisterSet) -> bool {
    let after_calls = (1..instructions.len()).filter(|&it| instructions[it - 1].flow.is_call());
    let mut pending = Vec::from_iter([0].into_iter().chain(after_calls).map(|it| (it, wanted)));
    let mut seen = vec![RegisterSet::EMPTY; instructions.len()];
    while let Some((index, foreign)) = pending.pop() {
        let Some(step) = instructions
            .get(index)
            .filter(|_| !seen[index].includes(foreign))
        else {
            continue;
        };
        seen[index] |= foreign;
        if step.reads.intersects(foreign) {
            return true;
        }
        let target = (step.flow.jump_target())
            .and_then(|to| instructions.binary_search_by_key(&to, |it| it.address).ok());
        let next = matches!(step.flow, Flow::Next | Flow::Branch(_)).then_some(index + 1);
        pending.extend((target.into_iter().chain(next)).map(|to| (to, foreign - step.overwrites)));
    }
    false
}

pub fn find(lifted: &Lifted, scratch: RegisterSet) -> Vec<RegisterSet> {
    let usage = |part: usize| &lifted.parts[part].survey.scratch;
    let callees = |part: usize| {
        let survey = &lifted.parts[part].survey;
        (survey.calls.iter().chain(&survey.foreign_jumps)).filter_map(|&to| lifted.part_at(to))
    };
    let all = 0..lifted.parts.len();
    let mut pending = Vec::from_iter(all.clone().filter(|&part| usage(part).receives));
    let mut carries = vec![false; lifted.parts.len()];

    // Up from each reader, to the callers that may have written the value.
    let mut callers = vec![Vec::new(); if pending.is_empty() { 0 } else { all.len() }];
    for caller in 0..callers.len() {
        callees(caller).for_each(|callee| callers[callee].push(caller));
    }
    while let Some(part) = pending.pop() {
        let passes_on = usage(part).receives || usage(part).named != scratch;
        if !std::mem::replace(&mut carries[part], true) && passes_on {
            pending.extend(&callers[part]);
        }
    }
    // Down from the readers and writers, to whatever they call meanwhile.
    let names_any = |part| usage(part).named != RegisterSet::EMPTY;
    let holders = all.clone().filter(|&part| carries[part] && names_any(part));
    let mut is_called = vec![false; carries.len()];
    pending.extend(holders);
    while let Some(part) = pending.pop() {
        if !std::mem::replace(&mut is_called[part], true) {
            pending.extend(callees(part));
        }
    }
    all.map(|part| match carries[part] || is_called[part] {
        true => RegisterSet::EMPTY,
        false => scratch - usage(part).named,
    })
    .collect()
}
