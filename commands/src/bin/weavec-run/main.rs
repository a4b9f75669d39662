mod cache;
mod fields;
mod findings;
mod guard;
mod launch;
mod serve;
mod supervise;

use std::env;
use std::ffi::{CStr, OsStr, OsString};
use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, Write, stderr};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::{self, Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;

use clap::Parser;
use weavec_loader::follow::{CHILDREN, PLUGINS};
use weavec_reports::{json, sarif};
use weavec_rewrite::{Checks, Exclusion, Options, shown};

use cache::Cache;
use findings::Inbox;
use guard::Guard;
use launch::{DEFAULT_PATH, Launch};
use serve::Server;

/// As for `env` and `timeout`.
const FAILED: u8 = 125;
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

const STACK_DEPTH: &str = "32";

const EXAMPLES: &str = "\
Examples:
  weavec-run -- ./prog input.txt
  weavec-run --plugins -- python3 -m pytest
  weavec-run --children --plugins --sarif errors.sarif -- make check";

/// Runs a prebuilt program with memory checks.
///
/// Guards the program and its libraries into a cache, and runs the copy in its place. The status is
/// the program's, but a memory error in any guarded process fails the run.
#[derive(Parser)]
#[command(after_help = EXAMPLES)]
struct Arguments {
    /// The program or script, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    /// Also guard the programs that it starts, and theirs
    #[arg(long)]
    children: bool,

    /// Also guard the libraries that are opened with dlopen
    #[arg(long)]
    plugins: bool,

    /// Also report memory that nothing points to at exit
    #[arg(long)]
    leaks: bool,

    /// Let a process go on after an error
    #[arg(long)]
    keep_going: bool,

    /// Ignore the errors that this file lists
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,

    /// Write the distinct errors to this file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Write the distinct errors to this file, as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,

    /// The status after an error [default: the program's, or 1 if that is 0]
    #[arg(long, value_name = "STATUS")]
    error_exitcode: Option<u8>,

    /// Leave code unchecked: a function's name or glob, 0xSTART-0xEND, or a library's name
    #[arg(long = "exclude", value_name = "PATTERN")]
    exclusions: Vec<Exclusion>,

    /// How accesses are checked [default: chosen for each file]
    #[arg(long, value_enum)]
    checks: Option<Checks>,

    /// Where guarded copies are kept [default: $WEAVEC_CACHE, or weavec in $XDG_CACHE_HOME or ~/.cache]
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,

    /// How much the cache may hold once a run is over
    #[arg(long, value_name = "MEBIBYTES", default_value_t = 4096)]
    cache_size: u32,
}

/// A status, and what to say.
struct Failure(u8, String);

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self(FAILED, problem)
    }
}

fn cannot(action: impl Display) -> impl Fn(io::Error) -> Failure {
    move |error| format!("cannot {action}: {error}").into()
}

fn say(text: impl Display) {
    // With nowhere to say it, the status still tells.
    _ = stderr().write_all(format!("weavec-run: {text}\n").as_bytes());
}

fn main() -> ExitCode {
    let arguments: Arguments = weavec::parse(env!("CARGO_BIN_NAME"));
    match arguments.run() {
        Ok(status) => match status.signal() {
            Some(signal) => weavec::signals::die_by(signal),
            None => status.code().map_or(FAILED, |code| code as u8).into(),
        },
        Err(Failure(status, problem)) => {
            say(problem);
            status.into()
        }
    }
}

impl Arguments {
    fn run(&self) -> Result<ExitStatus, Failure> {
        let descriptors = supervise::inherited_descriptors();
        let mut launch = self.launch()?;
        let guard = self.guard()?;
        let path = launch.path();
        let find_copy = || guard.copy_of(path.as_ref(), &launch.host());
        let copy = (launch.ensure_unprivileged())
            .and_then(|()| weavec::progress::shown_during(&guard.options.progress, find_copy))
            .map_err(|why| format!("cannot guard {}: {why}", shown(&launch.program)))?;
        launch.program = copy.unwrap_or(path);

        let set_up = cannot("make a temporary file");
        let folder = path::absolute(env::temp_dir()).and_then(tempfile::tempdir_in);
        let folder = folder.map_err(&set_up)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o711)).map_err(&set_up)?;
        let inbox = Inbox::new_in(folder.path()).map_err(&set_up)?;
        let socket = folder.path().join("socket");
        let listener = (self.children || self.plugins).then(|| listen(&socket));
        let listener =
            (listener.transpose()).map_err(cannot(format!("make {}", shown(&socket))))?;
        let settings = self.settings(inbox.path(), &socket)?;
        launch.set(&settings);

        let running = cannot(format!("run {}", shown(&launch.program)));
        let mut child = supervise::spawn(&launch).map_err(&running)?;
        // A document may be meant for one of them, as `/dev/stdout`.
        if !(self.json.iter().chain(&self.sarif)).any(|it| it.starts_with("/dev")) {
            supervise::let_go(&descriptors).map_err(&running)?;
        }
        let server = Arc::new(Server { guard, settings });
        if let Some(listener) = listener {
            server.clone().start(listener);
        }
        let status = child.wait().map_err(&running)?;
        if let Err(error) = server.guard.cache.release(u64::from(self.cache_size) << 20) {
            say(format!("cannot trim the cache: {error}"));
        }
        self.conclude(&inbox, child.id(), status, &launch.folder)
    }

    fn launch(&self) -> Result<Launch, Failure> {
        let variables = env::vars_os().map(|(name, value)| [name, value].join(OsStr::new("=")));
        let mut launch = Launch {
            program: self.command[0].clone().into(),
            arguments: self.command.clone(),
            variables: variables.collect(),
            folder: env::current_dir().map_err(cannot("find the working folder"))?,
        };
        let folders = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        match launch.search(&folders).and_then(|()| launch.interpret()) {
            Ok(()) => Ok(launch),
            Err(error) => Err(Failure(
                match error.kind() {
                    io::ErrorKind::NotFound => NOT_FOUND,
                    _ => NOT_RUNNABLE,
                },
                format!("cannot run {}: {error}", shown(&launch.program)),
            )),
        }
    }

    fn guard(&self) -> Result<Guard, Failure> {
        let usual = (env::var_os("XDG_CACHE_HOME").map(PathBuf::from))
            .filter(|it| it.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let named = env::var_os("WEAVEC_CACHE").filter(|it| !it.is_empty());
        let root = (self
            .cache
            .clone()
            .or(named.map(PathBuf::from))
            .or(usual.map(|it| it.join("weavec"))))
        .ok_or("there is no home folder; name a cache with --cache".to_owned())?;
        let cache = Cache::open(&root, format!("{:?}", (&self.exclusions, self.checks)));
        Ok(Guard {
            cache: cache.map_err(cannot(format!("use the cache {}", shown(&root))))?,
            options: Options {
                exclusions: self.exclusions.clone(),
                checks: self.checks,
                is_temporary: true,
                ..Options::default()
            },
            said: Default::default(),
        })
    }

    /// The variables that every guarded process is given, or is not.
    fn settings(
        &self,
        inbox: &Path,
        socket: &Path,
    ) -> Result<Vec<(String, Option<OsString>)>, Failure> {
        let ours = env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok()?;
            name.starts_with("WEAVEC_RT_")
                .then_some((name, Some(value)))
        });
        let mut all = vec![("WEAVEC_RT_STACK_DEPTH".into(), Some(STACK_DEPTH.into()))];
        all.extend(ours);
        let mut set = |name: &str, value: &OsStr| all.push((name.into(), Some(value.into())));
        set("WEAVEC_RT_JSON", inbox.as_ref());
        if self.leaks {
            set("WEAVEC_RT_LEAKS", "1".as_ref());
        }
        if self.keep_going {
            set("WEAVEC_RT_MODE", "report".as_ref());
        }
        if let Some(path) = &self.suppressions {
            let path = (fs::read(path).and_then(|_| path::absolute(path)))
                .map_err(cannot(format!("read {}", shown(path))))?;
            set("WEAVEC_RT_SUPPRESSIONS", path.as_ref());
        }
        let asked = |name: &CStr, is_asked: bool| {
            (
                name.to_string_lossy().into(),
                is_asked.then(|| socket.into()),
            )
        };
        all.extend([asked(CHILDREN, self.children), asked(PLUGINS, self.plugins)]);
        Ok(all)
    }

    fn conclude(
        &self,
        inbox: &Inbox,
        program: u32,
        status: ExitStatus,
        folder: &Path,
    ) -> Result<ExitStatus, Failure> {
        let reports = inbox.reports()?;
        if !reports.is_empty() {
            findings::show(&reports, program);
        }
        if let Some(path) = &self.json {
            weavec::write_whole(path, &json::array(&reports))?;
        }
        if let Some(path) = &self.sarif {
            weavec::write_whole(path, &sarif::document(&reports, folder))?;
        }
        let code = self.error_exitcode.or(status.success().then_some(1));
        let code = code.filter(|_| !reports.is_empty());
        Ok(code.map_or(status, |code| ExitStatus::from_raw(i32::from(code) << 8)))
    }
}

fn listen(path: &Path) -> io::Result<UnixListener> {
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}
