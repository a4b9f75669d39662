//! The `weavec-compare` command.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::num::{NonZeroU32, NonZeroUsize};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use crate::builds::Builds;
use crate::comparison::{Build, Case, Comparison};
use crate::invocation::Invocation;
use crate::runner::{self, Input, PLACEHOLDER, Runner};
use crate::text::{printable, printable_lines};
use crate::{interrupt, views};

const DISAGREEMENT: u8 = 1;
const TROUBLE: u8 = 2;

/// Compares a guarded program with its ASan build, and with Valgrind.
///
/// Guards the plain build, runs every build on every input, and shows who reported what and where,
/// whether the outputs agree, and the time and memory taken. Exits with 0 if the builds agree, 1 if
/// they do not, and 2 if they could not be compared.
#[derive(clap::Parser)]
#[command(after_help = "Examples:
  weavec-compare --plain ./prog --asan ./prog.asan -- --its-option
  weavec-compare --plain ./prog --asan ./prog.asan --valgrind --inputs corpus --html out.html -- @@")]
pub struct Arguments {
    /// The program as it is shipped
    #[arg(long, value_name = "PROGRAM")]
    plain: PathBuf,

    /// The same program, compiled with -fsanitize=address
    #[arg(long, value_name = "PROGRAM")]
    asan: Option<PathBuf>,

    /// Also run the plain build under Valgrind's Memcheck
    #[arg(long)]
    valgrind: bool,

    /// Also guard the libraries that it needs
    #[arg(long)]
    with_libs: bool,

    /// A guarded copy that you made yourself [default: one with weavec-rewrite's defaults]
    #[arg(long, value_name = "PROGRAM", conflicts_with = "with_libs")]
    guarded: Option<PathBuf>,

    /// Run on each file under this folder: in place of @@ in the arguments, or else as standard input
    #[arg(long, value_name = "FOLDER")]
    inputs: Option<PathBuf>,

    /// Have every tool look for leaks too
    #[arg(long)]
    leaks: bool,

    /// How often to run each build but Valgrind on each input; times are medians
    #[arg(long, value_name = "N", default_value = "1")]
    rounds: NonZeroUsize,

    /// When to stop a run; a checked one may also take 100 times as long as the plain one
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    timeout: NonZeroU32,

    /// Also write the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Also write them as one self-contained page, with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// The program's arguments
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<OsString>,
}

/// Runs the command. `weavec-rewrite` is expected beside this process's program.
pub fn run(arguments: &Arguments) -> ExitCode {
    interrupt::catch();
    let outcome = compare(arguments);
    ExitCode::from(match (interrupt::signal(), outcome) {
        (Some(signal), _) => 128 + signal as u8,
        (None, Ok(true)) => 0,
        (None, Ok(false)) => DISAGREEMENT,
        (None, Err(error)) => {
            let message = printable_lines(&format!("{error:#}"));
            _ = writeln!(io::stderr(), "weavec-compare: {message}");
            TROUBLE
        }
    })
}

/// Whether the builds agree.
fn compare(arguments: &Arguments) -> Result<bool> {
    let inputs = arguments.inputs.as_deref().map(list_inputs).transpose()?;
    ensure!(
        inputs.is_some() || !runner::names_input(&arguments.arguments),
        "{PLACEHOLDER} stands for each of the --inputs, but there are none"
    );
    let json = arguments.json.as_deref().map(Output::new).transpose()?;
    let html = arguments.html.as_deref().map(Output::new).transpose()?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let runner = Runner {
        builds: prepare_builds(arguments, scratch.path())?,
        arguments: arguments.arguments.clone(),
        rounds: arguments.rounds.get(),
        limit: Duration::from_secs(arguments.timeout.get().into()),
    };
    let cases = match inputs {
        Some(inputs) => run_all(&runner, &inputs)?,
        None => vec![runner.case(None)?],
    };
    let command = Invocation {
        words: [&[arguments.plain.clone().into()], &arguments.arguments[..]].concat(),
        ..Invocation::default()
    };
    let comparison = Comparison::new(command.to_string(), cases);

    if let Some(json) = json {
        json.write(&weavec_reports::json::indented(&comparison))?;
    }
    if let Some(html) = html {
        html.write(&views::html(&comparison))?;
    }
    // A reader that has seen enough does not change the verdict.
    match io::stdout().write_all(views::terminal(&comparison).as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(comparison.agree),
    }
}

fn run_all(runner: &Runner, inputs: &[Input]) -> Result<Vec<Case>> {
    let show_progress = |text: &str| {
        if io::stderr().is_terminal() {
            _ = write!(io::stderr(), "\r\x1b[K{text:.78}");
        }
    };
    let cases = (1..).zip(inputs).map(|(number, input)| {
        show_progress(&format!(
            "{number}/{} {}",
            inputs.len(),
            printable(&input.name)
        ));
        runner.case(Some(input))
    });
    let cases = cases.collect();
    show_progress("");
    cases
}

/// Leaves out hidden files and folders, such as a fuzzer's own state.
fn list_inputs(folder: &Path) -> Result<Vec<Input>> {
    ensure!(
        folder.is_dir(),
        "{} is not a folder of inputs",
        shown(folder)
    );
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let visible = walk
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut inputs = Vec::new();
    for entry in visible {
        let entry = entry?;
        if entry.file_type().is_file() {
            inputs.push(Input {
                name: entry.path().strip_prefix(folder)?.to_string_lossy().into(),
                path: entry.into_path(),
            });
        }
    }
    ensure!(!inputs.is_empty(), "{} holds no files", shown(folder));
    Ok(inputs)
}

fn prepare_builds(arguments: &Arguments, scratch: &Path) -> Result<Builds> {
    let plain = program(&arguments.plain)?;
    let mut others = Vec::new();
    if let Some(given) = &arguments.asan {
        let asan = program(given)?;
        // A build without it would pass for one that finds nothing. A script may run one that has it.
        let contents = fs::read(&asan)?;
        let mentions = |text: &str| memmem::find(&contents, text.as_bytes()).is_some();
        ensure!(
            contents.starts_with(b"#!") || mentions("__asan_init") || mentions("AddressSanitizer"),
            "{} was not compiled with -fsanitize=address",
            shown(given)
        );
        others.push((Build::Asan, asan));
    }
    others.extend(arguments.valgrind.then(|| (Build::Valgrind, plain.clone())));
    let guarded = match &arguments.guarded {
        Some(given) => program(given)?,
        None => guard(&plain, scratch, arguments.with_libs)?,
    };
    let first = vec![(Build::Plain, plain), (Build::Guarded, guarded)];
    Ok(Builds {
        programs: [first, others].concat(),
        finds_leaks: arguments.leaks,
    })
}

/// The absolute path, so that no search of `PATH` finds another program.
fn program(given: &Path) -> Result<PathBuf> {
    let metadata = fs::metadata(given).with_context(|| format!("cannot read {}", shown(given)))?;
    let can_run = metadata.is_file() && metadata.permissions().mode() & 0o111 != 0;
    ensure!(can_run, "{} is not an executable file", shown(given));
    Ok(path::absolute(given)?)
}

/// In a process of its own, as the memory that this one holds is the floor of its children's peaks.
fn guard(plain: &Path, scratch: &Path, with_libs: bool) -> Result<PathBuf> {
    let tool = env::current_exe()?.with_file_name("weavec-rewrite");
    let guarded = fs::canonicalize(scratch)?.join(plain.file_name().unwrap_or_default());
    let mut command = Command::new(&tool);
    command.arg(plain).arg("-o").arg(&guarded);
    let status = command.args(with_libs.then_some("--with-libs")).status();
    let status = status.with_context(|| format!("cannot run {}", shown(&tool)))?;
    ensure!(status.success(), "there is no guarded build to compare");
    Ok(guarded)
}

/// A file that appears whole or not at all. It is begun before the runs, to fail early.
struct Output<'a> {
    place: &'a Path,
    staged: NamedTempFile,
}

impl<'a> Output<'a> {
    fn new(place: &'a Path) -> Result<Self> {
        let is_replaceable = fs::symlink_metadata(place).map_or(true, |it| it.is_file());
        ensure!(
            is_replaceable,
            "{} exists, and is not a regular file",
            shown(place)
        );
        let folder = path::absolute(place)?.with_file_name("");
        let staged = (tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)))
            .tempfile_in(folder)
            .with_context(|| format!("cannot write {}", shown(place)))?;
        Ok(Self { place, staged })
    }

    fn write(mut self, text: &str) -> Result<()> {
        let written = self.staged.write_all(text.as_bytes());
        let placed = written.and_then(|()| Ok(self.staged.persist(self.place).map(drop)?));
        placed.with_context(|| format!("cannot write {}", shown(self.place)))
    }
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
