//! Guards stock Debian programs, and gives each a real job: the output must be the same, with no
//! report, and nearly all of the code must be guarded.

mod arm64;
mod jobs;

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use weavec_tests::process::{self, Outcome, Run};
use weavec_tests::tool::Tool;
use weavec_tests::{packages, workspace};

use jobs::{JOBS, Job};

const LEAST_PERCENT_GUARDED: f64 = 99.0;
const LEAST_PERCENT_OF_FRAMES: u64 = 90;

/// For each program that passed: its frames with redzones, and those with address-taken locals.
static FRAMES: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

fn main() -> Result<ExitCode> {
    weavec_tests::host::leave_unless_linux();
    let arguments = Arguments::from_args();
    let mut needed = vec!["g++"];
    needed.extend(JOBS.iter().map(|job| job.package));
    packages::install(&needed)?;
    process::forbid_core_dumps();
    let tool = Tool::build()?;

    let trial = |job: &'static Job| {
        let tool = tool.clone();
        Trial::test(job.name(), move || {
            Ok(check(job, &tool).map_err(|error| format!("{error:#}"))?)
        })
    };
    let mut trials: Vec<_> = JOBS.iter().map(trial).collect();
    let for_bug = tool.clone();
    trials.push(Trial::test("python3.11 is stopped at a bug", move || {
        Ok(check_python_is_stopped(&for_bug).map_err(|error| format!("{error:#}"))?)
    }));
    trials.extend(arm64::trials(&tool));
    let conclusion = libtest_mimic::run(&arguments, trials);
    check_frames()?;
    Ok(conclusion.exit_code())
}

/// Judges only a run of every job, as a small program has few frames.
fn check_frames() -> Result<()> {
    let frames = FRAMES.lock().expect("no holder panics");
    if frames.len() == JOBS.len() {
        let (protected, all) = (frames.iter()).fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        println!("{protected} of {all} frames with address-taken locals have redzones");
        ensure!(
            100 * protected >= LEAST_PERCENT_OF_FRAMES * all,
            "that is too few"
        );
    }
    Ok(())
}

/// The percentage is the tool's own claim; this shows that a stock program's checks are live.
fn check_python_is_stopped(tool: &Tool) -> Result<()> {
    let python = workspace::scratch_dir("debian/python-bug")?.join("python3.11");
    tool.guard(Path::new("/usr/bin/python3.11"), &python, &[])?;
    let script = workspace::root().join("tests/suites/debian/inputs/stale_view.py");
    ensure_stale_view_is_stopped(&Command::new(python).arg(script).env_clear().run()?)
}

fn ensure_stale_view_is_stopped(outcome: &Outcome) -> Result<()> {
    ensure!(
        outcome.stdout == b"0\n" && outcome.stderr_text().contains("heap-use-after-free"),
        "expected one good read, then a report\n{outcome}"
    );
    Ok(())
}

fn check(job: &Job, tool: &Tool) -> Result<()> {
    let dir = workspace::scratch_dir(&format!("debian/{}", job.name()))?;
    let (native, guarded) = (locate(job.program)?, dir.join("bin").join(job.name()));
    fs::create_dir(dir.join("bin"))?;
    let summary = tool.guard(&native, &guarded, &[])?;

    let expected = run(job, &native, &dir)?;
    let did_work = expected.status.success() && !expected.stdout.is_empty();
    ensure!(did_work, "the job fails without the tool\n{expected}");
    run(job, &guarded, &dir)?.ensure_same_as(&expected)?;
    ensure!(
        summary.percent_guarded >= LEAST_PERCENT_GUARDED && summary.accesses_checked > 0,
        "too little is guarded\n{}",
        summary.outcome
    );
    let frames = summary.frames().context("the summary counts no frames")?;
    FRAMES.lock().expect("no holder panics").push(frames);
    Ok(())
}

/// A name without a folder is one of GCC's own programs.
fn locate(program: &str) -> Result<PathBuf> {
    if program.starts_with('/') {
        return Ok(program.into());
    }
    let mut gcc = Command::new("gcc");
    let answer = gcc.arg(format!("-print-prog-name={program}")).succeed()?;
    Ok(answer.stdout_text().trim().into())
}

/// Both runs see the same paths: `program` is first on `PATH`, and the inputs are fresh.
fn run(job: &Job, program: &Path, dir: &Path) -> Result<Outcome> {
    let work = dir.join("work");
    if work.exists() {
        fs::remove_dir_all(&work)?;
    }
    let bin = work.join("bin");
    fs::create_dir_all(&bin)?;
    symlink(program, bin.join(job.name()))?;
    write_inputs(&work).context("cannot write the inputs")?;
    Command::new("/bin/bash")
        .args(["-e", "-o", "pipefail", "-c", job.script])
        .env_clear()
        .env("PATH", format!("{}:/usr/bin:/bin", bin.display()))
        .env("HOME", &work)
        .env("LC_ALL", "C.UTF-8")
        .env("TZ", "UTC")
        .env(
            "INPUTS",
            workspace::root().join("tests/suites/debian/inputs"),
        )
        .env("CASES", workspace::root().join("tests/cases"))
        .current_dir(&work)
        .stdin(Stdio::null())
        .run()
}

/// `table`, 200,000 lines of a number, a word and a number; and `text`, the GPL.
fn write_inputs(dir: &Path) -> Result<()> {
    let text = fs::read_to_string("/usr/share/common-licenses/GPL-3")?;
    let words: Vec<_> = text
        .split(|c: char| !c.is_alphabetic())
        .filter(|w| !w.is_empty())
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut table = String::new();
    for line in 0..200_000 {
        let word = words[random.usize(..words.len())];
        writeln!(table, "{line} {word} {}", random.u32(..1_000_000))?;
    }
    fs::write(dir.join("table"), table)?;
    Ok(fs::write(dir.join("text"), text)?)
}
