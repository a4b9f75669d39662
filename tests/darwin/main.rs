//! The runtime for macOS, as far as it can be checked without running it.

mod headers;
mod linking;
mod reading;

use std::fs;
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use libtest_mimic::{Arguments, Trial};
use weavec_test_macho::file::File;
use weavec_test_macho::fixups::{self, Fixup, Target};
use weavec_tests::darwin;
use weavec_tests::process::Run;

type Check = fn(&Runtime) -> Result<()>;

const CHECKS: &[(&str, Check)] = &[
    ("passes_clippy", passes_clippy),
    (
        "imports_only_what_the_stub_has",
        linking::imports_only_what_the_stub_has,
    ),
    (
        "exports_only_its_own_names",
        linking::exports_only_its_own_names,
    ),
    (
        "interposes_through_gates",
        linking::interposes_through_gates,
    ),
    (
        "interposes_the_allocator_and_fortified_calls",
        linking::interposes_what_it_should,
    ),
    (
        "is_signed_and_starts_without_thread_locals",
        linking::is_signed_and_starts_without_thread_locals,
    ),
    (
        "has_the_zone_that_the_headers_declare",
        headers::zone_is_as_declared,
    ),
    (
        "asks_for_thread_states_as_declared",
        headers::thread_states_are_as_declared,
    ),
    ("reads_a_mapped_image", reading::reads_a_mapped_image),
    ("reads_unwind_tables", reading::reads_unwind_tables),
    (
        "can_unwind_its_own_entries",
        reading::can_unwind_its_own_entries,
    ),
    ("reads_a_universal_dsym", reading::reads_a_universal_dsym),
];

/// The linked library of one architecture.
struct Runtime {
    architecture: &'static str,
    file: File<'static>,
    fixups: Vec<Fixup<'static>>,
}

impl Runtime {
    fn build(architecture: &'static str) -> Result<Self> {
        let file = File::read(fs::read(darwin::runtime(architecture)?)?.leak())?;
        let fixups = fixups::read(&file)?;
        Ok(Self {
            architecture,
            file,
            fixups,
        })
    }

    fn is_arm64(&self) -> bool {
        self.architecture == "aarch64"
    }

    /// What dyld stores at `address`.
    fn pointer_at(&self, address: u64) -> Option<Target<'static>> {
        Some(self.fixups.iter().rfind(|it| it.address == address)?.target)
    }

    /// The symbols of what the pointer at `address` leads to, in one string.
    fn name_at(&self, address: u64) -> Result<String> {
        Ok(match self.pointer_at(address) {
            None => String::new(),
            Some(Target::Import(import)) => import.name.into(),
            Some(Target::Local(target)) => {
                let symbols = self.file.symbols()?.into_iter();
                // The compiler marks where the function before ends.
                let here = symbols.filter(|it| it.address == target && !it.name.starts_with('.'));
                Vec::from_iter(here.map(|it| it.name)).join(" ")
            }
        })
    }
}

fn passes_clippy(runtime: &Runtime) -> Result<()> {
    darwin::cargo("clippy", runtime.architecture)?
        .args([
            "--package=weavec-runtime",
            "--features=shared",
            "--profile=runtime",
        ])
        .args(["--", "--deny=warnings"])
        .succeed_within(darwin::LIMIT)?;
    Ok(())
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for architecture in ["aarch64", "x86_64"] {
        let built: &OnceLock<Result<Runtime>> = Box::leak(Box::default());
        trials.extend(CHECKS.iter().map(|&(name, check)| {
            Trial::test(format!("{architecture}::{name}"), move || {
                let runtime = built.get_or_init(|| Runtime::build(architecture)).as_ref();
                let outcome = runtime
                    .map_err(|error| anyhow!("{error:#}"))
                    .and_then(check);
                Ok(outcome.map_err(|error| format!("{error:#}"))?)
            })
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
