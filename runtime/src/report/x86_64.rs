//! What reporting needs to know about x86-64.

use super::error::{Fault, Operation};
use crate::os;
use crate::trace::Caller;

pub fn describe_fault(info: &libc::siginfo_t, context: &libc::ucontext_t) -> Fault {
    const PAGE_FAULT: usize = 14;
    const WRITE: usize = 1 << 1;
    const INSTRUCTION_FETCH: usize = 1 << 4;

    let (exception, code) = os::exception(context);
    let from_kernel = os::signal::is_fault(info, context);
    let page_fault = from_kernel && exception == PAGE_FAULT;
    let operation = match code {
        code if code & INSTRUCTION_FETCH != 0 => Operation::Execute,
        code if code & WRITE != 0 => Operation::Write,
        _ => Operation::Read,
    };
    Fault {
        signal: os::signal::meaning(info),
        operation: page_fault.then_some(operation),
        poisoned_register: from_kernel && !page_fault && os::holds_poisoned_pointer(context),
    }
}

/// The frame that has just called `callee`, which has not run an instruction.
pub fn caller_at_entry(callee: Caller) -> Option<Caller> {
    let mut word = [0; size_of::<usize>()];
    os::read(callee.sp, &mut word).then(|| Caller {
        pc: usize::from_ne_bytes(word),
        sp: callee.sp + word.len(),
        fp: callee.fp,
    })
}
