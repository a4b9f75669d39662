//! coreutils' `make check`. Its tests run the programs of a source tree, so those are guarded.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use weavec_tests::packages;

use crate::compare::{Side, compare};
use crate::{guard_with_libraries, sources, trial};

pub fn trials() -> Vec<Trial> {
    vec![trial("coreutils/check".into(), |name| {
        packages::install(&[
            "perl",
            "valgrind",
            "libgmp-dev",
            "libacl1-dev",
            "autoconf",
            "automake",
            "bison",
            "texinfo",
        ])?;
        let build: [&[&str]; 2] = [
            &[
                "./configure",
                "FORCE_UNSAFE_CONFIGURE=1",
                "CFLAGS=-O2",
                "--disable-nls",
            ],
            &["make"],
        ];
        let tree = sources::build("coreutils", &build)?;
        compare(name, "coreutils", "", |side| check(&tree, side))
    })]
}

fn check(tree: &Path, side: &Side) -> Result<Vec<String>> {
    let copy = sources::copy(tree)?;
    let dir = copy.path();
    if side.is_guarded {
        for entry in fs::read_dir(tree.join("src"))? {
            let entry = entry?;
            let is_runnable = entry.file_type()?.is_file() && entry.metadata()?.mode() & 0o100 != 0;
            if is_runnable && fs::read(entry.path())?.starts_with(b"\x7FELF") {
                let guarded = dir.join("src").join(entry.file_name());
                guard_with_libraries(&entry.path(), &guarded)?;
                // Or `make` would rebuild what depends on it.
                fs::File::open(guarded)?.set_modified(entry.metadata()?.modified()?)?;
            }
        }
    }
    // For root it has tests that mount file systems.
    let mut make = sources::unprivileged("make", dir)?;
    // Two tests use Memcheck, which objects when a check reads what a store is about to initialise.
    make.env("VALGRIND_OPTS", "--undef-value-errors=no");
    let outcome = side.run(make.args(["check", "SUBDIRS=.", "VERBOSE=yes"]))?;
    let is_guarded =
        |name| -> Result<bool> { Ok(fs::read(dir.join(name))? != fs::read(tree.join(name))?) };
    ensure!(
        is_guarded("src/ls")? == side.is_guarded,
        "`make` rebuilt the programs"
    );
    let text = outcome.stdout_text();
    ensure!(text.contains("# TOTAL:"), "it did not finish\n{outcome}");
    let is_result = |line: &&str| {
        line.split_once(": ").is_some_and(|(verdict, test)| {
            ["PASS", "FAIL", "SKIP", "XFAIL", "XPASS", "ERROR"].contains(&verdict)
                && test.starts_with("tests/")
                && test.contains('.')
        })
    };
    Ok(text.lines().filter(is_result).map(Into::into).collect())
}
