//! Probes that fault.

use crate::images;

/// If a probe faulted, moves on to its access, so that the fault is the program's own.
pub fn skip_faulting_probe(context: &mut libc::ucontext_t) -> bool {
    let pc = &mut context.uc_mcontext.pc;
    let resume = images::at(*pc as usize).and_then(|image| image.after_probe(*pc as usize));
    resume.inspect(|resume| *pc = *resume as u64).is_some()
}
