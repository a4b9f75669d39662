//! Runs several builds of a program side by side, and compares their reports, output and cost.
//!
//! [`command`] is `weavec-compare`: `runner` observes each of the `builds` on each input, `verdict`
//! judges what it saw, and `views` shows the `comparison`. The benchmarks share the public modules.

mod builds;
pub mod capture;
pub mod chart;
pub mod command;
mod comparison;
pub mod cost;
mod interrupt;
pub mod invocation;
pub mod process;
mod runner;
pub mod statistics;
pub mod table;
mod text;
mod valgrind;
mod verdict;
mod views;
