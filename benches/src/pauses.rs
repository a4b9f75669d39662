//! Measures sweeps in a busy server with a big heap.

use std::process::Command;

use anyhow::{Context, Result};
use weavec_compare::statistics::median;
use weavec_tests::process::Run;

use crate::driver::{Driver, LIMIT};
use crate::targets::Target;
use crate::variant::Setup;

const MIB: usize = 256;
const GROWTH: usize = 10;
/// Values that hold no pointers, and values of which a quarter of the words are.
const KINDS: [&str; 2] = ["plain", "linked"];

struct Sweeps {
    longest_ms: f64,
    /// Their part of the time spent serving.
    share: f64,
}

impl Sweeps {
    /// Medians over the rounds.
    fn of(store: &Driver, mib: usize, kind: &str, rounds: usize) -> Result<Self> {
        let runs = (0..rounds).map(|_| Self::of_one_run(store, mib, kind));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            longest_ms: median(runs.iter().map(|run| run.longest_ms)),
            share: median(runs.iter().map(|run| run.share)),
        })
    }

    fn of_one_run(store: &Driver, mib: usize, kind: &str) -> Result<Self> {
        let run = Command::new(&store.guarded)
            .args([&mib.to_string(), kind])
            .env("WEAVEC_RT_STATS", "1")
            .succeed_within(LIMIT)?;
        let seconds: f64 = run.stdout_text().trim().parse()?;
        let statistics = run.stderr_text();
        Ok(Self {
            longest_ms: milliseconds(&statistics, "longest pause")?,
            share: milliseconds(&statistics, "total pause")? / 1e3 / seconds,
        })
    }
}

fn milliseconds(statistics: &str, name: &str) -> Result<f64> {
    let rest = statistics.split_once(&format!("{name}: "));
    let figure = rest.and_then(|(_, rest)| rest.split_once(" ms")?.0.parse().ok());
    (figure.filter(|&figure| figure > 0.0)).with_context(|| format!("no {name} in: {statistics}"))
}

pub fn measure(setup: &Setup) -> Result<Vec<Target>> {
    let store = Driver::build(setup, "store.c")?;
    let both = |mib, rounds| {
        let [plain, linked] = KINDS.map(|kind| Sweeps::of(&store, mib, kind, rounds));
        anyhow::Ok([plain?, linked?])
    };
    let (small, big) = (both(MIB, setup.rounds)?, both(GROWTH * MIB, 1)?);
    let growth = [0, 1].map(|kind| big[kind].longest_ms / small[kind].longest_ms);
    let show = |each: &dyn Fn(usize) -> String| format!("{} and {}", each(0), each(1));
    Ok(vec![
        Target {
            name: "Longest pause, 256 MiB live",
            goal: "≤ 16 ms with few pointers, ≤ 40 ms with a quarter of all words",
            measured: show(&|kind| format!("{:.1} ms", small[kind].longest_ms)),
            is_met: small[0].longest_ms <= 16.0 && small[1].longest_ms <= 40.0,
        },
        Target {
            name: "Longest pause, ten times the heap",
            goal: "≤ 10× those",
            measured: show(&|kind| {
                format!("{:.1}× ({:.0} ms)", growth[kind], big[kind].longest_ms)
            }),
            is_met: growth.iter().all(|&growth| growth <= GROWTH as f64),
        },
        Target {
            name: "Sweeping in a busy server of that size",
            goal: "≤ 15% of its run time",
            measured: show(&|kind| format!("{:.0}%", 100.0 * big[kind].share)),
            is_met: big.iter().all(|sweeps| sweeps.share <= 0.15),
        },
    ])
}
