//! Everything that the runtime asks of the operating system and the processor.
//!
//! `linux` and `darwin` give the same names, each with a file for either processor. Their calls
//! reach nothing that the runtime interposes, and leave `errno` alone.

mod file;
mod framed;
mod lock;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
mod mapped_vec;
pub mod mappings;
mod private;
pub mod signal;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "darwin/mod.rs")]
mod system;

pub use file::write_all;
pub use framed::{catch_fault, recover_from_fault, with_registers_on_stack};
pub use lock::{Guard, Lock};
pub use machine::*;
pub use mapped_vec::MappedVec;
pub use mappings::Sharing;
pub use private::{claim, largest_claim, map, private_range, unmap};
pub use system::*;

use core::cell::Cell;
use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::AtomicU8;

/// The smallest page: what is true of one byte's access rights is true of this much around it.
/// Mappings are aligned to [`page_size`].
pub const PAGE: usize = 4096;
pub const HUGE_PAGE: usize = 2 << 20;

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

/// The registers of the code that a signal interrupted.
pub fn registers(context: &libc::ucontext_t) -> &Registers {
    // SAFETY: they are part of what the kernel gave the handler.
    unsafe { &*system::registers_in(context) }
}

/// What is stored here takes effect when the handler returns.
pub fn registers_mut(context: &mut libc::ucontext_t) -> &mut Registers {
    // SAFETY: they are part of what the kernel gave the handler.
    unsafe { &mut *system::registers_in(core::ptr::from_mut(context)).cast_mut() }
}

pub fn errno() -> c_int {
    // SAFETY: every thread has one.
    unsafe { *system::errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: every thread has one.
    unsafe { *system::errno_location() = value };
}

/// Runs `work` with `errno` kept as it is.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = errno();
    let result = work();
    set_errno(saved);
    result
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

/// The addresses of the runtime's own library.
pub fn own_image() -> Range<usize> {
    unsafe extern "C" {
        #[cfg_attr(target_os = "linux", link_name = "__ehdr_start")]
        #[cfg_attr(target_os = "macos", link_name = "__dso_handle")]
        safe static HEADER: u8;
    }
    // Code comes before writable data in every linker's layout.
    static DATA: AtomicU8 = AtomicU8::new(0);
    &raw const HEADER as usize..DATA.as_ptr() as usize
}
