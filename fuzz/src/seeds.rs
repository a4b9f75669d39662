//! Sound files for each format and architecture, built from one source that needs no headers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use weavec_loader::descriptor::VERSION;

use crate::CORPUS;

/// The Debian packages that building them takes.
pub const PACKAGES: &[&str] = &[
    "g++",
    "g++-aarch64-linux-gnu",
    "clang-19",
    "lld-19",
    "llvm-19",
];

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/seed.cpp");
const CLANG: &str = "clang-19 -B/usr/lib/llvm-19/bin -fuse-ld=lld -nostdlib -shared -fPIC";
const LINUX_X86_64: &str = "--target=x86_64-linux-gnu";
const LINUX_ARM64: &str = "--target=aarch64-linux-gnu";
const MAC_X86_64: &str = "--target=x86_64-apple-macos13 -Wl,-undefined,dynamic_lookup";
const MAC_ARM64: &str = "--target=arm64-apple-macos13 -Wl,-undefined,dynamic_lookup";

/// Each file's name, and the pieces of the command that builds it.
const RECIPES: &[(&str, &[&str])] = &[
    ("x86_64-gcc", &["g++ -O2 -g -no-pie -Wl,-z,noseparate-code"]),
    (
        "x86_64-gcc-O0",
        &["g++ -O0 -gdwarf-4 -Wl,-z,noseparate-code"],
    ),
    (
        "x86_64-clang",
        &[CLANG, LINUX_X86_64, "-O2 -s -Wl,-z,pack-relative-relocs"],
    ),
    (
        "arm64-gcc",
        &["aarch64-linux-gnu-g++ -O2 -g -Wl,-z,max-page-size=4096"],
    ),
    ("arm64-clang-O0", &[CLANG, LINUX_ARM64, "-O0 -g"]),
    (
        "x86_64-mac",
        &[
            CLANG,
            MAC_X86_64,
            "-O2 -Wl,-headerpad,1024,-no_fixup_chains",
        ],
    ),
    (
        "arm64-mac",
        &[CLANG, MAC_ARM64, "-O2 -Wl,-headerpad,1024,-fixup_chains"],
    ),
];

/// A folder of seeds, and of stand-ins for the runtimes: nothing that is guarded here is run, so a
/// library that claims the right version will do.
pub struct Seeds {
    pub folder: PathBuf,
}

impl Seeds {
    pub fn in_corpus() -> Self {
        let folder = Path::new(CORPUS).join("seeds");
        Self { folder }
    }

    /// Returns the seeds' paths.
    pub fn build(&self) -> Result<Vec<PathBuf>> {
        fs::create_dir_all(&self.folder)?;
        let symbol = format!(
            "__weavec_runtime_{}",
            env!("CARGO_PKG_VERSION").replace('.', "_")
        );
        let definition = format!("const unsigned {symbol} = {VERSION};\n");
        fs::write(self.folder.join("runtime.c"), definition)?;
        for (name, target) in [
            ("x86_64.so", LINUX_X86_64),
            ("arm64.so", LINUX_ARM64),
            ("x86_64.dylib", MAC_X86_64),
            ("arm64.dylib", MAC_ARM64),
        ] {
            self.run(&[CLANG, target, "runtime.c"], &["-o", name])?;
        }
        self.join("x86_64.dylib arm64.dylib", "universal.dylib")?;

        for (name, recipe) in RECIPES {
            self.run(recipe, &["-Wall", "-Wextra", "-Werror", SOURCE, "-o", name])?;
        }
        self.join("x86_64-mac arm64-mac", "universal-mac")?;
        let names = RECIPES
            .iter()
            .map(|(name, _)| *name)
            .chain(["universal-mac"]);
        Ok(names.map(|name| self.folder.join(name)).collect())
    }

    /// The stand-in to give as `--runtime` with `file`, which may be damaged.
    pub fn runtime_for(&self, file: &[u8]) -> PathBuf {
        const MACHINE: usize = 18;
        let is_arm64 = file.get(MACHINE) == Some(&183);
        self.folder.join(match file.starts_with(b"\x7fELF") {
            true if is_arm64 => "arm64.so",
            true => "x86_64.so",
            false => "universal.dylib",
        })
    }

    fn join(&self, thin: &str, universal: &str) -> Result<()> {
        self.run(&["llvm-lipo-19 -create", thin], &["-output", universal])
    }

    /// `pieces` are split at spaces.
    fn run(&self, pieces: &[&str], arguments: &[&str]) -> Result<()> {
        let words = Vec::from_iter(pieces.iter().flat_map(|piece| piece.split(' ')));
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .args(arguments)
            .current_dir(&self.folder);
        let status = command
            .status()
            .with_context(|| format!("cannot start {}", words[0]))?;
        ensure!(status.success(), "{command:?} failed");
        Ok(())
    }
}
