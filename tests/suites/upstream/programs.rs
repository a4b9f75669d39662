//! Large programs that do their work in libraries, some with hand-written assembly or a JIT.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::ensure;
use libtest_mimic::Trial;
use weavec_tests::workspace;

use crate::compare::compare;
use crate::{guard_with_libraries, plain, trial};

/// The package, the program, and its input: a script for itself, or for Bash.
const PROGRAMS: [(&str, &str, &str); 4] = [
    ("openssl", "openssl", "openssl.sh"),
    ("ffmpeg", "ffmpeg", "ffmpeg.sh"),
    ("ruby", "ruby", "job.rb"),
    ("nodejs", "node", "job.js"),
];

pub fn trials() -> Vec<Trial> {
    let of = |(package, program, input): (&'static str, &'static str, &'static str)| {
        trial(format!("programs/{program}"), move |name| {
            let input = workspace::root()
                .join("tests/suites/upstream/inputs")
                .join(input);
            compare(name, package, &std::fs::read_to_string(&input)?, |side| {
                let (installed, own) =
                    (Path::new("/usr/bin").join(program), side.dir.join(program));
                if side.is_guarded {
                    guard_with_libraries(&installed, &own)?;
                } else {
                    symlink(installed, &own)?;
                }
                let is_shell = input.extension().is_some_and(|it| it == "sh");
                let mut command = plain(
                    if is_shell {
                        "bash".as_ref()
                    } else {
                        own.as_path()
                    },
                    side.dir,
                );
                let outcome = side.run(command.arg(&input))?;
                ensure!(side.is_guarded || outcome.status.success(), "{outcome}");
                let text = format!(
                    "{}{}{}",
                    outcome.stdout_text(),
                    outcome.stderr_text(),
                    outcome.status
                );
                Ok((1..)
                    .zip(text.lines())
                    .map(|(number, line)| format!("{number}: {line}"))
                    .collect())
            })
        })
    };
    PROGRAMS.map(of).into()
}
