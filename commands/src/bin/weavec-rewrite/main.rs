use std::fs;
use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use serde_json::{Value, json};
use weavec_reports::Printable;
use weavec_rewrite::{Job, Options, abandon_output, inspect, shown};

/// Changes when a field of the summary goes, or changes its meaning.
const SUMMARY_VERSION: u32 = 1;

const EXAMPLES: &str = "\
Examples:
  weavec-rewrite ./prog -o prog.guarded && ./prog.guarded
  weavec-rewrite --with-libs /usr/bin/openssl -o openssl
  weavec-rewrite release -o release.guarded --min-coverage 99 --summary coverage.json
  weavec-rewrite --inspect prog.guarded";

/// AddressSanitizer for programs that you cannot recompile.
///
/// Adds memory checks to a prebuilt program or library, or to all those in a folder, and writes
/// the runtime with the result.
#[derive(Parser)]
#[command(
    after_help = EXAMPLES,
    override_usage = "weavec-rewrite [OPTIONS] <INPUT> -o <PATH>\n       weavec-rewrite --inspect <FILE>"
)]
struct Arguments {
    /// The program, shared library or folder to guard
    #[arg(required_unless_present = "inspect", conflicts_with = "inspect")]
    input: Option<PathBuf>,

    /// Where to write the guarded file or folder
    #[arg(short, long, value_name = "PATH")]
    #[arg(required_unless_present = "inspect", conflicts_with = "inspect")]
    output: Option<PathBuf>,

    /// Also write the summary to this file, as JSON
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,

    /// Fail, and write no output, if less than this share of the code is guarded
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    min_coverage: Option<f64>,

    /// Say whether a file is guarded, by which version and how fully. Fails if it is not
    #[arg(long, value_name = "FILE", conflicts_with = "Options")]
    inspect: Option<PathBuf>,

    #[command(flatten)]
    options: Options,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    (number.filter(|it| (0.0..=100.0).contains(it))).ok_or("expected a number from 0 to 100")
}

fn main() -> ExitCode {
    let arguments: Arguments = weavec::parse(env!("CARGO_BIN_NAME"));
    let result = match (&arguments.inspect, &arguments.input, &arguments.output) {
        (Some(file), ..) => arguments.describe(file),
        (_, Some(input), Some(output)) => arguments.guard(input, output),
        _ => unreachable!("clap requires them"),
    };
    // With nowhere to say it, the status still tells.
    result.unwrap_or_else(|problem| {
        _ = writeln!(stderr(), "weavec-rewrite: {problem}");
        ExitCode::FAILURE
    })
}

impl Arguments {
    fn guard(&self, input: &Path, output: &Path) -> Result<ExitCode, String> {
        weavec::signals::on_interrupt(abandon_output);
        let failure = |error| format!("cannot guard {}: {error}", shown(input));
        let prepare = || Job::prepare(input, output, &self.options);
        let job = weavec::progress::shown_during(&self.options.progress, prepare);
        let job = job.map_err(failure)?;
        let (text, coverage) = (job.outcome.to_string(), job.outcome.coverage());
        self.write_summary(coverage.to_json(), job.outcome.files_to_json())?;
        if let Err(shortfall) = self.ensure_enough(Some(coverage.percent())) {
            _ = write!(stderr(), "{}\n{text}", shown(input));
            return Err(format!("{shortfall}; {} is not written", shown(output)));
        }
        job.commit().map_err(failure)?;
        _ = write!(stderr(), "{} -> {}\n{text}", shown(input), shown(output));
        Ok(ExitCode::SUCCESS)
    }

    fn describe(&self, file: &Path) -> Result<ExitCode, String> {
        let name = shown(file);
        let images = inspect(file).map_err(|error| format!("cannot inspect {name}: {error}"))?;
        let mut text = String::new();
        for image in &images {
            let field = |key: &str| Printable(image[key].as_str().unwrap_or_default());
            let (version, architecture) = (field("tool_version"), field("architecture"));
            let verb = match image["checks"] == "none" {
                true => "is not guarded, but was moved",
                false => "is guarded",
            };
            text += &format!("{name} {verb} by weavec-rewrite {version} ");
            text += &format!("({architecture}, --checks {})\n", field("checks"));
            let lines = image["text"].as_array().into_iter().flatten();
            let lines = lines.filter_map(Value::as_str);
            text.extend(lines.map(|line| format!("  {}\n", Printable(line))));
        }
        if images.is_empty() {
            text = format!("{name} is not guarded\n");
        }
        (stdout().write_all(text.as_bytes()))
            .map_err(|error| format!("cannot write to standard output: {error}"))?;

        let percent = |image: &&Value| image["coverage"]["percent"].as_f64().unwrap_or_default();
        let weakest = (images.iter()).min_by(|one, other| percent(one).total_cmp(&percent(other)));
        let coverage = weakest.map_or(&Value::Null, |image| &image["coverage"]);
        let is_guarded = weakest.is_some_and(|image| image["checks"] != "none");
        let path = file.to_string_lossy();
        let file = json!({ "path": path, "guarded": is_guarded, "images": images });
        self.write_summary(coverage.clone(), vec![file])?;
        if !is_guarded {
            return Ok(ExitCode::FAILURE);
        }
        self.ensure_enough(coverage["percent"].as_f64())?;
        Ok(ExitCode::SUCCESS)
    }

    fn ensure_enough(&self, percent: Option<f64>) -> Result<(), String> {
        match (self.min_coverage, percent) {
            (Some(least), Some(percent)) if percent < least => Err(format!(
                "{percent:.2}% of the code is guarded, and --min-coverage asks for {least}%"
            )),
            (Some(_), None) => Err("--min-coverage cannot be met by an unknown share".into()),
            _ => Ok(()),
        }
    }

    fn write_summary(&self, coverage: Value, files: Vec<Value>) -> Result<(), String> {
        let Some(path) = &self.summary else {
            return Ok(());
        };
        let summary = json!({ "version": SUMMARY_VERSION, "coverage": coverage, "files": files });
        let others = [&self.input, &self.output, &self.inspect];
        let same = |other: &PathBuf| {
            other == path
                || fs::canonicalize(other).is_ok_and(|it| path.canonicalize().ok() == Some(it))
        };
        if others.into_iter().flatten().any(same) {
            return Err("--summary names the input or the output".into());
        }
        weavec::write_whole(path, &weavec_reports::json::indented(&summary))
    }
}
