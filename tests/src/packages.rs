//! Installs the Debian packages that a suite needs.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::Run;

const INSTALL_LIMIT: Duration = Duration::from_secs(30 * 60);

/// Installs those of `names` that are missing, through `sudo` when not root.
pub fn install(names: &[&str]) -> Result<()> {
    let installed = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status} ${Package}\n"])
        .succeed()
        .context("the packages needed come from Debian")?
        .stdout_text();
    let is_installed = |name| {
        installed
            .lines()
            .any(|line| line.strip_prefix("installed ") == Some(name))
    };
    let mut missing = names.to_vec();
    missing.retain(|name| !is_installed(name));
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("installing {}", missing.join(" "));
    apt_get().arg("update").succeed_within(INSTALL_LIMIT)?;
    apt_get()
        .args(["install", "--yes", "--no-install-recommends"])
        .args(missing)
        .succeed_within(INSTALL_LIMIT)?;
    Ok(())
}

fn apt_get() -> Command {
    // SAFETY: geteuid takes nothing and cannot fail.
    let is_root = unsafe { libc::geteuid() } == 0;
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args([
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "--option=DPkg::Lock::Timeout=300",
    ]);
    command
}
