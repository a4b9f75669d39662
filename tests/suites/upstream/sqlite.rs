//! SQLite's `veryquick` suite, whose test program has to be built from source.

use anyhow::ensure;
use libtest_mimic::Trial;
use weavec_tests::packages;

use crate::compare::compare;
use crate::{guard_with_libraries, sources, trial};

pub fn trials() -> Vec<Trial> {
    vec![trial("sqlite/veryquick".into(), |name| {
        packages::install(&["tcl-dev", "zlib1g-dev"])?;
        let build: [&[&str]; 2] = [&["./configure", "CFLAGS=-O2"], &["make", "testfixture"]];
        let tree = sources::build("sqlite3", &build)?;
        compare(name, "sqlite3", "", |side| {
            let copy = sources::copy(&tree)?;
            if side.is_guarded {
                guard_with_libraries(&tree.join("testfixture"), &copy.path().join("testfixture"))?;
            }
            let mut command = sources::unprivileged("./testfixture", copy.path())?;
            // Some tests use released memory on purpose, and all share one process.
            command.env("WEAVEC_RT_MODE", "report");
            command.args(["test/veryquick.test", "--verbose=0"]);
            let outcome = side.run(&mut command)?;
            let text = outcome.stdout_text();
            let results =
                text.lines()
                    .filter_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
                        ["Time:", file, ..] => Some(format!("ran {file}")),
                        ["!", test, ..] => Some(format!("failed {test}")),
                        [errors, "errors", "out", "of", ..] => Some(format!("{errors} errors")),
                        _ => None,
                    });
            ensure!(
                side.is_guarded || text.contains(" errors out of "),
                "it did not finish\n{outcome}"
            );
            Ok(results.collect())
        })
    })]
}
