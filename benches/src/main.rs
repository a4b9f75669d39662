//! The benchmark suite. `docs/benchmarks.md` describes its method.

mod author;
mod calls;
mod compile;
mod driver;
mod inputs;
mod measure;
mod memcached;
mod pauses;
mod programs;
mod publish;
mod results;
mod rewriting;
mod sources;
mod start_up;
mod targets;
mod throughput;
mod variant;
mod workloads;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use weavec_tests::arm64::Arm64;
use weavec_tests::tool::Tool;
use weavec_tests::{packages, workspace};

use crate::results::Row;
use crate::targets::Target;
use crate::variant::{Setup, Variant};
use crate::workloads::{WORKLOADS, Workload};

type Measurement = fn(&Setup) -> Result<Vec<Target>>;

/// What has targets besides the workloads, by the name that selects it.
const MEASUREMENTS: &[(&str, Measurement)] = &[
    ("pauses", pauses::measure),
    ("throughput", throughput::measure),
    ("start-up", start_up::measure),
    ("rewriting", rewriting::measure),
];
/// The name that selects the measurement of single guarded library calls.
const CALLS: &str = "calls";
/// The names that select half of the workloads.
const TUNED: &str = "tuned";
const HELD_OUT: &str = "held-out";

/// Measures guarded programs against native, AddressSanitizer and Valgrind runs.
#[derive(Parser)]
struct Options {
    /// What to measure [default: everything but `calls`]
    #[arg(value_name = "WORKLOAD", value_parser = workload_names())]
    workloads: Vec<String>,

    /// What to compare with the native run
    #[arg(long, value_delimiter = ',', default_value = "guarded,asan")]
    variants: Vec<Variant>,

    /// Build for arm64 and measure under the emulator, where Valgrind cannot run
    #[arg(long)]
    arm64: bool,

    /// How often to run each variant but Valgrind, which runs once
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,

    /// An option for weavec-rewrite, such as --checks=none; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    rewrite_option: Vec<String>,

    /// Prepare the workloads, then print this variant's commands instead of measuring
    #[arg(long, value_name = "VARIANT", conflicts_with_all = ["variants", "rounds"])]
    print_command: Option<Variant>,

    /// Write the tables and the chart into docs/; with --variants valgrind, renew that column's figures
    #[arg(long, conflicts_with_all = ["arm64", "rewrite_option", "print_command"])]
    publish: bool,
}

impl Options {
    fn names(&self, name: &str) -> bool {
        self.workloads.iter().any(|chosen| chosen == name)
    }

    fn selects(&self, name: &str) -> bool {
        self.workloads.is_empty() || self.names(name)
    }

    fn chosen_workloads(&self) -> Result<Vec<&'static Workload>> {
        let mut chosen = Vec::new();
        for workload in WORKLOADS {
            let half = if workload.is_held_out {
                HELD_OUT
            } else {
                TUNED
            };
            let is_named = self.names(workload.name) || self.names(half);
            if self.arm64 && workload.is_held_out {
                ensure!(!is_named, "`{}` has no arm64 build", workload.name);
            } else if is_named || self.workloads.is_empty() {
                chosen.push(workload);
            }
        }
        Ok(chosen)
    }

    /// Native, the baseline, sorts first.
    fn chosen_variants(&self) -> BTreeSet<Variant> {
        match self.print_command {
            Some(variant) => [variant].into(),
            None => self
                .variants
                .iter()
                .copied()
                .filter(|variant| !self.arm64 || *variant != Variant::Valgrind)
                .chain([Variant::Native])
                .collect(),
        }
    }
}

fn workload_names() -> PossibleValuesParser {
    let names = WORKLOADS.iter().map(|workload| workload.name);
    let names = names.chain(MEASUREMENTS.iter().map(|(name, _)| *name));
    PossibleValuesParser::new(names.chain([TUNED, HELD_OUT, CALLS]))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let variants = options.chosen_variants();
    let workloads = options.chosen_workloads()?;
    let setup = set_up(&options, &variants)?;
    inputs::write_for(&workloads, &setup.inputs, if options.arm64 { 4 } else { 1 })?;

    if let Some(variant) = options.print_command {
        for workload in workloads.iter().filter(|each| variant.exists_for(each)) {
            println!("{}", setup.contender(workload, variant)?.invocation);
        }
        return Ok(());
    }
    let rows = workloads.iter().map(|each| run(&setup, each, &variants));
    let mut rows = rows.collect::<Result<Vec<_>>>()?;
    if options.publish {
        publish::exchange_valgrind_figures(&mut rows)?;
    }
    let is_guarding = setup.tool.is_some();
    let mut tables = Vec::from_iter((!rows.is_empty()).then(|| results::tables(&rows)));
    if is_guarding && !options.arm64 {
        let mut targets = targets::of_workloads(&rows);
        for (name, measure) in MEASUREMENTS
            .iter()
            .filter(|(name, _)| options.selects(name))
        {
            eprintln!("Measuring {name}");
            targets.extend(measure(&setup)?);
        }
        tables.extend((!targets.is_empty()).then(|| targets::table(&targets)));
    }
    let tables = tables.join("\n");
    println!("{tables}");
    if is_guarding && options.publish {
        publish::write_manual(&rows, &tables, setup.rounds)?;
    }
    if options.names(CALLS) {
        println!("{}", calls::measure(&setup)?);
    }
    Ok(())
}

fn set_up(options: &Options, variants: &BTreeSet<Variant>) -> Result<Setup> {
    let is_guarding = variants.contains(&Variant::Guarded);
    for name in MEASUREMENTS.iter().map(|(name, _)| *name).chain([CALLS]) {
        ensure!(
            is_guarding || !options.names(name),
            "measuring `{name}` needs the guarded variant"
        );
    }
    let is_whole = options.workloads.is_empty() && variants.contains(&Variant::Asan);
    ensure!(
        !options.publish || !is_guarding || is_whole,
        "the manual's figures come from one run of everything, with ASan"
    );
    packages::install(&["gcc", "g++"])?;
    if variants.contains(&Variant::Valgrind) {
        packages::install(&["valgrind"])?;
    }
    let mut rewrite_options = options.rewrite_option.clone();
    if options.arm64 {
        rewrite_options.push(Arm64::prepare()?.runtime_option());
    }
    let cache = workspace::target_dir().join("bench");
    Ok(Setup {
        inputs: cache.join("inputs"),
        cache,
        rounds: options.rounds.get(),
        tool: is_guarding.then(Tool::build).transpose()?,
        rewrite_options,
        is_arm64: options.arm64,
    })
}

fn run(setup: &Setup, workload: &'static Workload, variants: &BTreeSet<Variant>) -> Result<Row> {
    let variants = variants
        .iter()
        .copied()
        .filter(|each| each.exists_for(workload));
    let contenders = variants.clone().map(|each| setup.contender(workload, each));
    let contenders = contenders.collect::<Result<Vec<_>>>()?;
    eprintln!("Running {}", workload.name);
    let standings = variants.zip(measure::compare(&contenders)?).collect();
    Ok(Row {
        workload,
        standings,
    })
}
