//! A command, as data that can be run many times or shown.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::process::{self, Running};

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// Where it runs, if not here.
    pub folder: Option<PathBuf>,
    /// What is added to this process's environment.
    pub environment: Vec<(&'static str, OsString)>,
    /// The program, then its arguments.
    pub words: Vec<OsString>,
    /// What the program is told that it is called, if not its path.
    pub name: Option<OsString>,
    /// The file to read as standard input, which is otherwise empty.
    pub stdin: Option<PathBuf>,
}

impl Invocation {
    pub fn start(&self) -> Result<Running> {
        let (program, arguments) = self.words.split_first().context("a command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(self.environment.clone());
        command.arg0(self.name.as_ref().unwrap_or(program));
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command.stdin(match &self.stdin {
            Some(path) => File::open(path)
                .with_context(|| format!("cannot read {}", path.display()))?
                .into(),
            None => Stdio::null(),
        });
        process::isolate(&mut command);
        Running::start(&mut command).with_context(|| format!("cannot run {}", program.display()))
    }
}

/// The command as a line for the shell.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoter = shlex::Quoter::new().allow_nul(true);
        let quote = |text: &str| quoter.quote(text).map(String::from).or(Err(fmt::Error));
        let mut line = Vec::new();
        if let Some(folder) = &self.folder {
            line.push(format!("cd {} &&", quote(&folder.to_string_lossy())?));
        }
        for (name, value) in &self.environment {
            line.push(format!("{name}={}", quote(&value.to_string_lossy())?));
        }
        for word in &self.words {
            line.push(quote(&word.to_string_lossy())?);
        }
        if let Some(path) = &self.stdin {
            line.push(format!("< {}", quote(&path.to_string_lossy())?));
        }
        f.write_str(&line.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shown_command_runs_in_a_shell() {
        let script = "echo \"$GREETING\" in $PWD";
        let invocation = Invocation {
            folder: Some("/".into()),
            environment: vec![("GREETING", "two words".into())],
            words: ["sh", "-c", script].map(OsString::from).into(),
            ..Invocation::default()
        };
        let line = invocation.to_string();
        let output = Command::new("sh").args(["-c", &line]).output().unwrap();
        assert_eq!(output.stdout, b"two words in /\n");
    }
}
