//! The C symbols by which the runtime takes libc's place.

pub(crate) mod blocking;
mod cxx;
mod exit;
mod leaks;
mod loader;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
pub(crate) mod machine;
mod malloc;
mod mapping;
mod open;
mod sanitizer;
mod signal;
mod stack;
mod thread;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = finish;

/// Other libraries' constructors run first, and an export that needs to may call this early.
extern "C" fn start() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if !HAS_RUN.swap(true, Relaxed) {
        crate::linking::join(resolve, crate::process::start);
    }
}

fn resolve() {
    crate::guards::resolve();
    blocking::resolve();
    open::DLOPEN.address();
    cxx::resolve();
    thread::MAKECONTEXT.address();
    crate::next::resolve();
}

extern "C" fn finish() {
    crate::process::finish();
}

/// Tells weavec-rewrite that a file given as the runtime is the one for its version.
#[unsafe(export_name = concat!(
    "__weavec_runtime_",
    env!("CARGO_PKG_VERSION_MAJOR"),
    "_",
    env!("CARGO_PKG_VERSION_MINOR"),
    "_",
    env!("CARGO_PKG_VERSION_PATCH"),
))]
static FORMAT: u32 = weavec_loader::descriptor::VERSION;
