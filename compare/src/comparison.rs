//! What a comparison found. Its fields are the JSON format, which users keep: add, but never change.

use std::fmt;
use std::os::unix::process::ExitStatusExt;

use serde::Serialize;
use weavec_reports::Report;

use crate::cost::{Cost, Standing};
use crate::process::Ended;
use crate::statistics::geomean;

/// It grows only when a field changes its meaning.
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Build {
    Plain,
    Guarded,
    Asan,
    Valgrind,
}

impl Build {
    pub fn title(self) -> &'static str {
        match self {
            Self::Plain => "Plain",
            Self::Guarded => "Guarded",
            Self::Asan => "ASan",
            Self::Valgrind => "Valgrind",
        }
    }
}

#[derive(Serialize)]
pub struct Comparison {
    version: u32,
    /// The plain program and its arguments, as a shell would take them.
    pub command: String,
    pub agree: bool,
    /// The plain build comes first, here and in each case's `runs`.
    pub builds: Vec<Overall>,
    pub cases: Vec<Case>,
}

#[derive(Serialize)]
pub struct Overall {
    pub build: Build,
    /// On how many inputs it reported an error.
    pub reported: usize,
    /// The geometric mean of its ratios over the cases that every build completed, if there are any.
    pub geomean: Option<Cost>,
}

/// Every build on one input.
#[derive(Serialize)]
pub struct Case {
    /// The file's path within the folder of inputs, if there is one.
    pub input: Option<String>,
    /// The streams on which the plain build differed from itself, and which were not compared.
    pub varying: Vec<Stream>,
    /// One sentence for each way in which the builds disagree.
    pub disagreements: Vec<String>,
    pub runs: Vec<Run>,
}

#[derive(Serialize)]
pub struct Run {
    pub build: Build,
    #[serde(flatten)]
    pub seen: Observation,
    #[serde(flatten)]
    pub standing: Standing,
}

#[derive(Serialize)]
pub struct Observation {
    pub ending: Ending,
    /// Distinct errors. The first is the one that is compared.
    pub reports: Vec<Report>,
    /// From the plain build's output. A run that reported an error or timed out has none.
    pub differences: Vec<Difference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Serialize)]
pub struct Difference {
    pub stream: Stream,
    /// Of the first byte that differs.
    pub offset: u64,
    /// The text around there.
    pub plain: String,
    pub own: String,
}

impl Comparison {
    /// There is at least one case.
    pub fn new(command: String, cases: Vec<Case>) -> Self {
        let overall = |(index, run): (usize, &Run)| {
            let own = cases.iter().map(|case| &case.runs[index]);
            let complete = cases.iter().filter(|case| case.is_complete());
            let ratios = Vec::from_iter(complete.map(|case| case.runs[index].standing.ratio));
            Overall {
                build: run.build,
                reported: own.filter(|run| !run.seen.reports.is_empty()).count(),
                geomean: (!ratios.is_empty()).then(|| Cost {
                    cpu_time: geomean(ratios.iter().map(|ratio| ratio.cpu_time)),
                    peak_memory: geomean(ratios.iter().map(|ratio| ratio.peak_memory)),
                }),
            }
        };
        Self {
            version: VERSION,
            command,
            agree: cases.iter().all(|case| case.disagreements.is_empty()),
            builds: cases[0].runs.iter().enumerate().map(overall).collect(),
            cases,
        }
    }
}

impl Case {
    pub fn name(&self) -> &str {
        self.input.as_deref().unwrap_or("(none)")
    }

    /// Whether every build did the whole job, so that their costs can be compared.
    pub fn is_complete(&self) -> bool {
        let plain = self.runs[0].seen.ending;
        (self.runs.iter()).all(|run| !run.seen.was_cut_short() && run.seen.ending == plain)
    }
}

impl Observation {
    pub fn was_cut_short(&self) -> bool {
        !self.reports.is_empty() || self.ending == Ending::Timeout
    }
}

impl Ending {
    pub fn of(run: &Ended) -> Self {
        match run.status.signal() {
            Some(_) if run.was_late => Self::Timeout,
            Some(signal) => Self::Signal(signal),
            None => Self::Exit(run.status.code().unwrap_or_default()),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(status) => write!(out, "exit {status}"),
            Self::Signal(signal) => write!(out, "signal {signal}"),
            Self::Timeout => write!(out, "timeout"),
        }
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        })
    }
}
