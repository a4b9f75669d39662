//! Everything that the runtime asks of the operating system and the processor.
//!
//! Calls go straight to the kernel, so they reach nothing that the runtime interposes and leave
//! `errno` alone.

mod linux;
mod lock;
mod mapped_vec;
mod private;
mod x86_64;

pub use linux::*;
pub use lock::{Guard, Lock};
pub use mapped_vec::MappedVec;
pub use private::{claim, map, private_range, unmap};
pub use x86_64::{
    HUGE_PAGE, PAGE, RED_ZONE, catch_fault, holds_poisoned_pointer, local, recover_from_fault,
    with_registers_on_stack,
};

use core::cell::Cell;

/// The runtime's thread-local words. They start as zero.
#[repr(C)]
pub struct Local {
    /// The thread's record while its cache is free to use, and null while it is in use.
    pub idle_thread: Cell<*const crate::thread::Thread>,
    pub thread: Cell<*const crate::thread::Thread>,
    pub stack_start: Cell<usize>,
    pub stack_end: Cell<usize>,
    /// The stack pointer of the innermost [`catch_fault`].
    recovery: Cell<usize>,
    pub clearances: [crate::stack::Clearance; crate::stack::Clearance::COUNT],
    pub number: Cell<u32>,
    lock_token: Cell<u32>,
    /// Whether the program believes that it has blocked the sweep signal.
    pub sweep_signal_blocked: Cell<bool>,
}

/// Copies from memory that may be unreadable.
pub fn read(address: usize, into: &mut [u8]) -> bool {
    let _quiet = signal::Quiet::new();
    catch_fault(|| {
        for (offset, byte) in into.iter_mut().enumerate() {
            // SAFETY: a fault is caught, and the bytes are only copied.
            *byte = unsafe { (address.wrapping_add(offset) as *const u8).read_volatile() };
        }
    })
}

/// Writes one line to standard error.
pub fn say(message: core::fmt::Arguments) {
    let line = alloc::format!("=={}==WeaveC: {message}\n", pid());
    write_all(libc::STDERR_FILENO, line.as_bytes());
}
