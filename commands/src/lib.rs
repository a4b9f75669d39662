//! What the commands share.

mod arguments;

pub use arguments::parse;
