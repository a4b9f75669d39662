//! A folder with a plain build, an ASan build and inputs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use weavec_tests::process::{Outcome, Run};
use weavec_tests::tool::Tool;
use weavec_tests::{packages, workspace};

const COMPARE_LIMIT: Duration = Duration::from_secs(10 * 60);

pub struct Project {
    pub folder: PathBuf,
    pub tool: Tool,
}

impl Project {
    pub fn new(name: &str) -> Result<Self> {
        packages::install(&["g++", "valgrind"])?;
        let folder = workspace::scratch_dir(&format!("compare/{name}"))?;
        fs::create_dir(folder.join("inputs"))?;
        let tool = Tool::build_with(&["weavec-compare"])?;
        Ok(Self { folder, tool })
    }

    /// Both builds of `moods.c`, and an input for each of `moods`.
    pub fn moods(name: &str, moods: &[&str]) -> Result<Self> {
        let project = Self::new(name)?;
        project.compile("gcc", "moods.c", "plain", &["-g"])?;
        project.compile("gcc", "moods.c", "asan", &["-g", "-fsanitize=address"])?;
        moods
            .iter()
            .try_for_each(|mood| project.add_input(mood, mood))?;
        Ok(project)
    }

    pub fn compile(&self, compiler: &str, source: &str, name: &str, flags: &[&str]) -> Result<()> {
        let source = workspace::root().join("tests/suites/compare").join(source);
        let mut command = Command::new(compiler);
        command.args(["-Wall", "-Wextra", "-Werror"]).args(flags);
        command.arg(source).arg("-o").arg(self.folder.join(name));
        command.succeed().map(drop)
    }

    pub fn add_input(&self, name: &str, contents: &str) -> Result<()> {
        Ok(fs::write(self.folder.join("inputs").join(name), contents)?)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.tool.folder().join("weavec-compare"));
        command.current_dir(&self.folder);
        command
    }

    /// Compares both builds on the inputs, and reads the JSON.
    pub fn compare(&self, options: &[&str]) -> Result<(Outcome, Value)> {
        let mut command = self.command();
        command.args([
            "--plain=plain",
            "--asan=asan",
            "--inputs=inputs",
            "--json=out.json",
        ]);
        let outcome = command.args(options).run_within(COMPARE_LIMIT)?;
        let json = fs::read(self.folder.join("out.json")).with_context(|| outcome.to_string())?;
        Ok((outcome, serde_json::from_slice(&json)?))
    }
}

pub fn case<'a>(comparison: &'a Value, input: &str) -> &'a Value {
    let mut cases = comparison["cases"].as_array().unwrap().iter();
    cases.find(|case| case["input"] == input).expect(input)
}
