//! Other projects' test suites and programs, guarded and not: the results must be the same.
//!
//! They take most of an hour, so they are a program and not part of `cargo test`.

mod compare;
mod coreutils;
mod cpython;
mod programs;
mod redis;
mod sources;
mod sqlite;
mod system;

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use libtest_mimic::{Arguments, Trial};
use weavec_tests::process::{self, Run};
use weavec_tests::tool::Tool;

/// Long enough that only a hang reaches it.
const LIMIT: Duration = Duration::from_secs(60 * 60);

static TOOL: LazyLock<Tool> = LazyLock::new(|| Tool::build().expect("the tool builds"));

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    // Some share a folder or a port.
    arguments.test_threads = Some(1);
    process::forbid_core_dumps();
    let suites = [
        system::trials(),
        programs::trials(),
        cpython::trials(),
        sqlite::trials(),
        coreutils::trials(),
        redis::trials(),
    ];
    libtest_mimic::run(&arguments, suites.into_iter().flatten().collect()).exit_code()
}

fn trial(name: String, check: impl FnOnce(&str) -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name.clone(), move || {
        Ok(check(&name).map_err(|error| format!("{error:#}"))?)
    })
}

fn guard_with_libraries(input: &Path, output: &Path) -> Result<()> {
    (TOOL.command(input, output).arg("--with-libs")).succeed_within(LIMIT)?;
    Ok(())
}

/// A command with a plain environment and no input.
fn plain(program: impl AsRef<std::ffi::OsStr>, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(dir).stdin(Stdio::null());
    command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    command
        .env("HOME", dir)
        .env("LANG", "C.UTF-8")
        .env("TZ", "UTC");
    command
}

/// Runs its arguments in a network of their own, which has only a loopback interface.
fn offline(dir: &Path) -> Command {
    let mut command = plain("unshare", dir);
    command.args(["--map-root-user", "--net", "sh", "-c"]);
    command.args([
        r#"ip link set lo up && exec env --default-signal "$@""#,
        "sh",
    ]);
    command
}
