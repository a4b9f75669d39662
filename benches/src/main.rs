//! The benchmark suite. `docs/benchmarks.md` describes its method.

mod calls;
mod compile;
mod inputs;
mod measure;
mod programs;
mod rewriting;
mod sources;
mod statistics;
mod table;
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

use crate::variant::{Setup, Variant};
use crate::workloads::{WORKLOADS, Workload};

/// The name that selects the measurement of the rewriter itself.
const REWRITING: &str = "rewriting";
/// The same for single guarded library calls.
const CALLS: &str = "calls";

/// Measures guarded programs against native, AddressSanitizer and Valgrind runs.
#[derive(Parser)]
struct Options {
    /// What to measure [default: everything]
    #[arg(value_name = "WORKLOAD", value_parser = workload_names())]
    workloads: Vec<String>,

    /// What to compare with the native run
    #[arg(long, value_delimiter = ',', default_value = "guarded,asan,valgrind")]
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
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|chosen| chosen == name)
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
    PossibleValuesParser::new(names.chain([REWRITING, CALLS]))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let variants = options.chosen_variants();
    let workloads = Vec::from_iter(WORKLOADS.iter().filter(|each| options.selects(each.name)));
    let setup = set_up(&options, &variants)?;

    if let Some(variant) = options.print_command {
        for workload in workloads {
            println!("{}", setup.contender(workload, variant)?.invocation);
        }
        return Ok(());
    }
    if !workloads.is_empty() {
        println!("{}", compare_variants(&setup, &workloads, &variants)?);
    }
    if let Some(tool) = &setup.tool
        && options.selects(REWRITING)
        && !options.arm64
    {
        println!(
            "{}",
            rewriting::measure(tool, &setup.rewrite_options, setup.rounds)?
        );
    }
    if let Some(tool) = &setup.tool
        && options.selects(CALLS)
    {
        println!("{}", calls::measure(tool, &setup.rewrite_options)?);
    }
    Ok(())
}

fn set_up(options: &Options, variants: &BTreeSet<Variant>) -> Result<Setup> {
    let is_guarding = variants.contains(&Variant::Guarded);
    ensure!(
        is_guarding
            || !options
                .workloads
                .iter()
                .any(|name| name == REWRITING || name == CALLS),
        "measuring `{REWRITING}` or `{CALLS}` needs the guarded variant"
    );
    packages::install(&["gcc", "g++", "time"])?;
    if variants.contains(&Variant::Valgrind) {
        packages::install(&["valgrind"])?;
    }
    let mut rewrite_options = options.rewrite_option.clone();
    if options.arm64 {
        rewrite_options.push(Arm64::prepare()?.runtime_option());
    }
    let cache = workspace::target_dir().join("bench");
    let inputs = cache.join("inputs");
    inputs::write_all(&inputs, if options.arm64 { 4 } else { 1 })?;
    Ok(Setup {
        cache,
        inputs,
        rounds: options.rounds.get(),
        tool: is_guarding.then(Tool::build).transpose()?,
        rewrite_options,
        is_arm64: options.arm64,
    })
}

fn compare_variants(
    setup: &Setup,
    workloads: &[&Workload],
    variants: &BTreeSet<Variant>,
) -> Result<String> {
    let mut rows = Vec::new();
    for workload in workloads {
        let contenders = variants
            .iter()
            .map(|variant| setup.contender(workload, *variant));
        let contenders = contenders.collect::<Result<Vec<_>>>()?;
        eprintln!("Running {}", workload.name);
        rows.push((workload.name, measure::compare(&contenders)?));
    }
    let columns = Vec::from_iter(variants.iter().map(|variant| variant.title()));
    Ok(table::render(&columns, &rows))
}
