//! The same jobs, done by Debian's arm64 builds under the emulator, with their libraries guarded.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use libtest_mimic::Trial;
use weavec_tests::arm64::Arm64;
use weavec_tests::process::Outcome;
use weavec_tests::tool::Tool;
use weavec_tests::{packages, workspace};

use crate::jobs::{JOBS, Job};
use crate::{LEAST_PERCENT_GUARDED, run};

/// Those whose job starts no other arm64 program, and suits any architecture.
const SHARED: [&str; 20] = [
    "python3.11",
    "perl",
    "cmake",
    "sqlite3",
    "lua5.4",
    "jq",
    "gawk",
    "dash",
    "bc",
    "m4",
    "openssl",
    "xz",
    "zstd",
    "gzip",
    "bzip2",
    "grep",
    "sed",
    "diff",
    "sort",
    "rg",
];

const COMPILER: Job = Job {
    package: "cpp-12",
    program: "/usr/lib/gcc/aarch64-linux-gnu/12/cc1",
    script: r#"aarch64-linux-gnu-gcc -E -D_GNU_SOURCE -I"$CASES/include" "$CASES/heap/stacks.c" > a.i
        cc1 -quiet -O2 -g -fpreprocessed a.i -o -"#,
};

const STALE_VIEW: Job = Job {
    package: "python3.11",
    program: "/usr/bin/python3.11",
    script: r#"python3.11 "$INPUTS/stale_view.py""#,
};

struct System {
    root: PathBuf,
    runtime: PathBuf,
}

/// Made by the first test that needs it.
static SYSTEM: LazyLock<Result<System>> = LazyLock::new(|| {
    let names = Vec::from_iter(jobs().map(|job| job.package));
    let home = workspace::target_dir().join("debian-arm64");
    Ok(System {
        runtime: Arm64::prepare()?.runtime,
        root: packages::unpack_foreign("arm64", &names, &home)?,
    })
});

fn jobs() -> impl Iterator<Item = &'static Job> {
    let shared = SHARED.map(|name| {
        JOBS.iter()
            .find(|job| job.name() == name)
            .expect("it is a job")
    });
    [&COMPILER].into_iter().chain(shared)
}

pub fn trials(tool: &Tool) -> Vec<Trial> {
    let trial = |name: &str, job, test: fn(&Job, &Guarded) -> Result<()>| {
        let (tool, folder) = (
            tool.clone(),
            format!("debian/arm64-{}", name.replace(' ', "-")),
        );
        Trial::test(format!("arm64::{name}"), move || {
            let outcome = Guarded::new(job, &tool, &folder).and_then(|it| test(job, &it));
            Ok(outcome.map_err(|error| format!("{error:#}"))?)
        })
    };
    let mut trials = Vec::from_iter(jobs().map(|job| trial(job.name(), job, does_the_same)));
    trials.push(trial(
        "python3.11 is stopped at a bug",
        &STALE_VIEW,
        is_stopped,
    ));
    trials
}

struct Guarded {
    dir: PathBuf,
    root: &'static Path,
    native: PathBuf,
    program: PathBuf,
    summary: String,
}

impl Guarded {
    fn new(job: &Job, tool: &Tool, folder: &str) -> Result<Self> {
        let System { root, runtime } = SYSTEM.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let dir = workspace::scratch_dir(folder)?;
        // Some programs find their data from where they lie.
        fs::create_dir(dir.join("bin"))?;
        std::os::unix::fs::symlink(root.join("usr/share"), dir.join("share"))?;
        let (native, program) = (
            root.join(&job.program[1..]),
            dir.join("bin").join(job.name()),
        );
        let options = [
            "--with-libs".into(),
            format!("--sysroot={}", root.display()),
            format!("--runtime={}", runtime.display()),
        ];
        let summary = tool.guard(&native, &program, &options)?;
        let summary = summary.outcome.stderr_text().to_string();
        fs::write(dir.join("summary"), &summary)?;
        Ok(Self {
            dir,
            root,
            native,
            program,
            summary,
        })
    }

    /// Runs the job with a script that starts `program` in the emulator.
    fn run(&self, job: &Job, program: &Path) -> Result<Outcome> {
        let quoted = |path: &Path| -> Result<String> {
            Ok(shlex::try_quote(path.to_str().context("a path is not UTF-8")?)?.into())
        };
        let (launcher, root) = (self.dir.join("launcher"), quoted(self.root)?);
        let script = format!(
            "#!/bin/sh\nPYTHONHOME={root}/usr exec qemu-aarch64 -cpu max,pauth-impdef=on -L {root} {} \"$@\"\n",
            quoted(program)?
        );
        fs::write(&launcher, script)?;
        fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755))?;
        run(job, &launcher, &self.dir)
    }
}

fn does_the_same(job: &Job, guarded: &Guarded) -> Result<()> {
    let expected = guarded.run(job, &guarded.native)?;
    let did_work = expected.status.success() && !expected.stdout.is_empty();
    ensure!(did_work, "the job fails without the tool\n{expected}");
    (guarded.run(job, &guarded.program)?).ensure_same_as(&expected)?;

    let is_counted = |line: &&str| line.starts_with("  code") || line.starts_with("  library");
    let lines = guarded.summary.lines().filter(is_counted);
    for line in lines.filter(|line| !line.contains("is part of glibc")) {
        let share = line
            .split(' ')
            .find_map(|word| word.strip_suffix('%')?.parse().ok());
        ensure!(
            share >= Some(LEAST_PERCENT_GUARDED),
            "too little is guarded\n{line}"
        );
    }
    Ok(())
}

fn is_stopped(job: &Job, guarded: &Guarded) -> Result<()> {
    crate::ensure_stale_view_is_stopped(&guarded.run(job, &guarded.program)?)
}
