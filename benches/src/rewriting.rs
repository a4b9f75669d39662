//! Measures the rewriter itself.

use std::fs;
use std::path::Path;

use anyhow::Result;
use weavec_tests::packages;
use weavec_tests::tool::Tool;

use crate::statistics::median;

const PACKAGE: &str = "python3.11-minimal";
const SUBJECT: &str = "/usr/bin/python3.11";

/// Guards a large stock program `rounds` times, and says what that cost.
pub fn measure(tool: &Tool, options: &[String], rounds: usize) -> Result<String> {
    packages::install(&[PACKAGE])?;
    let folder = tempfile::tempdir()?;
    let guarded = folder.path().join("guarded");
    let runs = (0..rounds)
        .map(|_| Ok(tool.guard(Path::new(SUBJECT), &guarded, options)?.outcome))
        .collect::<Result<Vec<_>>>()?;
    Ok(format!(
        "Rewriting `{SUBJECT}` takes {:.2} s ({:.2} s of CPU time), and the file grows to {:.2}× its size.",
        median(runs.iter().map(|run| run.wall_time.as_secs_f64())),
        median(runs.iter().map(|run| run.cpu_time.as_secs_f64())),
        fs::metadata(guarded)?.len() as f64 / fs::metadata(SUBJECT)?.len() as f64,
    ))
}
