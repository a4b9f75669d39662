//! The architectures that cases are built for, and how their programs run here.

use std::path::Path;
use std::process::Command;

use weavec_tests::arm64::{self, Arm64};

use crate::spec::Settings;

/// What the emulator adds to a program's resident size.
const EMULATOR_MIB: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub enum Platform {
    X86_64,
    Arm64(&'static Arm64),
}

impl Platform {
    pub const NAMES: [&str; 2] = ["x86_64", "arm64"];

    /// It starts the names of its tests, and marks the folder and the lines that are for it alone.
    pub fn name(self) -> &'static str {
        Self::NAMES[usize::from(self.is_emulated())]
    }

    pub fn is_emulated(self) -> bool {
        matches!(self, Self::Arm64(_))
    }

    pub fn gnu_tool(self, name: &str) -> Command {
        match self {
            Self::X86_64 => Command::new(name),
            Self::Arm64(_) => Command::new(arm64::tool(name)),
        }
    }

    pub fn clang(self, name: &str) -> Command {
        let mut command = Command::new(name);
        if self.is_emulated() {
            command.args(["-target", arm64::GNU_TARGET]);
        }
        command
    }

    pub fn rustc(self) -> Command {
        let Self::Arm64(tools) = self else {
            return Command::new("rustc");
        };
        let mut command = Command::new(&tools.rustc);
        command.args(["--target", arm64::RUST_TARGET]);
        command.arg(format!("-Clinker={}", arm64::tool("gcc")));
        command
    }

    /// Runs `program` with these settings and an otherwise bare environment.
    pub fn command(self, program: &Path, settings: &Settings) -> Command {
        let mut words = Vec::from_iter(settings.under.iter().map(Into::into));
        let mut variables = settings.env.clone();
        if self.is_emulated() {
            let mut emulator = arm64::emulator();
            // The standard cipher for signing pointers is very slow to emulate.
            emulator.args(["-cpu", "max,pauth-impdef=on"]);
            emulator.args(&settings.emulator);
            for (name, value) in variables.drain(..) {
                emulator.args(["-E", &format!("{name}={value}")]);
            }
            words.push(emulator.get_program().to_owned());
            words.extend(emulator.get_args().map(Into::into));
        }
        words.push(program.into());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear();
        command.env("PATH", "/usr/bin:/bin").envs(variables);
        command
    }

    pub fn overhead_mib(self) -> u64 {
        if self.is_emulated() { EMULATOR_MIB } else { 0 }
    }
}
