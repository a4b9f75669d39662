//! `macho-loader PROGRAM ARGUMENT…` runs a Mach-O program on Linux.
//!
//! It does dyld's work, and lets glibc stand in for libSystem. A guarded program also needs the
//! Linux runtime, in `LD_PRELOAD`. It is no model of macOS: only the calls that the tests make are
//! translated.

// Rust's own start-up would install signal handlers in the program's process.
#![cfg_attr(target_os = "linux", no_main)]

#[cfg(target_os = "linux")]
#[path = "."]
mod linux {
    mod dl;
    mod eh_frame;
    mod host;
    mod images;
    #[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
    #[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
    mod machine;
    mod shell;
    mod start;
    mod system;
    mod thread_locals;
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("this loader is for Linux")
}
