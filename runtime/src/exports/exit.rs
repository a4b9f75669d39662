//! Ways out of the process that run no exit handler.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::os;
use crate::report::failure;

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) extern "C" fn _exit(status: c_int) -> ! {
    os::exit(failure().unwrap_or(status))
}

#[cfg_attr(target_os = "linux", unsafe(no_mangle))]
pub(super) extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

extern "C" fn never_unwinds() -> ! {
    os::die_by(libc::SIGABRT)
}

// The prebuilt `alloc` crate names these. They are hidden, so the program keeps its unwinder.
#[cfg(target_os = "linux")]
core::arch::global_asm!(
    ".irp name, rust_eh_personality, _Unwind_Resume",
    ".globl \\name",
    ".hidden \\name",
    ".set \\name, {}",
    ".endr",
    sym never_unwinds,
);

#[cfg(target_os = "macos")]
core::arch::global_asm!(
    os::hidden_function!(_rust_eh_personality),
    #[cfg(target_arch = "aarch64")]
    "b {}",
    #[cfg(target_arch = "x86_64")]
    "jmp {}",
    sym never_unwinds,
);

#[panic_handler]
fn report_panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    // Saying so takes memory, which may be what ran out.
    static PANICKED: AtomicBool = AtomicBool::new(false);
    if !PANICKED.swap(true, Relaxed) {
        os::say(format_args!("internal error: {panic}"));
    }
    os::die_by(libc::SIGABRT)
}
