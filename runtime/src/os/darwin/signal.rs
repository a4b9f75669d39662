//! The kernel's view of signals, as opposed to the one that the program is shown.

use core::ffi::{c_int, c_void};
use core::ptr;

use super::checked;
pub use super::machine::is_fault;
use super::mappings::region_at;
use crate::os::signal::Mask;

pub const LAST: c_int = 31;

/// libc refuses a small size even here.
pub const NO_STACK: libc::stack_t = libc::stack_t {
    ss_sp: ptr::null_mut(),
    ss_flags: libc::SS_DISABLE,
    ss_size: libc::MINSIGSTKSZ,
};

impl Mask {
    pub fn from_set(set: &libc::sigset_t) -> Self {
        Self((*set).into())
    }

    pub fn store_in(self, set: &mut libc::sigset_t) {
        *set = self.0 as libc::sigset_t;
    }

    /// Changes the calling thread's mask, and returns the old one. `sigprocmask` would change
    /// every thread's.
    pub fn apply(self, how: c_int) -> Self {
        let (new, mut old) = (self.0 as libc::sigset_t, 0);
        // SAFETY: the kernel reads one mask and writes one.
        unsafe { libc::pthread_sigmask(how, &new, &mut old) };
        Self::from_set(&old)
    }
}

/// Ends the process as the signal's default action does.
pub fn die_by(signal: c_int) -> ! {
    Disposition::new(libc::SIG_DFL).install(signal);
    Mask::of(signal).apply(libc::SIG_UNBLOCK);
    raise(signal);
    super::exit(128 + signal)
}

/// Gives the calling thread's alternate signal stack, and sets another if there is one.
pub fn exchange_stack(new: Option<&libc::stack_t>) -> Result<libc::stack_t, c_int> {
    let (new, mut old) = (new.map_or(ptr::null(), ptr::from_ref), NO_STACK);
    // SAFETY: the kernel reads at most one `stack_t`, and writes one.
    checked(|| unsafe { libc::sigaltstack(new, &mut old) }).map(|_| old)
}

/// Whether nothing is mapped where a fault happened, but for the private zone's vacant pages.
pub fn is_unmapped(info: &libc::siginfo_t) -> bool {
    region_at(crate::os::untagged(info.si_addr.addr())).is_none_or(|it| it.max_protection == 0)
}

/// `SIGBUS` if a file's page could not be had, and otherwise `SIGSEGV`. The kernel also sends the
/// former for an access that a page does not allow, such as the one under a thread's stack.
pub fn meaning(info: &libc::siginfo_t) -> c_int {
    let region = region_at(crate::os::untagged(info.si_addr.addr()));
    match region.is_some_and(|it| it.is_from_file && it.protection & libc::PROT_EXEC == 0) {
        true => info.si_signo,
        false => libc::SIGSEGV,
    }
}

pub struct Disposition(libc::sigaction);

impl Disposition {
    fn new(handler: libc::sighandler_t) -> Self {
        Self(libc::sigaction {
            sa_sigaction: handler,
            sa_mask: !0,
            sa_flags: libc::SA_SIGINFO | libc::SA_ONSTACK,
        })
    }

    pub fn handler(handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)) -> Self {
        Self::new(handler as usize)
    }

    /// Returns the one that it displaces.
    pub fn install(&self, signal: c_int) -> Self {
        let mut old = Self::new(libc::SIG_DFL);
        // SAFETY: a handler has the type that `SA_SIGINFO` calls for.
        let _ = checked(|| unsafe { libc::sigaction(signal, &self.0, &mut old.0) });
        old
    }
}

pub fn raise(signal: c_int) {
    // SAFETY: it takes only a number.
    let _ = checked(|| unsafe { libc::raise(signal) });
}

/// The address of a context's registers.
pub(in crate::os) fn registers_in(context: *const libc::ucontext_t) -> *const crate::os::Registers {
    // SAFETY: callers pass a context from the kernel, which points to the machine's.
    unsafe { (&raw const (*(*context).uc_mcontext).__ss).cast() }
}

/// Whether a handler that [`super::call_handler`] called returns here.
pub fn is_signal_return(address: usize) -> bool {
    address == super::call_handler as *const () as usize + super::machine::HANDLER_RETURN
}

/// The address of the interrupted registers, from the frame of [`super::call_handler`] at `sp`.
pub fn signal_registers(sp: usize, mut read: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    use core::mem::offset_of;
    let context = read(sp)?;
    let machine = read(context.wrapping_add(offset_of!(libc::ucontext_t, uc_mcontext)))?;
    Some(machine.wrapping_add(offset_of!(libc::__darwin_mcontext64, __ss)))
}
