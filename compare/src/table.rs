//! Tables of text.

use crate::text::{markup, printable};

/// The first row is the heading, and every row has as many cells.
pub struct Table {
    rows: Vec<Vec<String>>,
    /// The rows that stand out on a page.
    flagged: Vec<usize>,
}

impl Table {
    pub fn new(heading: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut table = Self {
            rows: Vec::new(),
            flagged: Vec::new(),
        };
        table.push(heading);
        table
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(row.into_iter().map(Into::into).collect());
    }

    /// Pads the cells, so that the table also reads well in a terminal.
    pub fn markdown(&self) -> String {
        let shown = |cell: &String| printable(cell).replace('|', r"\|");
        let rows = Vec::from_iter(
            self.rows
                .iter()
                .map(|row| Vec::from_iter(row.iter().map(shown))),
        );
        let widths = Vec::from_iter((0..rows[0].len()).map(|column| {
            let lengths = rows.iter().map(|row| row[column].chars().count());
            lengths.max().unwrap_or(0)
        }));
        let rule = Vec::from_iter(widths.iter().map(|width| "-".repeat(*width)));
        let mut text = String::new();
        for row in [&rows[0], &rule].into_iter().chain(&rows[1..]) {
            for (cell, width) in row.iter().zip(&widths) {
                text += &format!("| {cell:width$} ");
            }
            text += "|\n";
        }
        text
    }

    pub fn flag_last_row(&mut self) {
        self.flagged.push(self.rows.len() - 1);
    }

    pub fn html(&self) -> String {
        let rows = self.rows.iter().enumerate().map(|(index, row)| {
            let tag = if index == 0 { "th" } else { "td" };
            let cells = row
                .iter()
                .map(|cell| format!("<{tag}>{}</{tag}>", markup(cell)));
            let class = if self.flagged.contains(&index) {
                r#" class="flagged""#
            } else {
                ""
            };
            format!("<tr{class}>{}</tr>\n", String::from_iter(cells))
        });
        format!("<table>\n{}</table>\n", String::from_iter(rows))
    }
}
