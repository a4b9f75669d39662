//! Runs a generated matrix of stack and global overflows beside the compilers' AddressSanitizer.
//!
//! It prints how many of the bugs that ASan stops are stopped here too, and fails if that is too
//! few or if any correct twin behaves differently.

mod case;
mod source;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use weavec_tests::process::{self, Outcome, Run};
use weavec_tests::tool::Tool;
use weavec_tests::{packages, parallel, workspace};

use case::Case;

const COMPILERS: [&str; 2] = ["gcc", "clang-19"];
/// Each level, and the least percentage of ASan's bugs that must stop at it.
const LEVELS: [(&str, usize); 2] = [("-O0", 90), ("-O2", 70)];
const LIBRARY: &str = "libcases.so";
/// A bug that is missed may overwrite its own loop's counter, and never end.
const BUG_LIMIT: Duration = Duration::from_secs(2);

/// One compiler at one level.
struct Column {
    compiler: &'static str,
    level: &'static str,
    /// For each case that ASan stops, whether it stops here.
    stops: Vec<Option<bool>>,
}

impl Column {
    /// Of the chosen cases that ASan stops: how many stop here, and how many there are.
    fn score(&self, cases: &[Case], is_chosen: impl Fn(&Case) -> bool) -> (usize, usize) {
        let chosen = cases.iter().filter(|case| is_chosen(case));
        let stops = chosen.filter_map(|case| self.stops[case.number]);
        stops.fold((0, 0), |(ours, all), stops| {
            (ours + usize::from(stops), all + 1)
        })
    }
}

fn main() -> Result<()> {
    weavec_tests::host::leave_unless_linux();
    packages::install(&["gcc", "libasan8", "clang-19", "libclang-rt-19-dev"])?;
    process::forbid_core_dumps();
    let (tool, dir, cases) = (
        Tool::build()?,
        workspace::scratch_dir("matrix")?,
        Case::all(),
    );
    let sources = source::write(&cases);
    fs::write(dir.join("program.c"), sources.program)?;
    fs::write(dir.join("library.c"), sources.library)?;

    let builds = LEVELS.map(|(level, _)| COMPILERS.map(|compiler| (compiler, level)));
    let measure = |&(compiler, level): &_| measure(&tool, &dir, &cases, compiler, level);
    let columns = Result::<Vec<_>>::from_iter(parallel::map(builds.as_flattened(), measure))?;
    println!("{}", table(&cases, &columns)?);
    fs::write(dir.join("misses.txt"), misses(&cases, &columns)?)?;

    for (level, least) in LEVELS {
        for column in columns.iter().filter(|column| column.level == level) {
            let (ours, asan) = column.score(&cases, |_| true);
            ensure!(2 * asan > cases.len(), "ASan itself stops only {asan} bugs");
            ensure!(
                100 * ours >= least * asan,
                "{} {level}: under {least}% of ASan's bugs stop; see {}/misses.txt",
                column.compiler,
                dir.display(),
            );
        }
    }
    Ok(())
}

fn measure(
    tool: &Tool,
    sources: &Path,
    cases: &[Case],
    compiler: &'static str,
    level: &'static str,
) -> Result<Column> {
    let dir = sources.join(format!("{compiler}{level}"));
    let native = compile(sources, dir.join("native"), compiler, &[level])?;
    let asan = compile(
        sources,
        dir.join("asan"),
        compiler,
        &[level, "-fsanitize=address"],
    )?;
    let guarded = dir.join("guarded");
    fs::create_dir(&guarded)?;
    for file in ["prog", LIBRARY] {
        tool.guard(&native.join(file), &guarded.join(file), &[])?;
    }

    let twins = program(&native).succeed()?;
    program(&asan).run()?.ensure_same_as(&twins)?;
    program(&guarded).run()?.ensure_same_as(&twins)?;

    let stops = |dir: &Path, case: &Case| {
        let span = case.bad_span().map(|index| index.to_string());
        let outcome = program(dir)
            .arg(case.number.to_string())
            .args(span)
            .run_within(BUG_LIMIT);
        outcome.is_ok_and(|outcome| reports_overflow(&outcome))
    };
    let compare = |case| stops(&asan, case).then(|| stops(&guarded, case));
    let stops = cases.iter().map(compare).collect();
    Ok(Column {
        compiler,
        level,
        stops,
    })
}

fn compile(sources: &Path, dir: PathBuf, compiler: &str, flags: &[&str]) -> Result<PathBuf> {
    fs::create_dir_all(&dir)?;
    let compile = |source, rest: &[&str]| {
        let mut command = Command::new(compiler);
        command
            .args(["-g", "-Wall", "-Werror"])
            .args(flags)
            .arg(sources.join(source));
        command.args(rest).current_dir(&dir).succeed()
    };
    compile("library.c", &["-fPIC", "-shared", "-o", LIBRARY])?;
    compile("program.c", &["-o", "prog", LIBRARY])?;
    Ok(dir)
}

fn program(dir: &Path) -> Command {
    let mut command = Command::new(dir.join("prog"));
    command.env_clear().env("LD_LIBRARY_PATH", dir);
    command.env("ASAN_OPTIONS", "symbolize=0:detect_leaks=0");
    command
}

/// A crash does not count, and nor does a report that comes after the case has ended.
fn reports_overflow(outcome: &Outcome) -> bool {
    let names_overflow = |line: &str| line.starts_with("SUMMARY: ") && line.contains("-buffer-");
    outcome.stdout.is_empty() && outcome.stderr_text().lines().any(names_overflow)
}

fn table(cases: &[Case], columns: &[Column]) -> Result<String> {
    let mut text = String::from("| Cases |");
    for Column {
        compiler, level, ..
    } in columns
    {
        write!(text, " {compiler} `{level}` |")?;
    }
    write!(text, "\n|---|{}", "--:|".repeat(columns.len()))?;
    let mut labels = Vec::new();
    for axis in 0..cases[0].labels().len() {
        for case in cases {
            let label = case.labels()[axis];
            labels.extend((!labels.contains(&label)).then_some(label));
        }
    }
    for label in labels {
        write!(text, "\n| {label} |")?;
        for column in columns {
            let (ours, asan) = column.score(cases, |case| case.labels().contains(&label));
            write!(text, " {ours}/{asan} |")?;
        }
    }
    write!(text, "\n| **all {}** |", cases.len())?;
    for (ours, asan) in columns.iter().map(|column| column.score(cases, |_| true)) {
        write!(text, " **{ours}/{asan}, {}%** |", 100 * ours / asan.max(1))?;
    }
    Ok(text)
}

/// One line for each, starting with the command that repeats it.
fn misses(cases: &[Case], columns: &[Column]) -> Result<String> {
    let mut text = String::new();
    for Column {
        compiler,
        level,
        stops,
    } in columns
    {
        for case in cases
            .iter()
            .filter(|case| stops[case.number] == Some(false))
        {
            let (number, [first, end]) = (case.number, case.bad_span());
            writeln!(
                text,
                "{compiler}{level}/guarded/prog {number} {first} {end} # {case:?}"
            )?;
        }
    }
    Ok(text)
}
