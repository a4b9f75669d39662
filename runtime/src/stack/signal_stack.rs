//! Gives each thread a stack for signals, without which an exhausted stack could not be reported.
//!
//! The program is shown only its own.

use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{SS_DISABLE, stack_t};

use crate::os::{memory, signal};
use crate::thread;

/// Handlers that ask for a signal stack, in a program that made none, run here too.
const SIZE: usize = 1 << 20;

/// Mapped on first use, where sweeps look for roots. It passes to later threads with its record.
#[repr(transparent)]
pub struct SignalStack(AtomicUsize);

impl SignalStack {
    /// For the calling thread, unless it has a signal stack already.
    pub fn install(&self) {
        if signal::exchange_stack(None).is_ok_and(|old| old.ss_flags & SS_DISABLE == 0) {
            return;
        }
        if self.0.load(Relaxed) == 0 {
            self.0.store(memory::map_stack(SIZE).unwrap_or(0), Relaxed);
        }
        let stack = stack_t {
            ss_sp: self.0.load(Relaxed) as _,
            ss_flags: 0,
            ss_size: SIZE,
        };
        if !stack.ss_sp.is_null() {
            // The thread merely goes without.
            let _ = signal::exchange_stack(Some(&stack));
        }
    }
}

/// `sigaltstack`, as the program sees it.
pub fn exchange(new: Option<&stack_t>) -> Result<stack_t, c_int> {
    let old = signal::exchange_stack(new)?;
    let Some(ours) = thread::current().map(|thread| &thread.signal_stack) else {
        return Ok(old);
    };
    if new.is_some_and(|new| new.ss_flags & SS_DISABLE != 0) {
        ours.install();
    }
    let is_ours = old.ss_sp as usize == ours.0.load(Relaxed);
    Ok(if is_ours { signal::NO_STACK } else { old })
}
