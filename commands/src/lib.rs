//! What the commands share.

mod arguments;
mod output;
pub mod progress;
pub mod signals;

pub use arguments::parse;
pub use output::write_whole;
