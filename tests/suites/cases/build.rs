//! Makes the native and the guarded program of one build, each in a folder with its companions.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use weavec_tests::process::Run;
use weavec_tests::tool::Tool;

use crate::platform::{Platform, Toolbox};
use crate::spec::{Case, Settings};
use crate::toolchain::Build;

/// What a `payload` build carries after its last section, as a self-extracting archive does.
const PAYLOAD: &[u8] = b"an archive that the program finds from the end of its own file\n";

pub struct Programs {
    native: PathBuf,
    guarded: PathBuf,
    /// Guarded with `--verify`.
    verified: PathBuf,
    tools: &'static Toolbox,
    pub platform: Platform,
}

impl Programs {
    pub fn make(
        case: &Case,
        build: &Build,
        tool: &Tool,
        tools: &'static Toolbox,
        dir: &Path,
    ) -> Result<Self> {
        let native_dir = dir.join("native");
        fs::create_dir(&native_dir)?;
        let native = native_dir.join("prog");
        let mut files = vec![(native.clone(), !case.has_unguarded_host)];
        let mut compile = build.compile_program(tools, &case.source, &native);
        for companion in &case.companions {
            let stem = companion.source.file_stem().context("a nameless source")?;
            let library = native_dir.join(format!("lib{}.so", stem.display()));
            build
                .compile_companion(tools, companion, &library)
                .succeed()?;
            if companion.is_linked {
                compile.arg(&library);
            }
            files.push((library, companion.is_guarded));
        }
        if !case.companions.is_empty() {
            compile.arg(build.search_flag());
        }
        compile.args(&case.flags).succeed()?;
        finish(build, tools, &native)?;

        let mut options = case.rewrite_options.clone();
        options.extend(tools.runtime_option());
        if !build.is_checked {
            options.extend(["--checks".into(), "none".into()]);
        }
        let guard_into = |name: &str, options: &[String]| -> Result<PathBuf> {
            let folder = dir.join(name);
            fs::create_dir(&folder)?;
            for (file, is_guarded) in &files {
                let copy = folder.join(file.strip_prefix(&native_dir)?);
                if *is_guarded {
                    tool.guard(file, &copy, options)?;
                } else {
                    fs::hard_link(file, &copy)?;
                }
            }
            share_debug_files(&native_dir, &folder)?;
            Ok(folder.join("prog"))
        };
        let guarded = guard_into("guarded", &options)?;
        options.retain(|option| option != "--verify");
        options.push("--verify".into());
        Ok(Self {
            verified: guard_into("verified", &options)?,
            native,
            guarded,
            tools,
            platform: build.platform,
        })
    }

    pub fn verified(&self, settings: &Settings) -> Command {
        self.tools.command(&self.verified, true, settings)
    }

    pub fn native(&self, settings: &Settings) -> Command {
        self.tools.command(&self.native, false, settings)
    }

    pub fn guarded(&self, settings: &Settings) -> Command {
        self.tools.command(&self.guarded, true, settings)
    }
}

/// On macOS, DWARF is in a folder beside each file.
fn share_debug_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|it| it == "dSYM") {
            std::os::unix::fs::symlink(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// Does to a linked program what its vendor might.
fn finish(build: &Build, tools: &Toolbox, program: &Path) -> Result<()> {
    if build.is_stripped {
        tools.strip().arg(program).succeed()?;
    }
    if !build.has_sections {
        let mut strip = Command::new("llvm-objcopy-19");
        strip.arg("--strip-sections").arg(program).succeed()?;
    }
    if build.has_payload {
        let mut file = fs::OpenOptions::new().append(true).open(program)?;
        file.write_all(PAYLOAD)?;
    }
    Ok(())
}
