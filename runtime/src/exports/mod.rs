//! The C symbols by which the runtime takes libc's place.
//!
//! Those that both systems have are exported by name on Linux, and listed in `darwin` for dyld.

#![cfg_attr(
    target_os = "macos",
    expect(non_snake_case, reason = "they have their C names")
)]

mod cxx;
mod exit;
#[cfg(target_os = "macos")]
#[path = "darwin/gates.rs"]
pub(crate) mod gates;
mod leaks;
mod loader;
mod malloc;
mod mapping;
mod sanitizer;
mod signal;
mod stack;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "darwin/mod.rs")]
mod system;
mod thread;

#[cfg(target_os = "linux")]
pub(crate) use system::*;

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
