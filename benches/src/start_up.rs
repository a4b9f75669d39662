//! Measures what guarding adds to the life of a process that does nothing.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use weavec_compare::statistics::median;

use crate::driver::Driver;
use crate::targets::Target;
use crate::variant::Setup;

const RUNS_PER_ROUND: usize = 100;

/// It waits without the usual watchdog, which would take longer than the program.
fn milliseconds(program: &Path) -> Result<f64> {
    let start = Instant::now();
    let status = Command::new(program).env_clear().status()?;
    ensure!(status.success(), "{}: {status}", program.display());
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

pub fn measure(setup: &Setup) -> Result<Vec<Target>> {
    let empty = Driver::build(setup, "empty.c")?;
    let pair = |_| Ok((milliseconds(&empty.native)?, milliseconds(&empty.guarded)?));
    let pairs = (0..setup.rounds * RUNS_PER_ROUND).map(pair);
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    let native = median(pairs.iter().map(|pair| pair.0));
    let added = median(pairs.iter().map(|(native, guarded)| guarded - native));
    Ok(vec![Target {
        name: "Start-up",
        goal: "≤ 1 ms added",
        measured: format!("{added:.2} ms, to {native:.2} ms"),
        is_met: added <= 1.0,
    }])
}
