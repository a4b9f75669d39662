//! Stock programs that read or copy their own stacks, guarded with their libraries, behave as before.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};
use weavec_tests::process::{self, Run};
use weavec_tests::tool::Tool;
use weavec_tests::{packages, workspace};

struct Job {
    package: &'static str,
    program: &'static str,
    script: &'static str,
    /// A Python package whose extension modules are guarded too.
    extension: Option<&'static str>,
}

const JOBS: &[Job] = &[
    Job {
        package: "ruby3.1",
        program: "/usr/bin/ruby3.1",
        script: "continuations.rb",
        extension: None,
    },
    // It collects with the Boehm collector.
    Job {
        package: "guile-3.0",
        program: "/usr/bin/guile-3.0",
        script: "continuations.scm",
        extension: None,
    },
    Job {
        package: "python3-greenlet",
        program: "/usr/bin/python3.11",
        script: "greenlets.py",
        extension: Some("/usr/lib/python3/dist-packages/greenlet"),
    },
];

fn main() -> Result<ExitCode> {
    weavec_tests::host::leave_unless_linux();
    let arguments = Arguments::from_args();
    packages::install(&Vec::from_iter(JOBS.iter().map(|job| job.package)))?;
    process::forbid_core_dumps();
    let tool = Tool::build()?;
    let trial = |job: &'static Job| {
        let tool = tool.clone();
        Trial::test(job.package, move || {
            Ok(check(job, &tool).map_err(|error| format!("{error:#}"))?)
        })
    };
    Ok(libtest_mimic::run(&arguments, JOBS.iter().map(trial).collect()).exit_code())
}

fn check(job: &Job, tool: &Tool) -> Result<()> {
    let dir = workspace::scratch_dir(&format!("scanners/{}", job.package))?;
    let (native, guarded) = (Path::new(job.program), dir.join("prog"));
    tool.guard(native, &guarded, &["--with-libs".into()])?;
    if let Some(package) = job.extension {
        guard_package(Path::new(package), &dir, tool)?;
    }
    let command = |program: &Path| {
        let mut command = Command::new(program);
        command.arg(
            workspace::root()
                .join("tests/suites/scanners")
                .join(job.script),
        );
        command
            .env_clear()
            .env("GUILE_AUTO_COMPILE", "0")
            .env("PYTHONHOME", "/usr");
        command
    };
    let expected = command(native).succeed()?;
    ensure!(
        !expected.stdout.is_empty(),
        "the job prints nothing\n{expected}"
    );
    command(&guarded)
        .env("PYTHONPATH", &dir)
        .run()?
        .ensure_same_as(&expected)
}

fn guard_package(package: &Path, dir: &Path, tool: &Tool) -> Result<()> {
    let copy = dir.join(package.file_name().unwrap_or_default());
    fs::create_dir(&copy)?;
    for entry in fs::read_dir(package)? {
        let entry = entry?;
        let (from, to) = (entry.path(), copy.join(entry.file_name()));
        match from.extension().and_then(|it| it.to_str()) {
            Some("so") => drop(tool.guard(&from, &to, &[])?),
            Some("py") => drop(fs::copy(from, to)?),
            _ => {}
        }
    }
    Ok(())
}
