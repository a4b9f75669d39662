//! Compares a guarded run's results with those of an unguarded one.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use weavec_tests::process::{Outcome, Run};
use weavec_tests::workspace;

/// Differences that are memory errors in the program: a trial's name, a kind and a function.
/// docs/upstream-suites.md explains each.
const KNOWN: &[(&str, &str, &str)] = &[
    ("sqlite/veryquick", "heap-use-after-free", "sqlite3Close"),
    ("sqlite/veryquick", "heap-use-after-free", "sqlite3_errmsg"),
    (
        "sqlite/veryquick",
        "heap-use-after-free",
        "sqlite3_errmsg16",
    ),
    (
        "sqlite/veryquick",
        "heap-use-after-free",
        "sqlite3SafetyCheckOk",
    ),
];

/// One of the two runs.
pub struct Side<'a> {
    pub is_guarded: bool,
    /// An empty folder, with the same path in both runs.
    pub dir: &'a Path,
    /// Reports go here, so that a test that expects failure cannot hide one.
    reports: &'a Path,
    output: PathBuf,
}

impl Side<'_> {
    /// Runs `command`, and keeps all that it printed.
    pub fn run(&self, command: &mut Command) -> Result<Outcome> {
        command.env("WEAVEC_RT_LOG", self.reports.join("report"));
        let outcome = command.run_within(crate::LIMIT)?;
        fs::write(
            &self.output,
            [&outcome.stdout[..], &outcome.stderr].concat(),
        )?;
        Ok(outcome)
    }
}

/// `results` gives one line for each result. The unguarded ones are kept for as long as `recipe`
/// and the version of `package` stay the same.
pub fn compare(
    name: &str,
    package: &str,
    recipe: &str,
    results: impl Fn(&Side) -> Result<Vec<String>>,
) -> Result<()> {
    let kept = workspace::scratch_dir(&format!("upstream/{name}"))?;
    // Not in the checkout, which a suite that runs as `nobody` may be unable to reach.
    let reports = tempfile::tempdir()?;
    fs::set_permissions(&reports, Permissions::from_mode(0o1777))?;
    let run = |is_guarded, output: &str| {
        results(&Side {
            is_guarded,
            dir: &workspace::scratch_dir("upstream/work")?,
            reports: reports.path(),
            output: kept.join(output),
        })
    };

    let mut key = DefaultHasher::new();
    (crate::sources::version(package)?, recipe).hash(&mut key);
    let baseline = crate::sources::cache().join(format!("baselines/{name}-{:x}", key.finish()));
    if !baseline.exists() {
        let lines = run(false, "unguarded.txt")?;
        fs::create_dir_all(baseline.with_file_name(""))?;
        fs::write(&baseline, lines.join("\n"))?;
    }
    let expected = fs::read_to_string(&baseline)?;
    let mut found = run(true, "guarded.txt")?;
    print!("{} results ", found.len());
    for report in fs::read_dir(&reports)? {
        let report = report?;
        fs::copy(report.path(), kept.join(report.file_name()))?;
        let text = String::from_utf8_lossy(&fs::read(report.path())?).into_owned();
        found.extend((text.lines().filter(|line| line.starts_with("SUMMARY"))).map(Into::into));
    }

    let expected = BTreeSet::from_iter(expected.lines());
    let found = BTreeSet::from_iter(found.iter().map(String::as_str));
    let is_known = |line: &str| {
        KNOWN.iter().any(|&(trial, kind, function)| {
            trial == name && line.contains(kind) && line.ends_with(&format!(" in {function}"))
        })
    };
    let differences = (expected.difference(&found).map(|line| format!("- {line}")))
        .chain(found.difference(&expected).map(|line| format!("+ {line}")))
        .filter(|line| !is_known(line));
    let differences = Vec::from_iter(differences);
    ensure!(
        differences.is_empty(),
        "{} lines differ from {}; see {}\n{}",
        differences.len(),
        baseline.display(),
        kept.display(),
        differences[..differences.len().min(40)].join("\n"),
    );
    Ok(())
}
