//! Calls that leave their callers' registers on the stack, to be scanned or to be returned to.

use super::local;
use super::machine::{abandon_frame, call_framed};

pub(super) type Body<'a> = &'a mut dyn FnMut();

pub(super) extern "C" fn run_body(body: &mut Body) {
    body();
}

/// Runs `body` with a stack pointer above which lies every value that its callers hold.
pub fn with_registers_on_stack(mut body: impl FnMut(usize)) {
    let sp = core::cell::Cell::new(0);
    let mut with_sp: Body = &mut || body(sp.get());
    call_framed(&mut with_sp, sp.as_ptr());
}

/// Runs `body`, and abandons it with `false` if it faults. It must own nothing that needs to be
/// dropped, and a [`super::signal::Quiet`] must be in force.
pub fn catch_fault(mut body: impl FnMut()) -> bool {
    let recovery = &local().recovery;
    let outer = recovery.get();
    let finished = call_framed(&mut (&mut body as _), recovery.as_ptr());
    recovery.set(outer);
    finished
}

/// If the fault happened inside [`catch_fault`], makes the signal handler return there.
pub fn recover_from_fault(context: &mut libc::ucontext_t) -> bool {
    let sp = local().recovery.get();
    if sp != 0 {
        abandon_frame(context, sp);
    }
    sp != 0
}
