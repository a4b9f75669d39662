//! Runs the commands of a manual page.
//!
//! In a `console` block, each line that starts with `$ ` is a command for bash, continued by a
//! final `\`. The lines after it must appear in its output, in order. There, `…` stands for any
//! text, and a number for any number. A command must succeed, unless `echo $?` follows it and
//! shows its status. Other blocks are not run.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::workspace;

struct Step {
    command: String,
    shown: Vec<String>,
    status: i32,
}

pub struct Page(String);

impl Page {
    /// `name` is in `docs/`.
    pub fn open(name: &str) -> Result<Self> {
        let path = workspace::root().join("docs").join(name);
        Ok(Self(fs::read_to_string(path)?))
    }

    /// The text of each block in this language.
    pub fn blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        let fenced = self.0.split("```").skip(1).step_by(2);
        fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
    }

    /// Runs every command in `folder`, with the programs in `commands` first on the path.
    pub fn run(&self, commands: &Path, folder: &Path) -> Result<()> {
        let steps = self.steps()?;
        ensure!(!steps.is_empty(), "the page has no commands");
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = [commands.into()].into_iter();
        let path = env::join_paths(path.chain(env::split_paths(&inherited)))?;
        for step in steps {
            let outcome = Command::new("bash")
                .args(["-c", &format!("exec 2>&1; {}\nexit", step.command)])
                .env("PATH", &path)
                .env("XDG_CACHE_HOME", folder.join(".cache"))
                .current_dir(folder)
                .run()?;
            ensure!(
                outcome.status.code() == Some(step.status),
                "expected the status {}\n{outcome}",
                step.status
            );
            let output = outcome.stdout_text();
            let mut lines = output.lines();
            for shown in &step.shown {
                ensure!(
                    lines.any(|line| is_like(line, shown)),
                    "expected the line `{shown}`\n{outcome}"
                );
            }
        }
        Ok(())
    }

    fn steps(&self) -> Result<Vec<Step>> {
        let mut steps: Vec<Step> = Vec::new();
        for block in self.blocks("console") {
            let block = block.replace("\\\n", "");
            let mut lines = block.lines();
            while let Some(line) = lines.next() {
                match (line.strip_prefix("$ "), steps.last_mut()) {
                    (Some("echo $?"), Some(last)) => {
                        last.status = lines.next().context("a status is missing")?.parse()?;
                    }
                    (Some(command), _) => steps.push(Step {
                        command: command.into(),
                        shown: Vec::new(),
                        status: 0,
                    }),
                    (None, _) if matches!(line.trim(), "" | "…") => {}
                    (None, last) => {
                        (last.context("output comes before any command")?.shown).push(line.into())
                    }
                }
            }
        }
        Ok(steps)
    }
}

fn is_like(line: &str, shown: &str) -> bool {
    let (line, shown) = (normalised(line), normalised(shown));
    let mut pieces = shown.split('…');
    let rest = pieces.next().and_then(|first| line.strip_prefix(first));
    match pieces.next_back() {
        None => rest == Some(""),
        Some(last) => (rest.and_then(|rest| rest.strip_suffix(last)))
            .and_then(|rest| pieces.try_fold(rest, |rest, it| Some(rest.split_once(it)?.1)))
            .is_some(),
    }
}

/// With single spaces, and 0 for each decimal or `0x` number.
fn normalised(line: &str) -> String {
    let line = Vec::from_iter(line.split_whitespace()).join(" ");
    let (mut rest, mut text) = (line.as_str(), String::new());
    while let Some(start) = rest.find(|it: char| it.is_ascii_digit()) {
        text.extend([&rest[..start], "0"]);
        rest = match rest[start..].strip_prefix("0x") {
            Some(digits) => digits.trim_start_matches(|it: char| it.is_ascii_hexdigit()),
            None => rest[start..].trim_start_matches(|it: char| it.is_ascii_digit()),
        };
    }
    text + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_spaces_and_elisions_may_differ() {
        assert!(is_like("  #12 0x7fe0 in main a.c:3", "#1 0x55 in … a.c:40"));
        assert!(!is_like("#1 in main a.c:3", "#1 in main"));
        assert!(!is_like("#1 in main a.c:3", "#1 … free …"));
    }
}
