//! Runs several builds of a program side by side, and compares their reports, output and cost.

pub mod capture;
pub mod chart;
pub mod cost;
pub mod invocation;
pub mod process;
pub mod statistics;
pub mod table;
pub mod text;
