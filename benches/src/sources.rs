//! Fetches a program's sources through Cargo, without making them a dependency of the workspace.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glob::Pattern;
use weavec_tests::packages;

use crate::programs::Program;

/// The program's source folder under `cache`, downloaded unless it is there already.
pub fn fetch(program: &Program, cache: &Path) -> Result<PathBuf> {
    let (name, version) = program.package;
    Ok(packages::unpack_crate(name, version, cache)?.join(program.root))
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
