//! The manual's pages about the commands.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use weavec_tests::page::Page;
use weavec_tests::process::Run;
use weavec_tests::tool::COMMANDS;
use weavec_tests::workspace;

use crate::Work;

impl Work {
    pub fn follow(&self, page: &str) -> Result<()> {
        Page::open(page)?.run(&self.commands, &self.dir)
    }
}

#[test]
fn hardening() -> Result<()> {
    Work::new("page-hardening")?.follow("hardening.md")
}

#[test]
fn ci() -> Result<()> {
    Work::new("page-ci")?.follow("ci.md")
}

#[test]
fn the_workflow_passes_actionlint() -> Result<()> {
    let prefix = workspace::target_dir().join("actionlint");
    let linter = prefix.join("bin/actionlint");
    if !linter.exists() {
        Command::new("micromamba")
            .args([
                "create",
                "--yes",
                "--channel=conda-forge",
                "actionlint",
                "--prefix",
            ])
            .arg(prefix)
            .succeed_within(Duration::from_secs(600))?;
    }
    let page = Page::open("ci.md")?;
    let workflow = page.blocks("yaml").next().context("there is no workflow")?;
    let file = workspace::scratch_dir("jobs/workflow")?.join("workflow.yml");
    fs::write(&file, workflow)?;
    Command::new(linter).arg(file).succeed()?;
    Ok(())
}

#[test]
fn one_page_lists_every_option() -> Result<()> {
    let work = Work::new("page-commands")?;
    let page = fs::read_to_string(workspace::root().join("docs/commands.md"))?;
    let (shared, _) = page.split_once("\n## weavec-").context("no command")?;
    for command in COMMANDS {
        let mut sections = page.split("\n## ");
        let section = sections
            .find(|it| it.starts_with(command))
            .context(command)?;
        let help = work.shell(&format!("{command} -h"))?;
        let lines = help.lines().filter(|line| line.trim().starts_with('-'));
        for option in lines.filter_map(|it| it.split_whitespace().find(|it| it.starts_with("--"))) {
            let listed = format!("`{}", option.trim_end_matches('.'));
            assert!(
                section.contains(&listed) || shared.contains(&listed),
                "{command} {option}"
            );
        }
    }
    Ok(())
}
