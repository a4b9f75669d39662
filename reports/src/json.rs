//! Reports as JSON.

use alloc::string::String;
use core::fmt::Write;

use crate::Report;
use crate::printable::is_control;

/// One object on one line, as the runtime appends it to `WEAVEC_RT_JSON`.
pub fn line(report: &Report) -> String {
    finish(serde_json::to_string(report))
}

/// An indented array.
pub fn array(reports: &[Report]) -> String {
    indented(&reports)
}

/// Any document whose keys are strings, indented, and safe to show in a terminal.
pub fn indented(document: &impl serde::Serialize) -> String {
    finish(serde_json::to_string_pretty(document))
}

/// JSON escapes only ASCII's control characters. The others can only be inside strings.
fn finish(json: serde_json::Result<String>) -> String {
    let mut text = String::new();
    for character in json.expect("every key is a string").chars() {
        match is_control(character) && character != '\n' {
            true => _ = write!(text, "\\u{:04x}", u32::from(character)),
            false => text.push(character),
        }
    }
    text + "\n"
}
