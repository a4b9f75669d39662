//! Decides whether the builds agree on one input.

use weavec_reports::{Frame, Report};

use crate::comparison::Run;
use crate::text::printable;
use crate::valgrind;

/// One sentence for each way in which `runs` disagree. The first run is the plain build's.
pub fn disagreements(runs: &[Run]) -> Vec<String> {
    let (plain, checked) = (&runs[0], &runs[1..]);
    let (loud, quiet): (Vec<_>, Vec<_>) =
        checked.iter().partition(|run| !run.seen.reports.is_empty());
    let mut found = Vec::new();
    let Some((first, others)) = loud.split_first() else {
        return quiet
            .iter()
            .flat_map(|run| departures(run, plain))
            .collect();
    };
    let (name, report) = (first.build.title(), &first.seen.reports[0]);
    if !quiet.is_empty() {
        let (loud, quiet) = (titles(&loud), titles(&quiet));
        found.push(format!(
            "{loud} reported {}, and {quiet} did not",
            report.kind
        ));
    }
    for other in others {
        let (other_name, theirs) = (other.build.title(), &other.seen.reports[0]);
        if !is_same_kind(&report.kind, &theirs.kind) {
            let (kind, other_kind) = (&report.kind, &theirs.kind);
            found.push(format!(
                "{name} reported {kind}, and {other_name} {other_kind}"
            ));
        } else if !is_same_place(report, theirs) {
            found.push(format!(
                "{name} and {other_name} reported it in different places"
            ));
        }
    }
    found
}

/// How a run without a report differs from the plain one.
fn departures(run: &Run, plain: &Run) -> Vec<String> {
    let (name, own, usual) = (run.build.title(), run.seen.ending, plain.seen.ending);
    let ending = (own != usual).then(|| format!("{name} ended with {own}, and Plain with {usual}"));
    let outputs = run.seen.differences.iter().map(|difference| {
        let (stream, offset) = (difference.stream, difference.offset);
        format!("{name} wrote other {stream} than Plain, from byte {offset}")
    });
    ending.into_iter().chain(outputs).collect()
}

fn titles(runs: &[&Run]) -> String {
    Vec::from_iter(runs.iter().map(|run| run.build.title())).join(" and ")
}

fn is_same_kind(one: &str, other: &str) -> bool {
    let (one, other) = (family(one), family(other));
    let fits = |vague, exact: &str| {
        let is_access = exact.contains("overflow") || exact.contains("use-after");
        vague == valgrind::INVALID_ACCESS && is_access
    };
    one == other || fits(one, other) || fits(other, one)
}

/// One name for the kinds that tools name differently, or tell apart more finely.
fn family(kind: &str) -> &str {
    match kind {
        "stack-buffer-underflow" | "dynamic-stack-buffer-overflow" | "stack-smashing" => {
            "stack-buffer-overflow"
        }
        "bad-free" => "invalid-free",
        "SEGV" | "BUS" | "memory-fault" | "unknown-crash" => valgrind::INVALID_ACCESS,
        _ if kind.ends_with("param-overlap") => "param-overlap",
        _ => kind,
    }
}

/// The builds inline and end calls differently, so it is enough that one's site is in the other's
/// stack. Without line tables on both sides nothing can be told.
fn is_same_place(one: &Report, other: &Report) -> bool {
    let passes_through = |report: &Report, site: Option<&Frame>| {
        let site = site.filter(|site| site.source.is_some());
        site.is_none_or(|site| report.stack.iter().any(|frame| is_same_code(frame, site)))
    };
    passes_through(one, other.site()) || passes_through(other, one.site())
}

fn is_same_code(one: &Frame, other: &Frame) -> bool {
    fn line(frame: &Frame) -> Option<(String, u32)> {
        let source = frame.source.as_ref()?;
        // Valgrind's names arrive with their control characters spelt out.
        source
            .file
            .rsplit('/')
            .next()
            .map(printable)
            .zip(source.line)
    }
    /// Without its parameters, or a clone's suffix.
    fn function(frame: &Frame) -> Option<&str> {
        let name = frame
            .function
            .as_ref()?
            .trim_start_matches("(anonymous namespace)::");
        name.split(['(', '.']).next()
    }
    (line(one).is_some() && line(one) == line(other))
        || (function(one).is_some() && function(one) == function(other))
}

#[cfg(test)]
mod tests {
    use weavec_reports::Source;

    use super::*;
    use crate::comparison::{Build, Ending, Observation};
    use crate::cost::{Cost, Standing};

    /// The verdict on a guarded and an ASan report, each written as `KIND FUNCTION:LINE…`.
    fn verdict(guarded: &str, asan: &str) -> String {
        let run = |build, report: &str| {
            let mut words = report.split_whitespace();
            let report = words.next().map(|kind| Report {
                stack: words.map(frame).collect(),
                ..Report::new(kind, 1)
            });
            let cost = Cost {
                cpu_time: 1.0,
                peak_memory: 1.0,
            };
            Run {
                build,
                seen: Observation {
                    ending: Ending::Exit(report.is_some().into()),
                    reports: Vec::from_iter(report),
                    differences: Vec::new(),
                },
                standing: Standing { cost, ratio: cost },
            }
        };
        let runs = [
            (Build::Plain, ""),
            (Build::Guarded, guarded),
            (Build::Asan, asan),
        ];
        disagreements(&runs.map(|(build, report)| run(build, report))).join("; ")
    }

    fn frame(word: &str) -> Frame {
        let (function, line) = word.split_once(':').unwrap();
        let source = line.parse().ok().map(|line| Source {
            file: "a.c".into(),
            line: Some(line),
            column: None,
        });
        Frame {
            function: Some(function.into()),
            source,
            ..Frame::default()
        }
    }

    #[test]
    fn one_error_under_other_names_or_frames_agrees() {
        assert_eq!(verdict("", ""), "");
        assert_eq!(verdict("memory-fault f:1", "SEGV f:1"), "");
        assert_eq!(verdict("heap-buffer-overflow f:1", "unknown-crash f:2"), "");
        assert_eq!(verdict("invalid-free main:9", "bad-free f:1 main:9"), "");
        assert_eq!(verdict("double-free outer:", "double-free f:1"), "");
    }

    #[test]
    fn a_missing_or_other_error_disagrees() {
        let missed = "ASan reported double-free, and Guarded did not";
        assert_eq!(verdict("", "double-free f:1"), missed);
        let other_kind = "Guarded reported double-free, and ASan SEGV";
        assert_eq!(verdict("double-free f:1", "SEGV f:1"), other_kind);
        let elsewhere = "Guarded and ASan reported it in different places";
        assert_eq!(
            verdict("double-free f:1 main:8", "double-free g:4 main:9"),
            elsewhere
        );
    }
}
