//! The ways of running a workload that are compared.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use weavec_tests::arm64;
use weavec_tests::tool::Tool;

use crate::compile::{ASAN, NATIVE, compile};
use crate::measure::{Contender, Invocation};
use crate::workloads::Workload;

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
    /// Builds, and if need be guards, the workload's program.
    pub fn contender(&self, workload: &Workload, variant: Variant) -> Result<Contender> {
        let build = if variant == Variant::Asan {
            ASAN
        } else {
            NATIVE
        };
        let executable = compile(workload.program, &build, &self.cache, self.is_arm64)?;
        let mut rounds = self.rounds;
        let mut environment = Vec::new();
        let mut words: Vec<OsString> = Vec::new();
        if self.is_arm64 {
            let emulator = arm64::emulator();
            words.push(emulator.get_program().into());
            words.extend(emulator.get_args().map(OsString::from));
        }
        match variant {
            Variant::Native => words.push(executable.into()),
            Variant::Guarded => {
                let tool = self.tool.as_ref().expect("guarding was asked for");
                let folder = executable.with_file_name("../guarded");
                fs::create_dir_all(&folder)?;
                let guarded = folder.join(workload.program.name);
                let summary = tool.guard(&executable, &guarded, &self.rewrite_options)?;
                eprintln!(
                    "Guarded {}: {}% of its code, {} accesses checked",
                    workload.program.name, summary.percent_guarded, summary.accesses_checked
                );
                words.push(guarded.into());
            }
            Variant::Asan => {
                environment.push(("ASAN_OPTIONS", "detect_leaks=0"));
                words.push(executable.into());
            }
            Variant::Valgrind => {
                rounds = 1;
                words.extend(VALGRIND.iter().map(OsString::from));
                words.push(executable.into());
            }
        }
        words.extend(workload.arguments.iter().map(OsString::from));
        let invocation = Invocation {
            folder: self.inputs.clone(),
            environment,
            words,
        };
        Ok(Contender { invocation, rounds })
    }
}

/// The other variants do not track uninitialised values, so Valgrind is spared that work too.
const VALGRIND: &[&str] = &[
    "valgrind",
    "--quiet",
    "--vgdb=no",
    "--leak-check=no",
    "--undef-value-errors=no",
];
