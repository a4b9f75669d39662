//! Runs every build on one input, and notes what each did.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use memchr::memmem;
use weavec_reports::Report;

use crate::builds::Builds;
use crate::capture::Capture;
use crate::comparison::{Build, Case, Difference, Ending, Observation, Run, Stream};
use crate::cost::{self, Cost};
use crate::process::Ended;
use crate::verdict;

/// Stands for the input's path among the arguments, as in AFL++.
pub const PLACEHOLDER: &str = "@@";
/// How many times as long as the plain build another may always take.
const SLOWEST: u32 = 100;
/// How much of a differing output is kept before the difference, and in all.
const EXCERPT_LEAD: u64 = 24;
const EXCERPT_SIZE: u64 = 120;

pub struct Runner {
    pub builds: Builds,
    pub arguments: Vec<OsString>,
    pub rounds: usize,
    pub limit: Duration,
}

pub struct Input {
    pub name: String,
    pub path: PathBuf,
}

impl Runner {
    pub fn case(&self, input: Option<&Input>) -> Result<Case> {
        let path = input.map(|input| &*input.path);
        // This run warms the caches, and gives the output that the others are held to.
        let (expected, _) = self.run(0, path, self.limit)?;
        let limit = match expected.was_late {
            true => self.limit,
            false => self.limit.max(expected.wall_time * SLOWEST),
        };
        let builds = Vec::from_iter(self.builds.programs.iter().map(|(build, _)| *build));
        let rounds = builds.iter().map(|build| match build {
            Build::Valgrind => 1,
            _ => self.rounds,
        });

        let mut observations = Vec::from_iter(builds.iter().map(|_| Vec::new()));
        let standings = cost::measure(&Vec::from_iter(rounds), |index| {
            let (run, reports) = self.run(index, path, limit)?;
            observations[index].push(observe(&run, reports, &expected)?);
            Ok(Cost::of(&run))
        })?;

        let mut varying = vec![Stream::Stdout, Stream::Stderr];
        let own_differences = observations[0].iter().flat_map(|seen| &seen.differences);
        varying.retain(|stream| own_differences.clone().any(|it| it.stream == *stream));
        let runs = builds.into_iter().zip(observations).zip(standings);
        let runs = Vec::from_iter(runs.map(|((build, rounds), standing)| Run {
            build,
            seen: most_telling(rounds, &varying, Ending::of(&expected)),
            standing,
        }));
        Ok(Case {
            input: input.map(|input| input.name.clone()),
            disagreements: verdict::disagreements(&runs),
            varying,
            runs,
        })
    }

    fn run(
        &self,
        index: usize,
        input: Option<&Path>,
        limit: Duration,
    ) -> Result<(Ended, Vec<Report>)> {
        let logs = tempfile::tempdir()?;
        let mut invocation = self.builds.invocation(index, logs.path());
        let arguments = self.arguments.iter();
        match input {
            Some(path) if names_input(&self.arguments) => {
                (invocation.words).extend(arguments.map(|word| with_path(word, path)));
            }
            _ => {
                invocation.words.extend(arguments.cloned());
                invocation.stdin = input.map(PathBuf::from);
            }
        }
        let run = invocation.start()?.finish(limit)?;
        Ok((run, self.builds.reports(index, logs.path())?))
    }
}

pub fn names_input(arguments: &[OsString]) -> bool {
    (arguments.iter()).any(|word| memmem::find(word.as_bytes(), PLACEHOLDER.as_bytes()).is_some())
}

fn with_path(word: &OsStr, path: &Path) -> OsString {
    let (word, mut filled, mut taken) = (word.as_bytes(), Vec::new(), 0);
    for start in memmem::find_iter(word, PLACEHOLDER) {
        filled.extend([&word[taken..start], path.as_os_str().as_bytes()].concat());
        taken = start + PLACEHOLDER.len();
    }
    OsString::from_vec([&filled, &word[taken..]].concat())
}

fn observe(run: &Ended, reports: Vec<Report>, expected: &Ended) -> Result<Observation> {
    let mut seen = Observation {
        ending: Ending::of(run),
        reports,
        differences: Vec::new(),
    };
    if seen.was_cut_short() || expected.was_late {
        return Ok(seen);
    }
    for (stream, own, plain) in [
        (Stream::Stdout, &run.stdout, &expected.stdout),
        (Stream::Stderr, &run.stderr, &expected.stderr),
    ] {
        if let Some(offset) = own.first_difference(plain)? {
            seen.differences.push(Difference {
                stream,
                offset,
                plain: excerpt(plain, offset)?,
                own: excerpt(own, offset)?,
            });
        }
    }
    Ok(seen)
}

fn excerpt(output: &Capture, offset: u64) -> Result<String> {
    let bytes = output.part(offset.saturating_sub(EXCERPT_LEAD), EXCERPT_SIZE)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// An error or a difference counts if any round showed it.
fn most_telling(mut rounds: Vec<Observation>, varying: &[Stream], usual: Ending) -> Observation {
    for seen in &mut rounds {
        seen.differences.retain(|it| !varying.contains(&it.stream));
    }
    let dullness = |seen: &Observation| {
        let ended_as_usual = seen.ending == usual;
        (
            seen.reports.is_empty(),
            ended_as_usual,
            seen.differences.is_empty(),
        )
    };
    let telling = rounds.into_iter().min_by_key(dullness);
    telling.expect("every build has a round")
}
