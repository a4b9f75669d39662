//! The kernel's view of signals, as opposed to the one that the program is shown.

use core::ffi::{c_int, c_void};

use crate::os::signal::Mask;

/// Stops threads unless the user chooses another. Hardly any program uses it.
pub const DEFAULT_SWEEP_SIGNAL: c_int = libc::SIGPWR;
pub const LAST: c_int = 64;

impl Mask {
    pub fn from_set(set: &libc::sigset_t) -> Self {
        // SAFETY: the kernel's mask is the first word of a `sigset_t`.
        Self(unsafe { core::ptr::from_ref(set).cast::<u64>().read() })
    }

    pub fn store_in(self, set: &mut libc::sigset_t) {
        // SAFETY: the kernel's mask is the first word of a `sigset_t`.
        unsafe { core::ptr::from_mut(set).cast::<u64>().write(self.0) };
    }

    /// Changes the calling thread's mask as `sigprocmask` does, and returns the old one.
    pub fn apply(self, how: c_int) -> Self {
        let mut old = 0u64;
        // SAFETY: the kernel reads one mask and writes one.
        let _ = unsafe { sys!(SYS_rt_sigprocmask, how, &raw const self.0, &raw mut old, 8) };
        Self(old)
    }
}

/// Ends the process as the signal's default action does.
pub fn die_by(signal: c_int) -> ! {
    let default_action = [0usize; 4];
    // SAFETY: the kernel only reads the action.
    let _ = unsafe { sys!(SYS_rt_sigaction, signal, &raw const default_action, 0, 8) };
    Mask::of(signal).apply(libc::SIG_UNBLOCK);
    raise(signal);
    // The first process of a namespace survives its own signals.
    super::exit(128 + signal)
}

pub const NO_STACK: libc::stack_t = libc::stack_t {
    ss_sp: core::ptr::null_mut(),
    ss_flags: libc::SS_DISABLE,
    ss_size: 0,
};

/// Gives the calling thread's alternate signal stack, and sets another if there is one.
pub fn exchange_stack(new: Option<&libc::stack_t>) -> Result<libc::stack_t, c_int> {
    let (new, mut old) = (new.map_or(core::ptr::null(), core::ptr::from_ref), NO_STACK);
    // SAFETY: the kernel reads at most one `stack_t`, and writes one.
    unsafe { sys!(SYS_sigaltstack, new, &raw mut old) }.map(|_| old)
}

/// Whether the calling thread runs on its alternate signal stack.
pub fn on_alternate_stack() -> bool {
    exchange_stack(None).is_ok_and(|stack| stack.ss_flags & libc::SS_ONSTACK != 0)
}

/// Whether the processor raised `SIGSEGV` or `SIGBUS`, as against a process sending it.
pub fn is_fault(info: &libc::siginfo_t, _: &libc::ucontext_t) -> bool {
    info.si_code > 0
}

/// `SIGBUS` if a file's page could not be had, and otherwise `SIGSEGV`.
pub fn meaning(info: &libc::siginfo_t) -> c_int {
    info.si_signo
}

/// Whether nothing is mapped where a fault happened.
pub fn is_unmapped(info: &libc::siginfo_t) -> bool {
    const SEGV_MAPERR: c_int = 1;
    info.si_code == SEGV_MAPERR
}

/// The kernel's `struct sigaction`.
#[repr(C)]
#[derive(Default)]
pub struct Disposition {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

impl Disposition {
    pub fn handler(handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)) -> Self {
        const SA_RESTORER: c_int = 0x0400_0000;
        Self {
            handler: handler as usize,
            flags: (libc::SA_SIGINFO | libc::SA_ONSTACK | SA_RESTORER) as u64,
            restorer: super::machine::return_from_signal as *const () as usize,
            mask: u64::MAX,
        }
    }

    /// Returns the one that it displaces.
    pub fn install(&self, signal: c_int) -> Self {
        let mut old = Self::default();
        // SAFETY: both have the kernel's layout.
        let _ = unsafe { sys!(SYS_rt_sigaction, signal, &raw const *self, &raw mut old, 8) };
        old
    }
}

pub fn raise(signal: c_int) {
    // SAFETY: it takes only numbers.
    let _ = unsafe { sys!(SYS_tgkill, super::pid(), super::tid(), signal) };
}
