//! The one-file C programs that measure the runtime.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;
use weavec_tests::process::Run;

use crate::compile::DRIVERS;
use crate::variant::Setup;

pub const LIMIT: Duration = Duration::from_secs(300);

/// A program in `drivers/`, stripped, and its guarded copy.
pub struct Driver {
    pub native: PathBuf,
    pub guarded: PathBuf,
    source: PathBuf,
    folder: TempDir,
}

impl Driver {
    pub fn build(setup: &Setup, source: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [native, guarded] = ["native", "guarded"].map(|name| folder.path().join(name));
        let source = Path::new(DRIVERS).join(source);
        compile(&source, &native, &[])?;
        setup.guard(&native, &guarded)?;
        Ok(Self {
            native,
            guarded,
            source,
            folder,
        })
    }

    pub fn with_asan(&self) -> Result<PathBuf> {
        let program = self.folder.path().join("asan");
        compile(&self.source, &program, &["-fsanitize=address"])?;
        Ok(program)
    }
}

fn compile(source: &Path, program: &Path, flags: &[&str]) -> Result<()> {
    Command::new("gcc")
        .args(["-O2", "-fno-builtin", "-pthread", "-s"])
        .args(["-Wall", "-Wextra", "-Werror"])
        .args(flags)
        .arg(source)
        .arg("-o")
        .arg(program)
        .succeed_within(LIMIT)?;
    Ok(())
}
