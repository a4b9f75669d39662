//! What a guarded image and the runtime agree on.
//!
//! The rewriter writes these structures and the runtime reads them in memory. Users keep guarded
//! files, so any change here needs a new [`descriptor::VERSION`].

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod abi;
pub mod address_map;
pub mod descriptor;
pub mod follow;
pub mod frames;
pub mod globals;
pub mod image;
pub mod name;
pub mod paths;
pub mod pattern;
