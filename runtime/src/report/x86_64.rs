//! What reporting needs to know about x86-64.

use core::arch::naked_asm;

use super::error::{Fault, Operation};
use crate::os;
use crate::trace::Caller;

/// Where a signal handler returns to. Debuggers and unwinders know these bytes.
#[unsafe(naked)]
pub unsafe extern "C" fn return_from_signal() {
    naked_asm!("mov rax, {number}", "syscall", number = const libc::SYS_rt_sigreturn)
}

pub fn describe_fault(info: &libc::siginfo_t, context: &libc::ucontext_t) -> Fault {
    const PAGE_FAULT: i64 = 14;
    const WRITE: i64 = 1 << 1;
    const INSTRUCTION_FETCH: i64 = 1 << 4;

    let registers = &context.uc_mcontext.gregs;
    let from_kernel = info.si_code > 0;
    let page_fault = from_kernel && registers[libc::REG_TRAPNO as usize] == PAGE_FAULT;
    let operation = match registers[libc::REG_ERR as usize] {
        code if code & INSTRUCTION_FETCH != 0 => Operation::Execute,
        code if code & WRITE != 0 => Operation::Write,
        _ => Operation::Read,
    };
    Fault {
        signal: info.si_signo,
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
