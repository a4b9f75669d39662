//! What reporting needs to know about AArch64.

use super::error::{Fault, Operation};
use crate::os;
use crate::trace::Caller;

pub fn describe_fault(info: &libc::siginfo_t, context: &libc::ucontext_t) -> Fault {
    let from_kernel = os::signal::is_fault(info, context);
    let poisoned_register = from_kernel && os::follows_poisoned_pointer(info, context);
    let pc = os::registers(context).pc;
    // SAFETY: a fault has an address.
    let is_fetch = || unsafe { info.si_addr() } as usize == pc;
    let operation = || match os::instruction_at(pc) {
        Some(instruction) if !is_fetch() && writes(instruction) => Operation::Write,
        Some(_) if !is_fetch() => Operation::Read,
        _ => Operation::Execute,
    };
    Fault {
        signal: os::signal::meaning(info),
        operation: (from_kernel && !poisoned_register).then(operation),
        poisoned_register,
    }
}

/// Whether an instruction that touches memory writes it. Emulators give no fault syndrome.
fn writes(instruction: u32) -> bool {
    /// The first pattern whose masked bits match decides: `(mask, bits, writes)`.
    const PATTERNS: [(u32, u32, bool); 9] = [
        (0xFFFF_FFE0, 0xD50B_7420, true),  // dc zva
        (0xFE00_0000, 0xE400_0000, true),  // SVE stores
        (0x3B00_0000, 0x1800_0000, false), // literals
        (0x3F20_FC00, 0x3820_C000, false), // ldapr
        (0x3F20_0C00, 0x3820_0000, true),  // atomic updates
        (0x3F20_7C00, 0x0820_7C00, true),  // compare and swap
        (0x3F20_0400, 0x3820_0400, false), // ldraa
        (0x3E80_0000, 0x3880_0000, false), // sign-extending loads
        (0x0A40_0000, 0x0800_0000, true),  // other stores
    ];
    (PATTERNS
        .iter()
        .find(|(mask, bits, _)| instruction & mask == *bits))
    .is_some_and(|it| it.2)
}

/// The frame that has just called `callee`, which has not run an instruction.
pub fn caller_at_entry(callee: Caller) -> Option<Caller> {
    Some(Caller::new(callee.link, callee.sp, callee.fp))
}
