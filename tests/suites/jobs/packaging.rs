//! The two ways to install the commands.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use weavec_tests::process::Run;
use weavec_tests::tool::COMMANDS;
use weavec_tests::workspace;

use crate::{OVERFLOW, Work};

const BUILD_LIMIT: Duration = Duration::from_secs(60 * 60);

fn ensure_documented(work: &Work) -> Result<()> {
    for command in COMMANDS {
        let version = format!("{command} {}\n", env!("CARGO_PKG_VERSION"));
        assert_eq!(work.shell(&format!("{command} --version"))?, version);
        work.expect(&format!("{command} --help"), 0, &["Example"])?;
        let script = format!(
            "{command} --generate man | man --local-file -
             source <({command} --generate bash); complete -p {command}"
        );
        work.expect(&script, 0, &["SYNOPSIS", "complete -o"])?;
    }
    Ok(())
}

#[test]
fn the_archive_works_without_the_checkout() -> Result<()> {
    let (work, elsewhere) = (Work::new("archive")?, tempfile::tempdir()?);
    let archive = Command::new(env!("CARGO"))
        .args(["run", "--release", "--package=weavec-dist"])
        .current_dir(workspace::root())
        .succeed_within(BUILD_LIMIT)?
        .stdout_text();
    let (archive, prefix) = (archive.trim(), elsewhere.path().display());
    let script = format!(
        "tar -xzf '{archive}' --strip-components=1 -C '{prefix}'; cp -r release bad '{prefix}'
         cd '{prefix}'; echo share/*/*/* share/doc/*/*/*; unshare -rm sh -c \"mount -t tmpfs none '{}' && {{
           bin/weavec-rewrite release -o out && out/bin/parser bad
           bin/weavec-run --cache cache release/bin/parser bad; }}\"",
        workspace::root().display()
    );
    let said = [
        OVERFLOW,
        "1 distinct error",
        "weavec-run.1",
        "_weavec-compare",
        "ci.md",
    ];
    let output = work.expect(&format!("{script} || true"), 0, &said)?;
    assert_eq!(output.matches("==ERROR").count(), 2, "{output}");
    let commands = elsewhere.path().join("bin");
    ensure_documented(&Work { commands, ..work })
}

#[test]
#[ignore = "it builds everything again"]
fn cargo_install_works_without_the_checkout() -> Result<()> {
    let (source, prefix) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let clone = source.path().join("clone");
    (Command::new("git")
        .arg("clone")
        .args([workspace::root(), &clone]))
    .succeed()?;
    Command::new(env!("CARGO"))
        .args(["install", "--locked", "weavec", "--git"])
        .arg(format!("file://{}", clone.display()))
        .args([Path::new("--root"), prefix.path()])
        .current_dir(source.path())
        .succeed_within(BUILD_LIMIT)?;
    source.close()?;
    let work = |name| Work::with_commands(name, &prefix.path().join("bin"));
    work("installed-hardening")?.follow("hardening.md")?;
    work("installed-ci")?.follow("ci.md")?;
    ensure_documented(&work("installed")?)
}
