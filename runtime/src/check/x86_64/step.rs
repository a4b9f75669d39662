//! Steps through a bad store with the trap flag. One thread steps at a time, and others go without.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::repair::{Repair, STEPS_PAST_SITE};
use crate::{images, os};

const TRAP_FLAG: u64 = 1 << 8;
/// More than it takes to return from the runtime.
const STEPS_TO_SITE: usize = 32;

/// The id of the thread that is stepping, which alone uses `STEPPING`; or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
static mut STEPPING: Option<Stepping> = None;

struct Stepping {
    repair: Repair,
    /// The original address of the store.
    site: usize,
    in_guarded_code: bool,
    steps: usize,
    steps_past_site: u32,
}

/// Arranges to step, once `flags` are restored, through the store to `bytes` that follows `resume`.
pub fn repair_after(bytes: Range<usize>, resume: usize, flags: &mut u64) {
    // A debugger would take the traps for itself.
    if os::is_traced() || (OWNER.compare_exchange(0, os::tid(), Acquire, Relaxed)).is_err() {
        return;
    }
    let stepping = Stepping {
        repair: Repair::begin(bytes, on_trap),
        site: images::original(resume - 1),
        in_guarded_code: false,
        steps: 0,
        steps_past_site: 0,
    };
    // SAFETY: this thread is the owner.
    unsafe { STEPPING = Some(stepping) };
    *flags |= TRAP_FLAG;
}

extern "C" fn on_trap(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    if OWNER.load(Acquire) != os::tid() {
        // It is the program's own, so it comes round again until its handler is back.
        return os::signal::raise(signal);
    }
    let state = &raw mut STEPPING;
    // SAFETY: this thread is the owner, and the kernel passes its context.
    let (state, context) = unsafe { (&mut *state, &mut *context.cast::<libc::ucontext_t>()) };
    let pc = os::registers(context).pc;
    let Some(stepping) = state.take_if(|stepping| stepping.is_over(pc)) else {
        return;
    };
    os::registers_mut(context).flags &= !TRAP_FLAG as usize;
    stepping.repair.finish(context);
    OWNER.store(0, Release);
}

impl Stepping {
    /// Whether to stop before the instruction at `pc`.
    fn is_over(&mut self, pc: usize) -> bool {
        self.steps += 1;
        let Some(original) = images::at(pc).and_then(|image| image.original(pc)) else {
            return self.in_guarded_code || self.steps > STEPS_TO_SITE;
        };
        self.in_guarded_code = true;
        self.steps_past_site += u32::from(original != self.site);
        // `pushf` and `syscall` would let the trap flag out.
        // SAFETY: guarded code is readable, and the stubs follow it.
        let opcode = unsafe { [0, 1].map(|at| ((pc + at) as *const u8).read()) };
        matches!(opcode, [0x9C, _] | [0x66, 0x9C] | [0x0F, 0x05])
            || self.steps > 2 * crate::report::MAX_REPAIR
            || self.steps_past_site > STEPS_PAST_SITE
            || (self.steps_past_site > 0 && self.repair.is_needed())
    }
}
