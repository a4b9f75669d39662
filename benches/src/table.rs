//! Lays out the results as Markdown.

use crate::measure::{Cost, Standing};
use crate::statistics::geomean;

const MIB: f64 = (1 << 20) as f64;

/// A workload's name, and a standing for each column. The first is the baseline's.
pub type Row<'a> = (&'a str, Vec<Standing>);

/// Which part of a cost a table shows, and in what unit.
struct Quantity {
    title: &'static str,
    of: fn(Cost) -> f64,
    show: fn(f64) -> String,
}

const QUANTITIES: [Quantity; 2] = [
    Quantity {
        title: "CPU time",
        of: |cost| cost.cpu_time,
        show: |seconds| format!("{seconds:.2} s"),
    },
    Quantity {
        title: "Peak memory",
        of: |cost| cost.peak_memory,
        show: |bytes| format!("{:.0} MiB", bytes / MIB),
    },
];

/// One table of times and one of memory.
pub fn render(columns: &[&str], rows: &[Row]) -> String {
    let tables = QUANTITIES.map(|quantity| markdown(&cells(&quantity, columns, rows)));
    tables.join("\n")
}

fn cells(quantity: &Quantity, columns: &[&str], rows: &[Row]) -> Vec<Vec<String>> {
    let Quantity { title, of, show } = quantity;
    let mut lines = vec![Vec::from_iter(
        [title]
            .into_iter()
            .chain(columns)
            .map(|text| text.to_string()),
    )];
    for (name, standings) in rows {
        let mut line = vec![name.to_string(), show(of(standings[0].cost))];
        line.extend(
            standings[1..].iter().map(|standing| {
                format!("{:.2}× ({})", of(standing.ratio), show(of(standing.cost)))
            }),
        );
        lines.push(line);
    }
    let mut means = vec!["**geomean**".to_owned(), String::new()];
    means.extend((1..columns.len()).map(|column| {
        let ratios = rows
            .iter()
            .map(|(_, standings)| of(standings[column].ratio));
        format!("**{:.2}×**", geomean(ratios))
    }));
    lines.push(means);
    lines
}

/// Pads the cells, so that the table also reads well in a terminal.
fn markdown(lines: &[Vec<String>]) -> String {
    let widths = Vec::from_iter((0..lines[0].len()).map(|column| {
        let lengths = lines.iter().map(|line| line[column].chars().count());
        lengths.max().unwrap_or(0)
    }));
    let rule = Vec::from_iter(widths.iter().map(|width| "-".repeat(*width)));
    let mut text = String::new();
    for line in [&lines[0], &rule].into_iter().chain(&lines[1..]) {
        for (cell, width) in line.iter().zip(&widths) {
            text += &format!("| {cell:width$} ");
        }
        text += "|\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn standing(factor: f64) -> Standing {
        Standing {
            cost: Cost {
                cpu_time: 0.5 * factor,
                peak_memory: 10.0 * MIB,
            },
            ratio: Cost {
                cpu_time: factor,
                peak_memory: 1.0,
            },
        }
    }

    #[test]
    fn shows_ratios_and_their_geomean() {
        let rows = [
            ("a", vec![standing(1.0), standing(2.0)]),
            ("b", vec![standing(1.0), standing(8.0)]),
        ];
        let expected = "\
| CPU time    | Native | Other          |
| ----------- | ------ | -------------- |
| a           | 0.50 s | 2.00× (1.00 s) |
| b           | 0.50 s | 8.00× (4.00 s) |
| **geomean** |        | **4.00×**      |

| Peak memory | Native | Other          |
| ----------- | ------ | -------------- |
| a           | 10 MiB | 1.00× (10 MiB) |
| b           | 10 MiB | 1.00× (10 MiB) |
| **geomean** |        | **1.00×**      |
";
        assert_eq!(render(&["Native", "Other"], &rows), expected);
    }
}
