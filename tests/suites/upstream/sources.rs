//! Fetches Debian's source packages, without changing this machine's list of sources.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use weavec_tests::process::Run;
use weavec_tests::{packages, workspace};

use crate::{LIMIT, plain};

pub fn cache() -> PathBuf {
    workspace::target_dir().join("upstream")
}

/// Installs `package`, and gives its version.
pub fn version(package: &str) -> Result<String> {
    packages::install(&[package])?;
    let mut query = Command::new("dpkg-query");
    query.args(["--show", "--showformat=${Version}", package]);
    Ok(query.succeed()?.stdout_text())
}

/// The folder of the source package `name`, in which `commands` have been run once.
pub fn build(name: &str, commands: &[&[&str]]) -> Result<PathBuf> {
    let dir = cache().join(name);
    let (tree, done) = (dir.join("tree"), dir.join("done"));
    if done.exists() {
        return Ok(tree);
    }
    packages::install(&["dpkg-dev", "gcc", "make"])?;
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    fs::create_dir_all(dir.join("lists/partial"))?;
    let mut mirrors = Command::new("apt-get");
    mirrors.args([
        "indextargets",
        "--format=deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)",
    ]);
    mirrors.args(["Identifier: Packages", "Origin: Debian"]);
    fs::write(dir.join("sources.list"), mirrors.succeed()?.stdout)?;
    for arguments in [&["update"][..], &["source", "--download-only", name]] {
        let mut apt = Command::new("apt-get");
        for (option, file) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "lists/partial"),
            ("Dir::State::Lists", "lists"),
            ("Dir::Cache", ""),
        ] {
            apt.arg(format!("--option={option}={}", dir.join(file).display()));
        }
        apt.args(arguments)
            .current_dir(&dir)
            .succeed_within(LIMIT)?;
    }
    plain("sh", &dir)
        .args(["-c", "dpkg-source --extract *.dsc tree"])
        .succeed()?;
    for command in commands {
        plain("env", &tree).args(*command).succeed_within(LIMIT)?;
    }
    fs::write(done, "")?;
    Ok(tree)
}

/// A copy of `tree` outside the checkout, which another user may be unable to reach.
pub fn copy(tree: &Path) -> Result<TempDir> {
    let copy = tempfile::tempdir()?;
    plain("cp", tree)
        .args(["-a", "."])
        .arg(copy.path())
        .succeed()?;
    Ok(copy)
}

/// A command that does not run as root, and owns `copy`.
pub fn unprivileged(program: &str, copy: &Path) -> Result<Command> {
    const NOBODY: u32 = 65534;
    let mut command = plain(program, copy);
    if fs::metadata(copy)?.uid() == 0 {
        plain("chown", copy)
            .args(["-hR", &format!("{NOBODY}:{NOBODY}"), "."])
            .succeed()?;
        command.uid(NOBODY).gid(NOBODY);
    }
    Ok(command)
}
