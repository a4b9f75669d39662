//! Guards seeded Csmith programs, which are correct and full of address-taken locals. Each must
//! print what it prints natively, on x86-64 and under the arm64 emulator.
//!
//! `WEAVEC_CSMITH_SEEDS=FIRST..END` chooses other seeds. That run keeps a journal for each build of
//! the tool, and so resumes where it was stopped. An argument chooses the architecture.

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
use weavec_tests::arm64::{self, Arm64};
use weavec_tests::process::{self, Run};
use weavec_tests::tool::Tool;
use weavec_tests::{packages, parallel, workspace};

/// Csmith does not promise that a program ends, and Clang may turn an endless loop into a crash.
/// Those that do end take milliseconds.
const NATIVE_LIMIT: Duration = Duration::from_millis(300);
const EMULATED_LIMIT: Duration = Duration::from_secs(1);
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

struct Target {
    name: &'static str,
    default_seeds: Range<u64>,
    arm64: Option<Arm64>,
}

impl Target {
    fn compiler(&self, is_gcc: bool) -> Command {
        let mut command = Command::new(match (is_gcc, &self.arm64) {
            (true, None) => "gcc".into(),
            (true, Some(_)) => arm64::tool("gcc"),
            (false, _) => "clang-19".into(),
        });
        if !is_gcc && self.arm64.is_some() {
            command.args(["-target", arm64::GNU_TARGET]);
        }
        command
    }

    fn command(&self, program: &Path) -> Command {
        if self.arm64.is_none() {
            return Command::new(program);
        }
        let mut emulator = arm64::emulator();
        emulator.arg(program);
        emulator
    }
}

fn main() -> Result<()> {
    weavec_tests::host::leave_unless_linux();
    packages::install(&["gcc", "clang-19", "csmith", "libcsmith-dev"])?;
    process::forbid_core_dumps();
    let tool = Tool::build()?;
    let filter = env::args().skip(1).find(|it| !it.starts_with('-'));
    for (name, default_seeds) in [("x86_64", 0..48), ("arm64", 0..24)] {
        if filter.as_ref().is_none_or(|it| name.contains(it)) {
            let arm64 = (name == "arm64").then(Arm64::prepare).transpose()?;
            check_all(
                &tool,
                &Target {
                    name,
                    default_seeds,
                    arm64,
                },
            )?;
        }
    }
    Ok(())
}

fn check_all(tool: &Tool, target: &Target) -> Result<()> {
    let (seeds, journal) = match env::var("WEAVEC_CSMITH_SEEDS") {
        Ok(text) => (parse_seeds(&text)?, lasting_journal(tool)?),
        Err(_) => (
            target.default_seeds.clone(),
            workspace::scratch_dir(&format!("csmith/{}", target.name))?.join("journal"),
        ),
    };
    let journal = journal.with_extension(target.name);
    let writer = File::options().create(true).append(true).open(&journal)?;
    let done = HashSet::<u64>::from_iter(read_journal(&journal)?.into_iter().map(|entry| entry.0));
    let pending = Vec::from_iter(seeds.clone().filter(|seed| !done.contains(seed)));
    let record = |seed: &u64| {
        let verdict = check(tool, target, *seed).unwrap_or_else(|error| {
            eprintln!("{} seed {seed}: {error:#}", target.name);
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
        "{}: {} behave the same, {} do not finish natively, {} fail",
        target.name,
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
fn check(tool: &Tool, target: &Target, seed: u64) -> Result<&'static str> {
    let dir = workspace::scratch_dir(&format!("csmith/{}/{seed}", target.name))?;
    let mut csmith = Command::new("csmith");
    csmith
        .args(["--seed", &seed.to_string(), "-o", "prog.c"])
        .args(SMALL.split(' '));
    csmith.current_dir(&dir).succeed()?;

    let mut random = Rng::with_seed(seed);
    let mut compile = target.compiler(random.bool());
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
    let options = Vec::from_iter(target.arm64.iter().map(Arm64::runtime_option));
    let limit = (target.arm64.as_ref()).map_or(NATIVE_LIMIT, |_| EMULATED_LIMIT);
    let verdict = match target.command(&native).succeed_within(limit) {
        Err(_) => "unfinished",
        Ok(expected) => {
            let outcome = tool
                .guard(&native, &guarded, &options)
                .and_then(|_| target.command(&guarded).run());
            outcome
                .and_then(|it| it.ensure_same_as(&expected))
                .context(command)?;
            "same"
        }
    };
    fs::remove_dir_all(dir)?;
    Ok(verdict)
}
