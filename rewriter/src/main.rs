use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use weavec_rewrite::{Checks, Options, files};

/// AddressSanitizer for programs that you cannot recompile.
///
/// Adds memory checks to a prebuilt program or library, and writes the runtime beside the result.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  weavec-rewrite ./prog -o prog.guarded && ./prog.guarded"
)]
struct Arguments {
    /// The program or shared library to guard
    input: PathBuf,

    /// Where to write the guarded file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// How accesses are checked
    #[arg(long, value_enum, default_value_t)]
    checks: Checks,
}

fn main() -> ExitCode {
    let Arguments {
        input,
        output,
        checks,
    } = Arguments::parse();
    let (message, status) = match files::guard_file(&input, &output, &Options { checks }) {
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

fn shown(path: &Path) -> String {
    path.to_string_lossy().escape_debug().to_string()
}
