//! Builds programs for macOS on Linux, and runs them there in the loader of `tests/macho`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::arm64::{self, Arm64};
use crate::parallel::once;
use crate::process::Run;
use crate::tool::Tool;
use crate::zig::Zig;
use crate::{darwin, packages, workspace};

const PACKAGES: &[&str] = &["clang-19", "lld-19", "llvm-19", CXX_LIBRARY];
const CXX_LIBRARY: &str = "libc++1-19";
const LIMIT: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Arm64,
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Arm64];

    /// As Apple spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "arm64",
        }
    }

    /// The Darwin runtime, which `weavec-rewrite` may not carry. It is brought up to date once.
    pub fn runtime(self) -> Result<&'static Path> {
        static RUNTIMES: [OnceLock<Result<PathBuf>>; 2] = [const { OnceLock::new() }; 2];
        let build = || darwin::runtime(["x86_64", "aarch64"][self as usize]);
        Ok(once(&RUNTIMES[self as usize], build)?)
    }
}

/// What stands in for a Mac of one architecture.
#[derive(Debug)]
pub struct Loader {
    architecture: Architecture,
    zig: Zig,
    program: PathBuf,
    linux_runtime: PathBuf,
    /// Holds libc++, if the system does not.
    libraries: Option<PathBuf>,
}

impl Loader {
    /// Installs what is missing, and brings the loader up to date.
    pub fn prepare(architecture: Architecture, tool: &Tool) -> Result<Self> {
        packages::install(PACKAGES)?;
        let mut build = Command::new(env!("CARGO"));
        build.args(["build", "--release", "--package=weavec-test-macho"]);
        let (folder, linux_runtime, libraries) = match architecture {
            Architecture::X86_64 => (workspace::target_dir(), carried_runtime(tool)?, None),
            Architecture::Arm64 => {
                let tools = Arm64::prepare()?;
                let folder = tools.aim(&mut build);
                let home = workspace::target_dir().join("libc++-arm64");
                let root = packages::unpack_foreign("arm64", &[CXX_LIBRARY], &home)?;
                (
                    folder,
                    tools.runtime,
                    Some(root.join("usr/lib/llvm-19/lib")),
                )
            }
        };
        build.current_dir(workspace::root()).succeed_within(LIMIT)?;
        Ok(Self {
            architecture,
            zig: Zig::prepare()?,
            program: folder.join("release/macho-loader"),
            linux_runtime,
            libraries,
        })
    }

    /// Clang, with Apple's headers and LLVM's Mach-O linker.
    pub fn clang(&self, is_cpp: bool) -> Command {
        let mut command = Command::new("clang-19");
        command.arg(format!(
            "--target={}-apple-macos13",
            self.architecture.name()
        ));
        command.args(["-nostdlibinc", "-B/usr/lib/llvm-19/bin", "-fuse-ld=lld"]);
        let mut headers = vec!["libc/include/any-macos-any"];
        if is_cpp {
            headers.splice(..0, ["libcxx/include", "libcxxabi/include"]);
            // There is no stub for libc++, and Debian's must be called as it was compiled.
            command.arg("-Wl,-undefined,dynamic_lookup").arg("-include");
            command.arg(workspace::root().join("tests/macho/libcxx.h"));
            command.args((self.architecture == Architecture::Arm64).then_some("-fc++-abi=aarch64"));
        }
        for folder in headers {
            command.arg("-isystem").arg(self.zig.library.join(folder));
        }
        command.arg("-L").arg(self.zig.stubs());
        command
    }

    pub fn command(&self, program: &Path, is_guarded: bool) -> Command {
        let words = self.words(program, is_guarded, &[]);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    }

    /// The words that run `program`, under the emulator if need be, with only these variables.
    pub fn words(
        &self,
        program: &Path,
        is_guarded: bool,
        variables: &[(String, String)],
    ) -> Vec<OsString> {
        let own = [
            ("LD_PRELOAD", is_guarded.then_some(&self.linux_runtime)),
            ("LD_LIBRARY_PATH", self.libraries.as_ref()),
        ];
        let own = own
            .iter()
            .filter_map(|(name, path)| Some(format!("{name}={}", (*path)?.display())));
        let settings = own.chain(
            variables
                .iter()
                .map(|(name, value)| format!("{name}={value}")),
        );
        let mut words = match self.architecture {
            Architecture::X86_64 => {
                Vec::from_iter(["env".into()].into_iter().chain(settings.map(Into::into)))
            }
            Architecture::Arm64 => {
                let mut emulator = arm64::emulator();
                emulator.args(settings.flat_map(|setting| ["-E".into(), setting]));
                crate::process::words(&emulator)
            }
        };
        words.extend([self.program.clone().into(), program.into()]);
        words
    }
}

/// The tool writes its Linux runtime beside any file that it guards.
fn carried_runtime(tool: &Tool) -> Result<PathBuf> {
    let dir = workspace::scratch_dir("linux-runtime")?;
    let output = dir.join("true");
    tool.guard("/bin/true".as_ref(), &output, &[])?;
    let mut files = fs::read_dir(dir)?.filter_map(|entry| Some(entry.ok()?.path()));
    files
        .find(|path| *path != output)
        .context("the tool wrote no runtime")
}
