//! Installs the Debian packages and fetches the crates that a suite needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::Run;

const INSTALL_LIMIT: Duration = Duration::from_secs(30 * 60);

/// Installs those of `names` that are missing, through `sudo` when not root.
pub fn install(names: &[&str]) -> Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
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

/// Unpacks Debian's `architecture` builds of `names`, and all that they need, into a folder under
/// `home`, which it returns. The machine's own packages and lists are left alone.
pub fn unpack_foreign(architecture: &str, names: &[&str], home: &Path) -> Result<PathBuf> {
    let (root, record) = (home.join("root"), home.join("unpacked"));
    if fs::read_to_string(&record).is_ok_and(|unpacked| unpacked == names.join(" ")) {
        return Ok(root);
    }
    let archives = home.join("cache/archives");
    fs::create_dir_all(archives.join("partial"))?;
    fs::create_dir_all(home.join("lists/partial"))?;
    fs::write(home.join("status"), "")?;
    let private_apt = || {
        let mut command = Command::new("apt-get");
        command.args([
            format!("--option=APT::Architecture={architecture}"),
            format!("--option=APT::Architectures={architecture}"),
            format!("--option=Dir::State::Lists={}/lists", home.display()),
            format!("--option=Dir::State::status={}/status", home.display()),
            format!("--option=Dir::Cache={}/cache", home.display()),
        ]);
        command.arg("--option=Debug::NoLocking=1");
        command
    };
    eprintln!("downloading {} for {architecture}", names.join(" "));
    private_apt().arg("update").succeed_within(INSTALL_LIMIT)?;
    private_apt()
        .args([
            "install",
            "--download-only",
            "--yes",
            "--no-install-recommends",
        ])
        .args(names)
        .succeed_within(INSTALL_LIMIT)?;
    for entry in fs::read_dir(archives)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "deb") {
            Command::new("dpkg-deb")
                .arg("--extract")
                .args([&path, &root])
                .succeed()?;
        }
    }
    fs::write(record, names.join(" "))?;
    Ok(root)
}

pub fn is_root() -> bool {
    // SAFETY: geteuid takes nothing and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// The files of a crate, downloaded into `cache` unless they are there already. It does not become
/// a dependency of the workspace.
pub fn unpack_crate(name: &str, version: &str, cache: &Path) -> Result<PathBuf> {
    let unpacked = cache.join(format!("{name}-{version}"));
    if !unpacked.exists() {
        fs::create_dir_all(cache)?;
        let scratch = tempfile::tempdir_in(cache)?;
        let manifest = format!(
            "package = {{ name = 'sources', edition = '2024' }}\n\
             lib.path = 'none.rs'\n\
             workspace = {{}}\n\
             dependencies.{name} = {{ version = '={version}', default-features = false }}\n"
        );
        fs::write(scratch.path().join("Cargo.toml"), manifest)?;
        Command::new(env!("CARGO"))
            .args(["vendor", "--respect-source-config"])
            .current_dir(&scratch)
            .succeed_within(INSTALL_LIMIT)?;
        fs::rename(scratch.path().join("vendor").join(name), &unpacked)?;
    }
    Ok(unpacked)
}

/// A command that runs its arguments as root.
pub fn as_root() -> Command {
    Command::new(if is_root() { "env" } else { "sudo" })
}

fn apt_get() -> Command {
    let mut command = as_root();
    command.args([
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "--option=DPkg::Lock::Timeout=300",
    ]);
    command
}
