//! A comparison as one page, which loads nothing and runs no script.

use weavec_reports::{Report, text};

use super::{conclusion, costs, finding, findings, remarks};
use crate::chart::{Chart, Section};
use crate::comparison::{Case, Comparison, Run};
use crate::cost::{CPU_TIME, PEAK_MEMORY, Quantity};
use crate::table::Table;
use crate::text::{markup, printable};

const STYLE: &str = include_str!("page.css");
/// A chart shows the inputs on which the plain build costs most, up to this many.
const INPUTS_CHARTED: usize = 20;

pub fn html(comparison: &Comparison) -> String {
    let (command, conclusion) = (markup(&comparison.command), conclusion(comparison));
    let class = if comparison.agree {
        "agree"
    } else {
        "disagree"
    };
    let findings = findings(comparison).html();
    let costs = costs(comparison).map_or(String::new(), |table| {
        let charts = [CPU_TIME, PEAK_MEMORY].map(|quantity| chart(comparison, &quantity).svg());
        format!(
            "<h2>Time and memory</h2>\n{}{}",
            table.html(),
            charts.concat()
        )
    });
    let cases = String::from_iter(comparison.cases.iter().map(details));
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>weavec-compare: {command}</title>
<style>{STYLE}</style>
<h1 class="{class}">{conclusion}</h1>
<p><code>{command}</code></p>
<h2>Who reported what</h2>
{findings}{costs}<h2>Each input</h2>
{cases}</html>
"#
    )
}

fn chart(comparison: &Comparison, quantity: &Quantity) -> Chart {
    let mut cases = Vec::from_iter(comparison.cases.iter().filter(|case| case.is_complete()));
    let plain_cost = |case: &Case| (quantity.of)(case.runs[0].standing.cost);
    cases.sort_by(|one, other| plain_cost(other).total_cmp(&plain_cost(one)));
    let mut rows = Vec::from_iter(cases.iter().take(INPUTS_CHARTED).map(|case| {
        let ratios = case.runs[1..]
            .iter()
            .map(|run| Some((quantity.of)(run.standing.ratio)));
        (case.name().to_owned(), ratios.collect())
    }));
    let checked = &comparison.builds[1..];
    if cases.len() > 1 {
        let means = checked
            .iter()
            .map(|overall| overall.geomean.map(quantity.of));
        rows.push((format!("geomean of {}", cases.len()), means.collect()));
    }
    Chart {
        title: format!(
            "{} over the plain build (shorter is better)",
            quantity.title
        ),
        baseline: "plain",
        series: checked
            .iter()
            .map(|overall| overall.build.title())
            .collect(),
        sections: vec![Section {
            heading: None,
            rows,
        }],
    }
}

fn details(case: &Case) -> String {
    let mut table = Table::new(["Build", "Result", CPU_TIME.title, PEAK_MEMORY.title]);
    for run in &case.runs {
        let [time, memory] = [CPU_TIME, PEAK_MEMORY].map(|quantity| match case.is_complete() {
            true => quantity.ratio_and_amount(&run.standing),
            false => quantity.amount(&run.standing),
        });
        table.push([run.build.title().into(), finding(run), time, memory]);
    }
    let remarks = String::from_iter(remarks(case).map(|it| format!("<p>{}.</p>\n", markup(&it))));
    let evidence = String::from_iter(case.runs.iter().map(evidence));
    let state = if case.disagreements.is_empty() {
        ""
    } else {
        r#" open class="disagree""#
    };
    let (name, table) = (markup(case.name()), table.html());
    format!("<details{state}><summary>{name}</summary>\n{remarks}{table}{evidence}</details>\n")
}

/// A run's reports in full, and the places where its output differs.
fn evidence(run: &Run) -> String {
    let name = run.build.title();
    let reports = run.seen.reports.iter();
    let reports = reports.map(|report| (format!("{name}: {}", report.kind), full_text(report)));
    let differences = run.seen.differences.iter().map(|it| {
        let (plain, own) = (printable(&it.plain), printable(&it.own));
        let heading = format!("{name}: {} near byte {}", it.stream, it.offset);
        (heading, format!("{:9}{plain}\n{name:9}{own}", "Plain"))
    });
    String::from_iter(reports.chain(differences).map(|(heading, text)| {
        let lines = Vec::from_iter(text.trim_end().lines().map(markup)).join("\n");
        format!("<h3>{}</h3>\n<pre>{lines}</pre>\n", markup(&heading))
    }))
}

fn full_text(report: &Report) -> String {
    let heading = Vec::from_iter(report.heading.iter().map(|line| printable(line))).join("\n");
    format!(
        "{heading}\n{}{}",
        text::stack(&report.stack),
        text::whereabouts(report)
    )
    // ASan names a frame's source or its module, but not both.
    .replace(" (<unknown module>)", "")
}
