//! Keeps text that came from a program from acting on a terminal or a page.

use weavec_reports::Printable;

/// Spells out the characters that move the cursor or reorder a line.
pub fn printable(text: &str) -> String {
    Printable(text).to_string()
}

/// The same, but for the ends of lines.
pub fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(printable)).join("\n")
}

/// One line of text, for an element of HTML or SVG.
pub fn markup(text: &str) -> String {
    html_escape::encode_text(&printable(text)).into_owned()
}
