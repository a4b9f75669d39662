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
pub mod linking;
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
