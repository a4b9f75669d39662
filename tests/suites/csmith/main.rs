//! Guards seeded Csmith programs, which are correct and full of address-taken locals. Each must
//! print what it prints natively.
//!
//! `WEAVEC_CSMITH_SEEDS=FIRST..END` chooses other seeds. That run keeps a journal for each build of
//! the tool, and so resumes where it was stopped.

use std::collections::HashSet;
use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use weavec_tests::process::{self, Run};
use weavec_tests::tool::Tool;
use weavec_tests::{packages, parallel, workspace};

const DEFAULT_SEEDS: Range<u64> = 0..48;
/// Csmith does not promise that a program ends, and Clang may turn an endless loop into a crash.
/// Those that do end take milliseconds.
const NATIVE_LIMIT: Duration = Duration::from_millis(300);
const SMALL: &str =
    "--max-funcs 4 --max-block-depth 3 --max-expr-complexity 6 --max-array-len-per-dim 6 --no-argc";

/// One flag of each row is drawn for each seed.
const FLAGS: &[&[&str]] = &[
    &["-O0", "-O0", "-O1", "-O2", "-O2", "-O3", "-Os"],
    &["-g", "-g", "-g0", "-s"],
    &["-fomit-frame-pointer", "-fno-omit-frame-pointer"],
    &["-fno-stack-protector", "-fstack-protector-strong"],
    &["-fno-stack-clash-protection", "-fstack-clash-protection"],
    // Otherwise little is left of the frames at `-O2`.
    &["-finline-functions", "-fno-inline"],
];

fn main() -> Result<()> {
    weavec_tests::host::leave_unless_linux();
    packages::install(&["gcc", "clang-19", "csmith", "libcsmith-dev"])?;
    process::forbid_core_dumps();
    let tool = Tool::build()?;
    let (seeds, journal) = match env::var("WEAVEC_CSMITH_SEEDS") {
        Ok(text) => (parse_seeds(&text)?, lasting_journal(&tool)?),
        Err(_) => (
            DEFAULT_SEEDS,
            workspace::scratch_dir("csmith")?.join("journal"),
        ),
    };
    let writer = File::options().create(true).append(true).open(&journal)?;
    let done = HashSet::<u64>::from_iter(read_journal(&journal)?.into_iter().map(|entry| entry.0));
    let pending = Vec::from_iter(seeds.clone().filter(|seed| !done.contains(seed)));
    let record = |seed: &u64| {
        let verdict = check(&tool, *seed).unwrap_or_else(|error| {
            eprintln!("seed {seed}: {error:#}");
            "failed"
        });
        (&writer).write_all(format!("{seed} {verdict}\n").as_bytes())
    };
    parallel::map(&pending, record)
        .into_iter()
        .try_for_each(|written| written)?;

    let entries = read_journal(&journal)?;
    let [same, unfinished, failed] = ["same", "unfinished", "failed"].map(|verdict| {
        let matching = entries
            .iter()
            .filter(|it| seeds.contains(&it.0) && it.1 == verdict);
        Vec::from_iter(matching.map(|entry| entry.0))
    });
    println!(
        "{} behave the same, {} do not finish natively, {} fail",
        same.len(),
        unfinished.len(),
        failed.len()
    );
    ensure!(failed.is_empty(), "these seeds fail: {failed:?}");
    ensure!(
        same.len() >= unfinished.len(),
        "too few programs finish natively"
    );
    Ok(())
}

fn parse_seeds(text: &str) -> Result<Range<u64>> {
    let parse =
        |(first, end): (&str, &str)| Some(first.trim().parse().ok()?..end.trim().parse().ok()?);
    let seeds = text
        .split_once("..")
        .and_then(parse)
        .filter(|seeds| !seeds.is_empty());
    seeds.with_context(|| {
        format!("WEAVEC_CSMITH_SEEDS is {text:?}, and not a range such as 0..3000")
    })
}

fn lasting_journal(tool: &Tool) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    fs::read(tool.path())?.hash(&mut hasher);
    let dir = workspace::target_dir().join("csmith-journals");
    fs::create_dir_all(&dir)?;
    Ok(dir.join(format!("{:016x}", hasher.finish())))
}

fn read_journal(path: &Path) -> Result<Vec<(u64, String)>> {
    let entry = |line: &str| {
        let (seed, verdict) = line.split_once(' ')?;
        Some((seed.parse().ok()?, verdict.to_owned()))
    };
    Ok(fs::read_to_string(path)?
        .lines()
        .filter_map(entry)
        .collect())
}

/// Leaves its folder behind only if it fails.
fn check(tool: &Tool, seed: u64) -> Result<&'static str> {
    let dir = workspace::scratch_dir(&format!("csmith/{seed}"))?;
    let mut csmith = Command::new("csmith");
    csmith
        .args(["--seed", &seed.to_string(), "-o", "prog.c"])
        .args(SMALL.split(' '));
    csmith.current_dir(&dir).succeed()?;

    let mut random = Rng::with_seed(seed);
    let mut compile = Command::new(if random.bool() { "gcc" } else { "clang-19" });
    compile.args(FLAGS.iter().filter_map(|row| random.choice(*row)));
    compile.args(
        random
            .choice([["-fPIE", "-pie"], ["-fno-pie", "-no-pie"]])
            .into_iter()
            .flatten(),
    );
    compile.args(["-w", "-I/usr/include/csmith", "prog.c", "-o", "native"]);
    let command = compile.current_dir(&dir).succeed()?.command;

    let (native, guarded) = (dir.join("native"), dir.join("guarded"));
    let verdict = match Command::new(&native).succeed_within(NATIVE_LIMIT) {
        Err(_) => "unfinished",
        Ok(expected) => {
            let outcome = tool
                .guard(&native, &guarded, &[])
                .and_then(|_| Command::new(&guarded).run());
            outcome
                .and_then(|it| it.ensure_same_as(&expected))
                .context(command)?;
            "same"
        }
    };
    fs::remove_dir_all(dir)?;
    Ok(verdict)
}
