//! Error reports as data.
//!
//! The runtime fills a [`Report`] and writes it as text and as JSON, without `std`. The commands
//! read either form back, merge repeats, name frames from debug files, and write JSON or SARIF.

#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

pub mod json;
#[cfg(feature = "std")]
mod merge;
mod model;
pub mod places;
mod printable;
#[cfg(feature = "std")]
mod read;
#[cfg(feature = "std")]
pub mod sarif;
#[cfg(feature = "std")]
pub mod symbolize;
pub mod text;

#[cfg(feature = "std")]
pub use merge::deduplicate;
pub use model::{Access, Address, Event, Frame, Leak, Report, Source, VERSION};
pub use printable::Printable;
#[cfg(feature = "std")]
pub use read::{Error, parse, read};
