//! The ways of running a workload that are compared.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use weavec_compare::invocation::Invocation;
use weavec_compare::process;
use weavec_tests::process::Run;
use weavec_tests::tool::{Summary, Tool};
use weavec_tests::{arm64, packages};

use crate::compile::{ASAN, NATIVE, compile};
use crate::measure::Contender;
use crate::programs::Program;
use crate::workloads::{Subject, Workload};

const GUARD_LIMIT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Variant {
    Native,
    Guarded,
    Asan,
    Valgrind,
}

impl Variant {
    pub fn title(self) -> &'static str {
        match self {
            Self::Native => "Native",
            Self::Guarded => "Guarded",
            Self::Asan => "ASan",
            Self::Valgrind => "Valgrind",
        }
    }

    pub fn exists_for(self, workload: &Workload) -> bool {
        self != Self::Asan || matches!(workload.subject, Subject::Compiled(_))
    }
}

/// What it takes to get a workload ready to run.
pub struct Setup {
    pub cache: PathBuf,
    pub inputs: PathBuf,
    pub rounds: usize,
    pub is_arm64: bool,
    /// Present if the guarded variant is wanted.
    pub tool: Option<Tool>,
    pub rewrite_options: Vec<String>,
}

impl Setup {
    /// Guards `input` with the options that were asked for.
    pub fn guard(&self, input: &Path, output: &Path) -> Result<Summary> {
        self.guard_with(input, output, &[])
    }

    fn guard_with(&self, input: &Path, output: &Path, options: &[&str]) -> Result<Summary> {
        let tool = self.tool.as_ref().expect("guarding was asked for");
        let mut command = tool.command(input, output);
        process::isolate(command.args(&self.rewrite_options).args(options));
        Summary::parse(command.succeed_within(GUARD_LIMIT)?)
    }

    /// Builds or installs, and if need be guards, the workload's program.
    pub fn contender(&self, workload: &Workload, variant: Variant) -> Result<Contender> {
        let settings = workload.environment.iter();
        let mut environment = Vec::from_iter(settings.map(|&(name, value)| (name, value.into())));
        let executable = match workload.subject {
            Subject::Compiled(program) => self.compiled(program, variant)?,
            Subject::Stock { packages, commands } => {
                packages::install(packages)?;
                let folder = self.stock(commands, variant)?;
                environment.extend([
                    ("PATH", folder.clone().into()),
                    ("LC_ALL", "C.UTF-8".into()),
                ]);
                folder.join(commands[0])
            }
        };
        let mut rounds = self.rounds;
        let mut words: Vec<OsString> = Vec::new();
        if self.is_arm64 {
            let emulator = arm64::emulator();
            words.push(emulator.get_program().into());
            words.extend(emulator.get_args().map(OsString::from));
        }
        match variant {
            Variant::Native | Variant::Guarded => {}
            Variant::Asan => environment.push(("ASAN_OPTIONS", "detect_leaks=0".into())),
            Variant::Valgrind => {
                rounds = 1;
                words.extend(VALGRIND.iter().map(OsString::from));
            }
        }
        words.push(executable.into());
        words.extend(workload.arguments.iter().map(OsString::from));
        let invocation = Invocation {
            folder: Some(self.inputs.clone()),
            environment,
            words,
            ..Invocation::default()
        };
        Ok(Contender {
            invocation,
            load: workload.load,
            rounds,
        })
    }

    fn compiled(&self, program: &Program, variant: Variant) -> Result<PathBuf> {
        let is_asan = variant == Variant::Asan;
        let build = if is_asan { ASAN } else { NATIVE };
        let executable = compile(program, &build, &self.cache, self.is_arm64)?;
        if variant != Variant::Guarded {
            return Ok(executable);
        }
        let folder = executable.with_file_name("../guarded");
        fs::create_dir_all(&folder)?;
        let guarded = folder.join(program.name);
        announce(program.name, &self.guard(&executable, &guarded)?);
        Ok(guarded)
    }

    /// A folder that holds `commands`, as guarded copies or as links to the originals.
    fn stock(&self, commands: &[&str], variant: Variant) -> Result<PathBuf> {
        let folder = self
            .cache
            .join("stock")
            .join(variant.title().to_lowercase());
        fs::create_dir_all(&folder)?;
        for command in commands {
            let (original, copy) = (Path::new("/bin").join(command), folder.join(command));
            if variant == Variant::Guarded {
                announce(
                    command,
                    &self.guard_with(&original, &copy, &["--with-libs"])?,
                );
            } else if !copy.is_symlink() {
                symlink(original, copy)?;
            }
        }
        Ok(folder)
    }
}

fn announce(name: &str, summary: &Summary) {
    eprintln!(
        "Guarded {name}: {}% of its code, {} accesses checked",
        summary.percent_guarded, summary.accesses_checked
    );
}

/// The other variants do not track uninitialised values, so Valgrind is spared that work too. It is
/// named by its path because a stock workload has its own `PATH`.
const VALGRIND: &[&str] = &[
    "/usr/bin/valgrind",
    "--quiet",
    "--vgdb=no",
    "--leak-check=no",
    "--undef-value-errors=no",
    "--trace-children=yes",
];
