//! Signal handlers, and the view of them that the program is shown.
//!
//! The runtime *keeps* `SIGSEGV`, `SIGBUS` and the sweep signal: its own handlers stay installed,
//! and pass on what is the program's. Every other handler runs behind [`relay`].

use core::ffi::{c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use libc::{SIG_DFL, SIG_IGN, SIGBUS, SIGSEGV, sighandler_t, siginfo_t, ucontext_t};

use crate::heap::HEAP;
use crate::os::signal::{LAST, Mask};
use crate::thread::run_handler;
use crate::{check, next, os, process, report, thread};

/// Asks `sigset` to block a signal.
pub const SIG_HOLD: sighandler_t = 2;

pub type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// What the program asked for.
struct Wish {
    handler: AtomicUsize,
    /// These two matter only for a kept signal.
    flags: AtomicI32,
    mask: AtomicU64,
}

static WISHES: [Wish; LAST as usize + 1] = [const {
    Wish {
        handler: AtomicUsize::new(SIG_DFL),
        flags: AtomicI32::new(0),
        mask: AtomicU64::new(0),
    }
}; _];
static INSTALLED: AtomicBool = AtomicBool::new(false);

/// Takes over the kept signals, with whatever an earlier constructor installed as the program's.
pub fn init() {
    for signal in [SIGSEGV, SIGBUS].into_iter().chain(thread::stop_signal()) {
        let mut current = action(SIG_DFL, 0, Mask(0));
        // SAFETY: it only asks.
        unsafe { exchange_action(signal, None, Some(&mut current)) };
        keep(signal, &current);
    }
    INSTALLED.store(true, Release);
    if let Some(signal) = thread::stop_signal() {
        let inherited = Mask::of(signal).apply(libc::SIG_UNBLOCK).contains(signal);
        os::local().sweep_signal_blocked.set(inherited);
    }
}

/// Whether the runtime's handlers are, without which there can be no sweep.
pub fn are_installed() -> bool {
    INSTALLED.load(Acquire)
}

/// `None` until its handler is installed, and where threads are stopped without one.
pub fn sweep_signal() -> Option<c_int> {
    are_installed().then(thread::stop_signal)?
}

/// A child of `vfork` shares the parent's wishes, so its own go straight to the kernel.
pub fn is_kept(signal: c_int) -> bool {
    are_installed()
        && (matches!(signal, SIGSEGV | SIGBUS) || sweep_signal() == Some(signal))
        && !process::is_borrowed()
}

pub fn action(handler: sighandler_t, flags: c_int, mask: Mask) -> libc::sigaction {
    // SAFETY: all zeroes are a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { core::mem::zeroed() };
    action.sa_sigaction = handler;
    action.sa_flags = flags;
    mask.store_in(&mut action.sa_mask);
    action
}

/// `sigaction`, as the program sees it.
///
/// # Safety
/// As for `sigaction`.
pub unsafe fn exchange_action(
    signal: c_int,
    new: Option<libc::sigaction>,
    old: Option<&mut libc::sigaction>,
) -> c_int {
    let mut previous = action(SIG_DFL, 0, Mask(0));
    let mut result = 0;
    if is_kept(signal) {
        previous = WISHES[signal as usize].action();
        new.inspect(|new| keep(signal, new));
    } else {
        let wanted = new.map_or(SIG_DFL, |new| new.sa_sigaction);
        previous.sa_sigaction = behind_relay(signal, wanted, |handler| {
            let new = new.map(|new| libc::sigaction {
                sa_sigaction: handler,
                ..new
            });
            // SAFETY: as the caller promises.
            result = unsafe {
                next::sigaction(
                    signal,
                    new.as_ref().map_or(null(), core::ptr::from_ref),
                    &mut previous,
                )
            };
            previous.sa_sigaction
        });
    }
    if let Some(old) = old.filter(|_| result == 0) {
        *old = previous;
    }
    result
}

/// Has `install` put the relay in a handler's place, and translates the old handler it returns.
pub fn behind_relay(
    signal: c_int,
    handler: sighandler_t,
    install: impl FnOnce(sighandler_t) -> sighandler_t,
) -> sighandler_t {
    let Some(wish) = WISHES.get(signal as usize) else {
        return install(handler);
    };
    let is_ours = |handler| {
        [relay as Handler, on_fault, on_sweep_signal]
            .iter()
            .any(|&ours| ours as usize == handler)
    };
    let is_function = handler > SIG_HOLD && handler != libc::SIG_ERR;
    let (wished, old) = if is_function && !is_ours(handler) && !process::is_borrowed() {
        (
            wish.handler.swap(handler, AcqRel),
            install(relay as Handler as usize),
        )
    } else {
        (wish.handler.load(Acquire), install(handler))
    };
    if is_ours(old) { wished } else { old }
}

impl Wish {
    fn action(&self) -> libc::sigaction {
        action(
            self.handler.load(Acquire),
            self.flags.load(Relaxed),
            Mask(self.mask.load(Relaxed)),
        )
    }
}

/// Notes the program's wish, and installs the runtime's handler so as to honour it.
fn keep(signal: c_int, wished: &libc::sigaction) {
    let wish = &WISHES[signal as usize];
    let mask = Mask::from_set(&wished.sa_mask);
    wish.flags.store(wished.sa_flags, Relaxed);
    wish.mask.store(mask.0, Relaxed);
    wish.handler.store(wished.sa_sigaction, Release);
    let (handler, flags, mask): (Handler, _, _) = match (signal, wished.sa_sigaction) {
        (SIGSEGV | SIGBUS, SIG_DFL | SIG_IGN) => {
            (on_fault, libc::SA_ONSTACK | libc::SA_RESTART, Mask(0))
        }
        (SIGSEGV | SIGBUS, _) => (on_fault, wished.sa_flags & !libc::SA_RESETHAND, mask),
        _ => (on_sweep_signal, libc::SA_RESTART, Mask::ALL),
    };
    let ours = action(handler as usize, flags | libc::SA_SIGINFO, mask);
    // SAFETY: the handler has the type that `SA_SIGINFO` calls for.
    unsafe { next::sigaction(signal, &ours, null_mut()) };
}

/// Runs the program's handler.
extern "C" fn relay(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    run_handler(
        WISHES[signal as usize].handler.load(Acquire),
        signal,
        info,
        context,
    );
}

/// The program's handler for a kept signal that is being delivered.
fn take_handler(signal: c_int) -> sighandler_t {
    let wish = &WISHES[signal as usize];
    let handler = wish.handler.load(Acquire);
    if handler != SIG_IGN && wish.flags.load(Relaxed) & libc::SA_RESETHAND != 0 {
        wish.handler.store(SIG_DFL, Release);
    }
    handler
}

extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and they last as long as the handler.
    let (details, registers) = unsafe { (&*info, &mut *context.cast::<ucontext_t>()) };
    let is_fault = os::signal::is_fault(details, registers);
    if is_fault {
        if os::recover_from_fault(registers) || check::skip_faulting_probe(registers) {
            return;
        }
        if is_heap_error(details, registers) {
            report::fault(details, registers);
        }
    }
    match take_handler(signal) {
        SIG_DFL | SIG_IGN if is_fault => report::fault(details, registers),
        SIG_DFL => os::die_by(signal),
        SIG_IGN => {}
        handler => run_handler(handler, signal, info, context),
    }
}

/// Whether a fault comes from the runtime's own defences, which no handler of the program expects.
fn is_heap_error(details: &siginfo_t, registers: &ucontext_t) -> bool {
    // SAFETY: a fault has an address.
    let address = os::untagged(unsafe { details.si_addr() } as usize);
    let is_vacant = HEAP.contains(address) && HEAP.live_end(address).is_none();
    (is_vacant && os::signal::is_unmapped(details))
        || os::follows_poisoned_pointer(details, registers)
}

extern "C" fn on_sweep_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and they last as long as the handler.
    let registers = unsafe { &*context.cast::<ucontext_t>() };
    // SAFETY: as above.
    #[cfg(target_os = "linux")]
    if thread::answer_stop_signal(unsafe { &*info }) {
        return;
    }
    match take_handler(signal) {
        SIG_DFL => os::die_by(signal),
        SIG_IGN => {}
        handler => {
            let wish = &WISHES[signal as usize];
            let mask = Mask(Mask::from_set(&registers.uc_sigmask).0 | wish.mask.load(Relaxed));
            mask.with(signal, wish.flags.load(Relaxed) & libc::SA_NODEFER == 0)
                .apply(libc::SIG_SETMASK);
            run_handler(handler, signal, info, context);
        }
    }
}
