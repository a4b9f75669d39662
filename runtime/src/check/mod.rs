//! The entry points that guarded code calls.

pub fn skip_faulting_probe(_: &mut libc::ucontext_t) -> bool {
    false
}
