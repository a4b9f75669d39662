//! Everything that the runtime asks of the operating system and the processor.
//!
//! Calls go straight to the kernel, so they reach nothing that the runtime interposes and leave
//! `errno` alone.

mod framed;
mod linux;
mod lock;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
mod mapped_vec;
mod private;

pub use framed::{catch_fault, recover_from_fault, with_registers_on_stack};
pub use linux::*;
pub use lock::{Guard, Lock};
pub use machine::*;
pub use mapped_vec::MappedVec;
pub use private::{claim, largest_claim, map, private_range, unmap};

use core::cell::Cell;

/// The smallest page: what is true of one byte's access rights is true of this much around it.
/// Mappings are aligned to [`page_size`].
pub const PAGE: usize = 4096;
pub const HUGE_PAGE: usize = 2 << 20;

core::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl weavec_local",
    ".hidden weavec_local",
    ".balign {alignment}",
    "weavec_local: .zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
    alignment = const machine::LOCAL_ALIGNMENT,
);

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
    /// How many calls of `__lsan_disable` are in force.
    pub leak_exemptions: Cell<u32>,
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
