//! Fetches a program's sources through Cargo, without making them a dependency of the workspace.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use glob::Pattern;
use weavec_tests::process::Run;

use crate::programs::Program;

const DOWNLOAD_LIMIT: Duration = Duration::from_secs(10 * 60);

/// The program's source folder under `cache`, downloaded unless it is there already.
pub fn fetch(program: &Program, cache: &Path) -> Result<PathBuf> {
    let (name, version) = program.package;
    let unpacked = cache.join(format!("{name}-{version}"));
    if !unpacked.exists() {
        fs::create_dir_all(cache)?;
        let scratch = tempfile::tempdir_in(cache)?;
        let manifest = format!(
            "package = {{ name = 'sources', edition = '2024' }}\n\
             lib.path = 'none.rs'\n\
             workspace = {{}}\n\
             dependencies.{name} = {{ version = '={version}', default-features = false }}\n"
        );
        fs::write(scratch.path().join("Cargo.toml"), manifest)?;
        Command::new(env!("CARGO"))
            .args(["vendor", "--respect-source-config"])
            .current_dir(&scratch)
            .succeed_within(DOWNLOAD_LIMIT)?;
        fs::rename(scratch.path().join("vendor").join(name), &unpacked)?;
    }
    Ok(unpacked.join(program.root))
}

/// The files to compile, relative to the source folder `root`.
pub fn list(program: &Program, root: &Path) -> Result<Vec<PathBuf>> {
    let excluded = program.excluded.iter().map(|text| Pattern::new(text));
    let excluded = excluded.collect::<Result<Vec<_>, _>>()?;
    let folder = Pattern::escape(root.to_str().context("the target folder is not UTF-8")?);
    let mut files = Vec::new();
    for pattern in program.sources {
        let known = files.len();
        for path in glob::glob(&format!("{folder}/{pattern}"))? {
            files.push(path?.strip_prefix(root)?.to_owned());
        }
        ensure!(files.len() > known, "{} has no {pattern}", root.display());
    }
    files.retain(|file| !excluded.iter().any(|pattern| pattern.matches_path(file)));
    Ok(files)
}
