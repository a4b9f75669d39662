//! Adds functions and source lines to saved reports.

use std::process::ExitCode;

fn main() -> ExitCode {
    weavec_reports::symbolize::run(&weavec::parse(env!("CARGO_BIN_NAME")))
}
