//! What the end-to-end suites and the benchmarks share.

pub mod arm64;
pub mod darwin;
pub mod host;
pub mod macos;
pub mod packages;
pub mod page;
pub mod parallel;
pub mod process;
pub mod rust;
pub mod tool;
pub mod wheels;
pub mod workspace;
pub mod zig;
