//! The sweep runtime.

#![cfg_attr(feature = "shared", no_std)]

pub mod check;
pub mod images;
pub mod report;
#[cfg(feature = "shared")]
mod scratch;
pub mod trace;
