//! The systems that cases are built for, and the tools that build and run their programs here.

use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use weavec_tests::arm64::{self, Arm64};
use weavec_tests::host::IS_A_MAC;
use weavec_tests::macos::{Architecture, Loader};
use weavec_tests::tool::Tool;
use weavec_tests::{packages, process};

use crate::spec::Settings;

const LINUX_PACKAGES: &[&str] = &[
    "gcc",
    "g++",
    "binutils",
    "clang-19",
    "lld-19",
    "llvm-19",
    "mold",
    "gdb",
    "strace",
    "libjemalloc-dev",
    "libtcmalloc-minimal4",
];

/// What the emulator adds to a program's resident size.
const EMULATOR_MIB: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Platform {
    pub is_macos: bool,
    pub architecture: Architecture,
}

impl Platform {
    /// These mark the folders and the lines that are for some platforms alone.
    pub const TAGS: [&str; 4] = ["linux", "macos", "x86_64", "arm64"];

    pub fn all() -> impl Iterator<Item = Self> {
        [false, true].into_iter().flat_map(|is_macos| {
            Architecture::ALL.map(|architecture| Self {
                is_macos,
                architecture,
            })
        })
    }

    pub fn has_tag(self, tag: &str) -> bool {
        [
            Self::TAGS[usize::from(self.is_macos)],
            self.architecture.name(),
        ]
        .contains(&tag)
    }

    pub fn is_arm64(self) -> bool {
        self.architecture == Architecture::Arm64
    }

    /// Linux runs them all, but a Mac only its own.
    pub fn runs_here(self) -> bool {
        !IS_A_MAC || (self.is_macos && self.is_arm64() == cfg!(target_arch = "aarch64"))
    }

    pub fn is_emulated(self) -> bool {
        self.is_arm64() && !IS_A_MAC
    }

    pub fn is_in_loader(self) -> bool {
        self.is_macos && !IS_A_MAC
    }

    pub fn overhead_mib(self) -> u64 {
        if self.is_emulated() { EMULATOR_MIB } else { 0 }
    }
}

/// It starts the names of its tests.
impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let system = if self.is_macos { "-macos" } else { "" };
        write!(f, "{}{system}", self.architecture.name())
    }
}

pub enum Toolbox {
    Linux,
    LinuxArm64(Arm64),
    /// For macOS on Linux, with the Darwin runtime.
    Loader(Loader, &'static Path),
    /// Apple's own.
    Mac,
}

impl Toolbox {
    pub fn prepare(platform: Platform, tool: &Tool) -> Result<Self> {
        if IS_A_MAC {
            return Ok(Self::Mac);
        }
        packages::install(LINUX_PACKAGES)?;
        let architecture = platform.architecture;
        Ok(match (platform.is_macos, architecture) {
            (false, Architecture::X86_64) => Self::Linux,
            (false, Architecture::Arm64) => Self::LinuxArm64(Arm64::prepare()?),
            (true, _) => Self::Loader(
                Loader::prepare(architecture, tool)?,
                architecture.runtime()?,
            ),
        })
    }

    pub fn runtime_option(&self) -> Option<String> {
        match self {
            Self::Linux | Self::Mac => None,
            Self::LinuxArm64(tools) => Some(tools.runtime_option()),
            Self::Loader(_, runtime) => Some(format!("--runtime={}", runtime.display())),
        }
    }

    fn gnu_tool(&self, name: &str) -> Command {
        match self {
            Self::LinuxArm64(_) => Command::new(arm64::tool(name)),
            _ => Command::new(name),
        }
    }

    pub fn strip(&self) -> Command {
        match self {
            Self::Loader(..) => Command::new("llvm-strip-19"),
            _ => self.gnu_tool("strip"),
        }
    }

    pub fn gcc(&self, is_cpp: bool) -> Command {
        with_llvm_linker(self.gnu_tool(if is_cpp { "g++" } else { "gcc" }))
    }

    pub fn clang(&self, is_cpp: bool) -> Command {
        let name = if is_cpp { "clang++" } else { "clang" };
        let mut command = match self {
            Self::Mac => return Command::new(name),
            Self::Loader(loader, _) => return loader.clang(is_cpp),
            _ => with_llvm_linker(Command::new(format!("{name}-19"))),
        };
        if let Self::LinuxArm64(_) = self {
            command.args(["-target", arm64::GNU_TARGET]);
        }
        command
    }

    pub fn rustc(&self) -> Command {
        let Self::LinuxArm64(tools) = self else {
            return Command::new("rustc");
        };
        let mut command = Command::new(&tools.rustc);
        command.args(["--target", arm64::RUST_TARGET]);
        command.arg(format!("-Clinker={}", arm64::tool("gcc")));
        command
    }

    /// Runs `program` with these settings and an otherwise bare environment.
    pub fn command(&self, program: &Path, is_guarded: bool, settings: &Settings) -> Command {
        let mut words = Vec::from_iter(settings.under.iter().map(Into::into));
        let mut variables = settings.env.as_slice();
        match self {
            Self::Linux | Self::Mac => words.push(program.into()),
            Self::LinuxArm64(_) => {
                let mut emulator = arm64::emulator();
                // The standard cipher for signing pointers is very slow to emulate.
                emulator.args(["-cpu", "max,pauth-impdef=on"]);
                emulator.args(&settings.emulator);
                for (name, value) in std::mem::take(&mut variables) {
                    emulator.args(["-E", &format!("{name}={value}")]);
                }
                words.extend(process::words(emulator.arg(program)));
            }
            Self::Loader(loader, _) => {
                words.extend(loader.words(program, is_guarded, std::mem::take(&mut variables)));
            }
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear();
        command
            .env("PATH", "/usr/bin:/bin")
            .envs(variables.to_vec());
        command
    }
}

fn with_llvm_linker(mut compiler: Command) -> Command {
    // Debian keeps the unversioned ld.lld there.
    compiler.arg("-B/usr/lib/llvm-19/bin");
    compiler
}
