//! A comparison as people read it. The terminal and the page share their tables.

mod page;

use weavec_reports::Report;

use crate::comparison::{Case, Comparison, Run};
use crate::cost::{CPU_TIME, PEAK_MEMORY, show_ratio};
use crate::statistics::geomean;
use crate::table::Table;
use crate::text::printable;
pub use page::html;

pub fn terminal(comparison: &Comparison) -> String {
    let mut text = findings(comparison).markdown() + "\n";
    if let Some(costs) = costs(comparison) {
        text += &(costs.markdown() + "\n");
    }
    for case in &comparison.cases {
        let prefix = case
            .input
            .as_ref()
            .map_or(String::new(), |name| format!("{name}: "));
        for remark in remarks(case) {
            text += &(printable(&format!("{prefix}{remark}")) + "\n");
        }
    }
    text + &conclusion(comparison) + "\n"
}

fn conclusion(comparison: &Comparison) -> String {
    let cases = &comparison.cases;
    let disputed = cases.iter().filter(|case| !case.disagreements.is_empty());
    match (disputed.count(), cases.len()) {
        (0, 1) => "The builds agree.".into(),
        (0, all) => format!("The builds agree on all {all} inputs."),
        (_, 1) => "The builds disagree.".into(),
        (some, all) => format!("The builds disagree on {some} of {all} inputs."),
    }
}

fn remarks(case: &Case) -> impl Iterator<Item = String> {
    let varying = case.varying.iter();
    let notes =
        varying.map(|it| format!("Plain's {it} varies between runs, so it was not compared"));
    case.disagreements.iter().cloned().chain(notes)
}

fn titles(comparison: &Comparison) -> impl Iterator<Item = &'static str> {
    comparison
        .builds
        .iter()
        .map(|overall| overall.build.title())
}

/// A row for each input, and a column for each build.
fn findings(comparison: &Comparison) -> Table {
    let mut table = Table::new(["Input", "Verdict"].into_iter().chain(titles(comparison)));
    for case in &comparison.cases {
        let agrees = case.disagreements.is_empty();
        let start = [case.name(), if agrees { "agree" } else { "DISAGREE" }];
        table.push(
            start
                .map(String::from)
                .into_iter()
                .chain(case.runs.iter().map(finding)),
        );
        if !agrees {
            table.flag_last_row();
        }
    }
    table
}

fn finding(run: &Run) -> String {
    if let Some(report) = run.seen.reports.first() {
        return report.kind.clone() + &place(report).unwrap_or_default();
    }
    let differences = run.seen.differences.iter();
    let differences = differences.map(|difference| format!(", other {}", difference.stream));
    run.seen.ending.to_string() + &String::from_iter(differences)
}

/// The shortest thing that says where: a line, or else a function, or else an address.
fn place(report: &Report) -> Option<String> {
    let site = report.site()?;
    let line = site.source.as_ref().and_then(|source| {
        let (file, line) = source.file.rsplit('/').next().zip(source.line)?;
        Some(format!(" at {file}:{line}"))
    });
    let function = || {
        Some(format!(
            " in {}",
            site.function.as_ref()?.split('(').next()?
        ))
    };
    let address = || match site.offset {
        Some(offset) => Some(format!(" at {}+{offset}", site.module_name()?)),
        None => Some(format!(" in {}", site.module_name()?)),
    };
    line.or_else(function).or_else(address)
}

/// Geometric means over the inputs that every build completed, unless there are none.
fn costs(comparison: &Comparison) -> Option<Table> {
    let complete = Vec::from_iter(comparison.cases.iter().filter(|case| case.is_complete()));
    let heading = format!("Cost, on {} of {}", complete.len(), comparison.cases.len());
    let mut table = Table::new(
        [&*heading]
            .into_iter()
            .chain(titles(comparison).map(|it| it as &str)),
    );
    for quantity in [CPU_TIME, PEAK_MEMORY] {
        let mut row = vec![quantity.title.to_owned()];
        for (index, overall) in comparison.builds.iter().enumerate() {
            let ratio = show_ratio((quantity.of)(overall.geomean?));
            let amounts = complete.iter().map(|case| case.runs[index].standing.cost);
            let amount = (quantity.show)(geomean(amounts.map(quantity.of)));
            row.push(if index == 0 {
                amount
            } else {
                format!("{ratio} ({amount})")
            });
        }
        table.push(row);
    }
    Some(table)
}
