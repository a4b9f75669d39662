//! Steps through a bad store with a breakpoint, as a process cannot single-step itself.
//!
//! Another thread could hit the breakpoint too, so a process that has had one goes without.

use core::ffi::{c_int, c_void};
use core::ops::Range;

use super::repair::{Repair, STEPS_PAST_SITE};
use crate::os::signal::Mask;
use crate::{images, os};

const BRK: u32 = 0xD420_0000;

/// Set and taken with every signal blocked, in a process of one thread.
static mut STEPPING: Option<Stepping> = None;

struct Stepping {
    repair: Repair,
    breakpoint: Breakpoint,
    steps_past_site: u32,
}

struct Breakpoint {
    address: usize,
    displaced: u32,
}

impl Breakpoint {
    fn set(address: usize) -> Option<Self> {
        let displaced = os::instruction_at(address)?;
        write_code(address, BRK).then_some(Self { address, displaced })
    }
}

/// `false` if the system forbids it.
fn write_code(address: usize, instruction: u32) -> bool {
    let page = address / os::page_size() * os::page_size();
    // SAFETY: the page holds guarded code alone, which is not running, and gets its rights back.
    unsafe {
        let protect = |rights: c_int| {
            let rights = rights | libc::PROT_READ | libc::PROT_EXEC;
            os::memory::protect(&(page..page + os::page_size()), rights)
        };
        protect(libc::PROT_WRITE) && {
            (address as *mut u32).write_volatile(instruction);
            os::publish_code(address..address + 4);
            protect(0);
            true
        }
    }
}

/// Whether the next instruction may not be the one that follows: a branch, or a system call.
fn may_leave(instruction: u32) -> bool {
    instruction & 0x1C00_0000 == 0x1400_0000
}

/// Arranges to stop after the store to `bytes` that follows `resume`.
pub fn repair_after(bytes: Range<usize>, resume: usize) {
    // A debugger would take the trap for itself.
    if !os::single_threaded() || os::is_traced() {
        return;
    }
    let mask = Mask::ALL.apply(libc::SIG_SETMASK);
    let state = &raw mut STEPPING;
    // SAFETY: nothing else runs.
    let state = unsafe { &mut *state };
    let site = images::original(resume - 1);
    let after_site = (resume..)
        .step_by(4)
        .find(|pc| images::original(*pc) != site);
    let breakpoint = after_site
        .filter(|_| state.is_none())
        .and_then(Breakpoint::set);
    let is_set = breakpoint.is_some();
    if let Some(breakpoint) = breakpoint {
        let mut repair = Repair::begin(bytes, on_trap);
        repair.was_blocked = mask.contains(libc::SIGTRAP);
        *state = Some(Stepping {
            repair,
            breakpoint,
            steps_past_site: 0,
        });
    }
    let is_blocked = mask.contains(libc::SIGTRAP) && !is_set;
    mask.with(libc::SIGTRAP, is_blocked)
        .apply(libc::SIG_SETMASK);
}

extern "C" fn on_trap(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let state = &raw mut STEPPING;
    // SAFETY: the handler blocks every signal, and the kernel passes its context.
    let (state, context) = unsafe { (&mut *state, &mut *context.cast::<libc::ucontext_t>()) };
    let Some(mut stepping) = state.take() else {
        return;
    };
    let Breakpoint { address, displaced } = stepping.breakpoint;
    write_code(address, displaced);
    if os::registers(context).pc != address {
        // It is the program's own, and is delivered once its handler is back.
        os::signal::raise(signal);
    } else if stepping.steps_past_site < STEPS_PAST_SITE
        && !may_leave(displaced)
        && !stepping.repair.is_needed()
        && let Some(next) = Breakpoint::set(address + 4)
    {
        stepping.breakpoint = next;
        stepping.steps_past_site += 1;
        return *state = Some(stepping);
    }
    stepping.repair.finish(context);
}
