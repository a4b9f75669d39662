//! The `weavec-symbolize` command.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, path};

use super::symbolize;
use crate::{Error, Printable, Report, deduplicate, json, read, sarif, text};

const EXAMPLES: &str = "\
Examples:
  weavec-symbolize --debug build/prog crash.log
  weavec-symbolize --debug symbols/ --format sarif reports.json > reports.sarif
  ./prog.guarded 2>&1 | weavec-symbolize --debug prog.debug";

/// Adds functions and source lines to saved reports, from debug files kept elsewhere
#[derive(clap::Parser, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Logs that hold reports, or JSON from WEAVEC_RT_JSON or weavec-run [default: standard input]
    #[arg(value_name = "FILE")]
    pub reports: Vec<PathBuf>,

    /// An unstripped build, a debug file, or a folder to search for them; may be repeated
    #[arg(short, long, value_name = "PATH")]
    pub debug: Vec<PathBuf>,

    /// What to print; json and sarif merge reports of the same error
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    pub format: Format,

    /// The folder that source paths in SARIF are relative to
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub source_root: PathBuf,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    match output(arguments).and_then(|text| Ok(io::stdout().write_all(text.as_bytes())?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Io(why)) if why.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(why) => {
            eprintln!("weavec-symbolize: {why}");
            ExitCode::FAILURE
        }
    }
}

fn output(arguments: &Arguments) -> Result<String, Error> {
    let mut log = Log::default();
    if arguments.reports.is_empty() {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes)?;
        log.append(&bytes)?;
    }
    for path in &arguments.reports {
        let appended = fs::read(path).map_err(Error::from);
        (appended.and_then(|bytes| log.append(&bytes))).map_err(|why| Error::in_file(path, why))?;
    }
    let mut notes = symbolize(&mut log.reports, &arguments.debug)?;
    if log.reports.is_empty() {
        notes.push("the input holds no report".into());
    }
    for note in notes {
        eprintln!("weavec-symbolize: {note}");
    }
    Ok(match arguments.format {
        Format::Text => log.text(),
        Format::Json => json::array(&deduplicate(log.reports)),
        Format::Sarif => {
            let root = path::absolute(&arguments.source_root)?;
            sarif::document(&deduplicate(log.reports), &root)
        }
    })
}

/// All the input, in which each report stands for some of the lines, or none if it was JSON.
#[derive(Default)]
struct Log {
    lines: Vec<String>,
    reports: Vec<Report>,
    extents: Vec<Range<usize>>,
}

impl Log {
    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let saved = String::from_utf8_lossy(bytes);
        let saved = saved.trim_start_matches('\u{FEFF}');
        let base = self.lines.len();
        if read::is_json(saved) {
            self.reports.extend(read::parse(saved)?);
            self.extents.resize(self.reports.len(), base..base);
            return Ok(());
        }
        for (report, lines) in text::parse_with_lines(saved) {
            self.reports.push(report);
            self.extents.push(base + lines.start..base + lines.end);
        }
        self.lines.extend(saved.lines().map(String::from));
        Ok(())
    }

    fn text(&self) -> String {
        let copy = |lines: &[String]| {
            let printable = |line: &String| {
                let cells = line.split('\t').map(|cell| Printable(cell).to_string());
                Vec::from_iter(cells).join("\t") + "\n"
            };
            String::from_iter(lines.iter().map(printable))
        };
        let (mut text, mut done) = (String::new(), 0);
        for (report, extent) in self.reports.iter().zip(&self.extents) {
            text += &copy(&self.lines[done..extent.start]);
            text += &match &self.lines[extent.clone()] {
                [] => report.to_string(),
                lines => copy(&text::rename(lines, report)),
            };
            done = extent.end;
        }
        text + &copy(&self.lines[done..])
    }
}
