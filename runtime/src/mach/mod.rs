//! The logic of the Darwin layer that calls no system function, and so is tested on any host.

pub mod compact;
pub mod dsym;
pub mod image;
pub mod range_table;
pub mod rebind;
pub mod regions;
pub mod suspension;
