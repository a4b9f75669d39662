//! The sweep runtime.

#![cfg_attr(feature = "shared", no_std)]

extern crate alloc;

pub mod allocator;
pub mod check;
#[cfg(feature = "shared")]
mod exports;
pub mod globals;
#[cfg(feature = "shared")]
mod guards;
pub mod heap;
pub mod images;
pub mod leaks;
#[cfg(target_os = "linux")]
pub mod linking;
pub mod mach;
#[cfg_attr(target_os = "linux", path = "module/linux.rs")]
#[cfg_attr(target_os = "macos", path = "module/darwin.rs")]
pub mod module;
pub mod next;
pub mod options;
pub mod os;
pub mod process;
pub mod report;
#[cfg(any(test, feature = "shared"))]
mod scratch;
pub mod shadow;
mod side_stack;
pub mod signals;
pub mod stack;
pub mod sweep;
pub mod thread;
pub mod trace;
mod vector;
