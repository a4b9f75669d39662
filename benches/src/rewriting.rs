//! Measures the rewriter itself.

use std::fs;
use std::path::Path;

use anyhow::Result;
use weavec_compare::cost::{MIB, show_ratio};
use weavec_compare::statistics::median;
use weavec_tests::packages;

use crate::targets::Target;
use crate::variant::Setup;

/// What guarding one file takes, as medians.
struct Figures {
    seconds: f64,
    cpu_seconds: f64,
    peak_gib: f64,
    /// The output's size over the input's.
    growth: f64,
}

impl Figures {
    fn of(setup: &Setup, package: &str, file: &str, rounds: usize) -> Result<Self> {
        packages::install(&[package])?;
        let folder = tempfile::tempdir()?;
        let guarded = folder.path().join("guarded");
        let runs = (0..rounds).map(|_| Ok(setup.guard(Path::new(file), &guarded)?.outcome));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            seconds: median(runs.iter().map(|run| run.wall_time.as_secs_f64())),
            cpu_seconds: median(runs.iter().map(|run| run.cpu_time.as_secs_f64())),
            peak_gib: median(runs.iter().map(|run| run.peak_bytes as f64)) / (1024.0 * MIB),
            growth: fs::metadata(guarded)?.len() as f64 / fs::metadata(file)?.len() as f64,
        })
    }

    fn cost(&self) -> String {
        format!(
            "{:.2} s ({:.2} s of CPU time), {:.2} GiB",
            self.seconds, self.cpu_seconds, self.peak_gib
        )
    }
}

pub fn measure(setup: &Setup) -> Result<Vec<Target>> {
    let python = Figures::of(setup, "python3.11", "/usr/bin/python3.11", setup.rounds)?;
    let llvm = "/usr/lib/x86_64-linux-gnu/libLLVM-14.so.1";
    let llvm = Figures::of(setup, "libllvm14", llvm, 1)?;
    let growth = [python.growth, llvm.growth];
    Ok(vec![
        Target {
            name: "Rewriting python3.11",
            goal: "≤ 0.5 s",
            measured: python.cost(),
            is_met: python.seconds <= 0.5,
        },
        Target {
            name: "Rewriting libLLVM 14 (105 MiB)",
            goal: "≤ 15 s and 3 GiB",
            measured: llvm.cost(),
            is_met: llvm.seconds <= 15.0 && llvm.peak_gib <= 3.0,
        },
        Target {
            name: "File size of those two",
            goal: "≤ 3.3×",
            measured: growth.map(show_ratio).join(" and "),
            is_met: growth.iter().all(|growth| *growth <= 3.3),
        },
    ])
}
