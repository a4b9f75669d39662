//! Works out which binary a command would run, as `execvp` and the kernel do.

use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use weavec_rewrite::{Host, SET_ID, is_binary};

/// The kernel's limits: what it reads of a script, and how many may lead to one binary.
const HEAD_SIZE: u64 = 256;
const MOST_SCRIPTS: usize = 4;

pub const DEFAULT_PATH: &str = "/bin:/usr/bin";

#[derive(Clone)]
pub struct Launch {
    pub program: PathBuf,
    /// From `argv[0]` on.
    pub arguments: Vec<OsString>,
    /// Each is `NAME=VALUE`.
    pub variables: Vec<OsString>,
    pub folder: PathBuf,
}

pub fn value_of<'a>(variable: &'a OsStr, name: &[u8]) -> Option<&'a OsStr> {
    let value = variable.as_bytes().strip_prefix(name)?.strip_prefix(b"=")?;
    Some(OsStr::from_bytes(value))
}

impl Launch {
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        (self.variables.iter()).find_map(|it| value_of(it, name.as_bytes()))
    }

    /// Gives each variable its value, or removes it.
    pub fn set(&mut self, settings: &[(String, Option<OsString>)]) {
        for (name, value) in settings {
            (self.variables).retain(|it| value_of(it, name.as_bytes()).is_none());
            let variable = value
                .as_ref()
                .map(|it| [name.as_ref(), &**it].join(OsStr::new("=")));
            self.variables.extend(variable);
        }
    }

    /// Turns a bare name into a path.
    pub fn search(&mut self, folders: &OsStr) -> io::Result<()> {
        if !self.program.as_os_str().as_bytes().contains(&b'/') {
            let mut paths = std::env::split_paths(folders).map(|it| it.join(&self.program));
            self.program = (paths.find(|it| ensure_runnable(&self.folder.join(it)).is_ok()))
                .ok_or(io::Error::from_raw_os_error(libc::ENOENT))?;
        }
        Ok(())
    }

    /// Goes from a script to the binary that runs it.
    pub fn interpret(&mut self) -> io::Result<()> {
        for _ in 0..=MOST_SCRIPTS {
            let (path, mut head) = (self.path(), Vec::new());
            ensure_runnable(&path)?;
            File::open(path)?.take(HEAD_SIZE).read_to_end(&mut head)?;
            if is_binary(&head) {
                return Ok(());
            }
            let words = interpreter(&head).ok_or(io::Error::from_raw_os_error(libc::ENOEXEC))?;
            let script = std::mem::replace(&mut self.program, words[0].into());
            let first = words.iter().map(OsString::from).chain([script.into()]);
            self.arguments.splice(..self.arguments.len().min(1), first);
            // It is the program that `env` finds that is worth guarding.
            if let [env, name] = words[..]
                && Path::new(env).ends_with("env")
                && !name.as_bytes().starts_with(b"-")
                && !name.as_bytes().contains(&b'=')
            {
                self.program = self.arguments.remove(1).into();
                self.arguments[0] = name.into();
                let folders = self.variable("PATH").map(OsString::from);
                self.search(&folders.unwrap_or(DEFAULT_PATH.into()))?;
            }
        }
        Err(io::Error::from_raw_os_error(libc::ELOOP))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.program)
    }

    /// A copy would lack its privileges.
    pub fn ensure_unprivileged(&self) -> Result<(), String> {
        match fs::metadata(self.path()) {
            Ok(file) if file.mode() & SET_ID != 0 => Err("it is set-uid or set-gid".into()),
            _ => Ok(()),
        }
    }

    pub fn host(&self) -> Host {
        Host {
            working_folder: self.folder.clone(),
            library_path: self.variable("LD_LIBRARY_PATH").unwrap_or_default().into(),
            ..Host::default()
        }
    }
}

fn ensure_runnable(path: &Path) -> io::Result<()> {
    let is_file = fs::metadata(path)?.is_file();
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    match is_file && unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0 {
        true => Ok(()),
        false => Err(io::Error::from_raw_os_error(libc::EACCES)),
    }
}

/// The program that a `#!` line names, and the rest of the line as one argument.
fn interpreter(head: &[u8]) -> Option<Vec<&OsStr>> {
    fn is_blank(byte: &u8) -> bool {
        matches!(byte, b' ' | b'\t')
    }
    fn trimmed(text: &[u8]) -> Option<&[u8]> {
        let last = text.iter().rposition(|it| !is_blank(it))?;
        text.get(text.iter().position(|it| !is_blank(it))?..=last)
    }
    let mut lines = head.strip_prefix(b"#!")?.split(|it| b"\n\0".contains(it));
    let words = trimmed(lines.next()?)?.splitn(2, is_blank);
    Some(words.filter_map(trimmed).map(OsStr::from_bytes).collect())
}
