//! Unpacks pinned wheels from PyPI into the build folder.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::process::Run;
use crate::{packages, workspace};

const LIMIT: Duration = Duration::from_secs(30 * 60);

/// The folder that holds the files of `requirement` (`NAME==VERSION`), as built for a platform tag
/// and a version of CPython, or else for this machine. Nothing in it is run.
pub fn unpack(requirement: &str, built_for: Option<(&str, &str)>) -> Result<PathBuf> {
    let home = workspace::target_dir().join("wheels");
    let platform = built_for.map_or("host", |(platform, _)| platform);
    let name = format!("{}-{platform}", requirement.replace("==", "-"));
    let dir = home.join(&name);
    fs::create_dir_all(&home)?;
    let lock = fs::File::create(home.join(name + ".lock"))?;
    lock.lock()?;
    if dir.exists() {
        return Ok(dir);
    }
    if pip().arg("--version").succeed().is_err() {
        packages::install(&["python3-pip"])?;
    }
    eprintln!("downloading {requirement} for {platform}");
    let partial = tempfile::tempdir_in(&home)?;
    let mut install = pip();
    install.args([
        "install",
        "--no-deps",
        "--no-compile",
        "--only-binary=:all:",
    ]);
    if let Some((platform, python)) = built_for {
        // pip would test the requirement against the Python that it runs on.
        install.arg("--ignore-requires-python");
        install.args(["--platform", platform, "--python-version", python]);
    }
    install.arg("--target").arg(partial.path()).arg(requirement);
    install.succeed_within(LIMIT)?;
    fs::rename(partial.keep(), &dir)?;
    Ok(dir)
}

fn pip() -> Command {
    let mut command = Command::new("python3");
    command.args(["-m", "pip"]);
    command
}
