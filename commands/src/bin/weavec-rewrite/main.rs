use std::io::{Write, stderr};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use weavec_rewrite::{Options, guard_file, shown};

/// AddressSanitizer for programs that you cannot recompile.
///
/// Adds memory checks to a prebuilt program or library, and writes the runtime beside the result.
#[derive(Parser)]
#[command(after_help = "Example:\n  weavec-rewrite ./prog -o prog.guarded && ./prog.guarded")]
struct Arguments {
    /// The program or shared library to guard
    input: PathBuf,

    /// Where to write the guarded file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    let Arguments {
        input,
        output,
        options,
    } = weavec::parse(env!("CARGO_BIN_NAME"));
    let (message, status) = match guard_file(&input, &output, &options) {
        Ok(summary) => (
            format!("{} -> {}\n{summary}", shown(&input), shown(&output)),
            ExitCode::SUCCESS,
        ),
        Err(error) => (
            format!("weavec-rewrite: cannot guard {}: {error}\n", shown(&input)),
            ExitCode::FAILURE,
        ),
    };
    // With nowhere to say it, the status still tells.
    _ = stderr().write_all(message.as_bytes());
    status
}
