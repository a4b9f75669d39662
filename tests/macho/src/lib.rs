//! Reads 64-bit Mach-O as dyld and libunwind do, and fails where they would.
//!
//! It is the tests' second opinion, so it shares no code with the rewriter, nor its libraries for
//! the format.

pub mod bytes;
pub mod chains;
pub mod compact;
pub mod exports;
pub mod file;
pub mod fixups;
pub mod unwind;
