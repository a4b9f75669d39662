//! Writes a run's figures into the manual.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use weavec_compare::cost::Standing;
use weavec_tests::workspace;

use crate::results::{self, Row};
use crate::variant::Variant;

const PAGE: &str = "docs/benchmarks.md";
const CHART: &str = "docs/benchmarks.svg";
/// Valgrind takes longer than all the rest, so its figures are kept from one run to the next.
const VALGRIND_FIGURES: &str = "benches/valgrind.json";
const START: &str = "<!-- weavec-bench --publish writes from here -->\n";
const END: &str = "<!-- to here -->\n";

/// Keeps the Valgrind figures that `rows` have, and gives the other rows the ones kept earlier.
pub fn exchange_valgrind_figures(rows: &mut [Row]) -> Result<()> {
    let path = workspace::root().join(VALGRIND_FIGURES);
    let mut kept: BTreeMap<String, Standing> = serde_json::from_slice(&fs::read(&path)?)?;
    for row in rows {
        let name = row.workload.name;
        if let Some(fresh) = row.standings.get(&Variant::Valgrind) {
            kept.insert(name.into(), *fresh);
        } else if let Some(earlier) = kept.get(name) {
            row.standings.insert(Variant::Valgrind, *earlier);
        }
    }
    Ok(fs::write(
        path,
        serde_json::to_string_pretty(&kept)? + "\n",
    )?)
}

pub fn write_manual(rows: &[Row], tables: &str, rounds: usize) -> Result<()> {
    let root = workspace::root();
    let page = fs::read_to_string(root.join(PAGE))?;
    let parts = page.split_once(START).zip(page.split_once(END));
    let ((before, _), (_, after)) = parts.with_context(|| format!("{PAGE} has lost its marks"))?;
    let source = format!("From `--rounds {rounds}` on {}.", machine()?);
    let page = format!("{before}{START}\n{source}\n\n{tables}\n{END}{after}");
    fs::write(root.join(PAGE), page)?;
    Ok(fs::write(root.join(CHART), results::chart(rows).svg())?)
}

fn machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let models = processors.lines().filter_map(|line| {
        let (_, model) = line.strip_prefix("model name")?.split_once(": ")?;
        Some(model)
    });
    let models = Vec::from_iter(models);
    let model = models.first().context("the processor has no name")?;
    Ok(format!("{} cores ({model})", models.len()))
}
