//! How the runtime starts on Linux, and the exports that only glibc has.

mod allocation;
pub(crate) mod blocking;
mod loader;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
pub(crate) mod machine;
mod open;
mod signal;

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::next::Symbol;

static MAKECONTEXT: Symbol = Symbol::new("makecontext\0", None);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = finish;

/// Other libraries' constructors run first, and an export that needs to may call this early.
pub(super) extern "C" fn start() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if !HAS_RUN.swap(true, Relaxed) {
        crate::linking::join(resolve, crate::process::start);
    }
}

fn resolve() {
    crate::guards::resolve();
    blocking::resolve();
    open::DLOPEN.address();
    super::cxx::resolve();
    MAKECONTEXT.address();
    crate::next::resolve();
}

extern "C" fn finish() {
    crate::process::finish();
}

/// Gives the real `makecontext`.
extern "C" fn before_makecontext() -> usize {
    crate::sweep::STACKS_MAY_NEST.store(true, Relaxed);
    MAKECONTEXT.address()
}

/// Behind `pthread_atfork`. The runtime's handlers must be registered first, so that it locks the
/// heap only after the others have taken their locks.
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(
    prepare: usize,
    parent: usize,
    child: usize,
    image: usize,
) -> c_int {
    start();
    // SAFETY: the program's own call.
    unsafe { crate::next::__register_atfork(prepare, parent, child, image) }
}
