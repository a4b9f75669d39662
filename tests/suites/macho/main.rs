//! Guards real files from macOS wheels, and judges the results as macOS would, without a Mac.

mod built;
mod computing;
mod damage;
mod handlers;
mod inputs;
mod kept;
mod linkedit;
mod pair;
mod readers;
mod refusals;
mod rules;
mod signature;
mod unwinding;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use weavec_test_macho::file::{self, ARM64, Slice, X86_64};
use weavec_tests::macos::Architecture;
use weavec_tests::parallel::once;
use weavec_tests::process::Run;
use weavec_tests::tool::{Summary, Tool};
use weavec_tests::{darwin, packages, process, workspace};

use inputs::Wheel;
use pair::Pair;

const LEAST_PERCENT_GUARDED: f64 = 99.0;

fn main() -> Result<ExitCode> {
    weavec_tests::host::leave_unless_linux();
    let arguments = Arguments::from_args();
    packages::install(&["llvm-19"])?;
    process::forbid_core_dumps();
    let tool: &Tool = Box::leak(Tool::build()?.into());

    let mut trials = Vec::new();
    for (wheel, paths) in inputs::FILES {
        for path in *paths {
            let name = format!(
                "{}-{}::{}",
                wheel.requirement,
                wheel.platform,
                inputs::file_name(path)
            );
            trials.push(trial(format!("files::{name}"), move |dir| {
                let guarded = Guarded::make(tool, wheel, path, dir)?;
                guarded.check()?;
                guarded
                    .pairs()?
                    .iter()
                    .try_for_each(check_functions_are_copied)
            }));
        }
    }
    trials.extend(built::trials(tool));
    trials.extend(computing::trials(tool));
    trials.extend(damage::trials(tool));
    trials.extend(refusals::trials(tool));
    trials.push(trial("the_tests_compile_for_macos".into(), |_| {
        check_for_macos()
    }));
    Ok(libtest_mimic::run(&arguments, trials).exit_code())
}

/// It is all that can be known here of running the tests on a Mac.
fn check_for_macos() -> Result<()> {
    let mut check = darwin::cargo("check", "aarch64")?;
    check.args([
        "--package=weavec-tests",
        "--package=weavec-test-macho",
        "--all-targets",
    ]);
    check.succeed_within(darwin::LIMIT).map(drop)
}

/// A test that has a folder of its own.
fn trial(name: String, test: impl FnOnce(&Path) -> Result<()> + Send + 'static) -> Trial {
    let folder = format!("macho/{}", name.replace("::", "/"));
    Trial::test(name, move || {
        let verdict = workspace::scratch_dir(&folder).and_then(|dir| test(&dir));
        Ok(verdict.map_err(|error| format!("{error:#}"))?)
    })
}

/// Gives the tool one file with both Darwin runtimes.
fn runtime_option() -> Result<String> {
    static OPTION: OnceLock<Result<String>> = OnceLock::new();
    let join = || {
        let both = workspace::scratch_dir("macho/runtime")?.join("universal.dylib");
        let mut lipo = Command::new("llvm-lipo-19");
        for architecture in Architecture::ALL {
            lipo.arg(architecture.runtime()?);
        }
        lipo.args(["-create", "-output"]).arg(&both).succeed()?;
        Ok(format!("--runtime={}", both.display()))
    };
    once(&OPTION, join).cloned()
}

fn architecture(cpu: u32) -> Option<Architecture> {
    match cpu {
        X86_64 => Some(Architecture::X86_64),
        ARM64 => Some(Architecture::Arm64),
        _ => None,
    }
}

/// A real file, and what the tool made of it.
struct Guarded {
    original: Vec<u8>,
    bytes: Vec<u8>,
    path: PathBuf,
    summary: Summary,
}

impl Guarded {
    /// Both go in `dir`, so that paths relative to the image stay as they are.
    fn make(tool: &Tool, wheel: &Wheel, path: &str, dir: &Path) -> Result<Self> {
        let input = wheel.copy(path, dir)?;
        let path = input.with_added_extension("guarded");
        let summary = tool.guard(&input, &path, &[runtime_option()?])?;
        Ok(Self {
            original: fs::read(input)?,
            bytes: fs::read(&path)?,
            path,
            summary,
        })
    }

    fn check(&self) -> Result<()> {
        let (before, after) = (file::slices(&self.original)?, file::slices(&self.bytes)?);
        let kinds =
            |slices: &[Slice<'_>]| Vec::from_iter(slices.iter().map(|it| (it.cpu, it.subtype)));
        ensure!(kinds(&before) == kinds(&after), "the slices changed");
        for (old, new) in before.iter().zip(&after) {
            match architecture(old.cpu) {
                None => ensure!(
                    old.bytes == new.bytes,
                    "a slice of another architecture changed"
                ),
                Some(_) => ensure!(
                    u64::from(new.offset) % rules::page_size(new.cpu) == 0,
                    "a slice is misaligned"
                ),
            }
        }
        let (pairs, shares) = (self.pairs()?, self.summary.percentages());
        ensure!(
            shares.len() == pairs.len() && shares.iter().all(|&it| it >= LEAST_PERCENT_GUARDED),
            "too little is guarded\n{}",
            self.summary.outcome
        );
        for pair in pairs {
            let name = architecture(pair.guarded.cpu).map_or("", Architecture::name);
            self.check_image(&pair).context(name)?;
            readers::check_with_llvm(&self.path, name)?;
        }
        Ok(())
    }

    fn pairs(&self) -> Result<Vec<Pair<'_>>> {
        let cpus = file::slices(&self.original)?.into_iter().map(|it| it.cpu);
        let cpus = cpus.filter(|&cpu| architecture(cpu).is_some());
        cpus.map(|cpu| Pair::read(&self.original, &self.bytes, cpu))
            .collect()
    }

    fn check_image(&self, pair: &Pair<'_>) -> Result<()> {
        rules::check(&pair.original).context("the original breaks a rule")?;
        signature::check(&pair.original).context("in the original")?;
        rules::check(&pair.guarded)?;
        signature::check_ad_hoc(&pair.guarded)?;
        ensure!(
            signature::has_hardened_runtime(&pair.original)
                == self
                    .summary
                    .outcome
                    .stderr_text()
                    .contains("hardened runtime"),
            "the tool is wrong about the hardened runtime\n{}",
            self.summary.outcome
        );
        kept::check(pair)?;
        unwinding::check(pair)?;
        readers::check_with_goblin(pair.original.bytes, pair.guarded.bytes)
    }
}

/// Confirms the tool's figure from the linker's own list of functions, in a file that keeps no large
/// tables among them.
fn check_functions_are_copied(pair: &Pair<'_>) -> Result<()> {
    let copied = BTreeSet::from_iter(pair.runs()?.iter().map(|run| run.original));
    let text = &pair
        .original
        .section("__TEXT", "__text")
        .context("no code")?
        .memory;
    let mut bounds = pair.original.function_starts()?;
    bounds.retain(|start| text.contains(start));
    bounds.push(text.end);
    let is_copied = |ends: &&[u64]| copied.range(ends[0]..ends[1]).next().is_some();
    let bytes: u64 = bounds
        .windows(2)
        .filter(is_copied)
        .map(|ends| ends[1] - ends[0])
        .sum();
    let percent = 100.0 * bytes as f64 / (text.end - text.start) as f64;
    ensure!(
        percent >= LEAST_PERCENT_GUARDED,
        "only {percent:.1}% of its functions have copies"
    );
    Ok(())
}
