//! Damages small, sound files, to see that the rewriter guards or refuses whatever it is given.
//!
//! Every input is a whole file, so any that fails can be handed to `weavec-rewrite`. The targets
//! differ in the [`Part`] of it that they change.

#[cfg(feature = "libfuzzer")]
pub mod harness;
mod part;
pub mod seeds;

pub use part::Part;

/// Holds a folder of inputs for each target, and the seeds.
pub const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus");
