//! Measures `malloc` and `free` alone, beside AddressSanitizer's.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use weavec_compare::cost::show_ratio;
use weavec_compare::statistics::median;
use weavec_tests::process::Run;

use crate::driver::{Driver, LIMIT};
use crate::targets::Target;
use crate::variant::Setup;

/// What a second thread must multiply the throughput by.
const LEAST_SCALING: f64 = 1.5;

/// Pairs of calls in a second, on one thread and on two.
fn rates(program: &Path) -> Result<[f64; 2]> {
    let [one, two] = ["1", "2"].map(|threads| {
        let run = Command::new(program)
            .arg(threads)
            .env("ASAN_OPTIONS", "detect_leaks=0")
            .succeed_within(LIMIT)?;
        anyhow::Ok(run.stdout_text().trim().parse()?)
    });
    Ok([one?, two?])
}

pub fn measure(setup: &Setup) -> Result<Vec<Target>> {
    let churn = Driver::build(setup, "churn.c")?;
    let asan = churn.with_asan()?;
    let rounds = (0..setup.rounds).map(|_| Ok((rates(&churn.guarded)?, rates(&asan)?)));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    let lead = [0, 1].map(|n| median(rounds.iter().map(|(ours, asan)| ours[n] / asan[n])));
    let millions = median(rounds.iter().map(|(ours, _)| ours[0] / 1e6));
    let scaling = median(rounds.iter().map(|(ours, _)| ours[1] / ours[0]));
    Ok(vec![
        Target {
            name: "`malloc` and `free`, one and two threads",
            goal: "≥ 3× ASan's throughput",
            measured: lead.map(show_ratio).join(" and "),
            is_met: lead.iter().all(|&lead| lead >= 3.0),
        },
        Target {
            name: "The same, two threads over one",
            goal: "≥ 1.5×",
            measured: format!(
                "{} ({millions:.0} million pairs a second on one)",
                show_ratio(scaling)
            ),
            is_met: scaling >= LEAST_SCALING,
        },
    ])
}
