//! Set-uid and set-gid programs, whose callers must not steer the runtime.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use weavec_tests::packages;
use weavec_tests::process::{Outcome, Run};

use crate::{PROGRAMS, TOOL, sites};

const VARIABLES: [(&str, &str); 8] = [
    ("WEAVEC_RT_MODE", "report"),
    ("WEAVEC_RT_EXITCODE", "0"),
    ("WEAVEC_RT_LOG", "log"),
    ("WEAVEC_RT_JSON", "json"),
    ("WEAVEC_RT_SUPPRESSIONS", "missing"),
    ("WEAVEC_RT_STATS", "1"),
    ("WEAVEC_RT_LEAKS", "bad"),
    ("WEAVEC_RT_QUARANTINE", "bad"),
];

/// Guards the program into a folder that anyone may read, with its runtime beside it or named by
/// its absolute path.
fn install(runtime_is_absolute: bool) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = TOOL.command(&PROGRAMS.join("plain"), &folder.path().join("prog"));
    if runtime_is_absolute {
        command.arg("--runtime-dir").arg(folder.path());
    }
    command.succeed().unwrap();
    folder
}

/// Runs it as `nobody`, or in that user's group.
fn run_with(mode: &str, folder: &Path, steps: &str) -> Outcome {
    for change in [["chown", "nobody:"], ["chmod", mode]] {
        let mut command = packages::as_root();
        command
            .args(change)
            .arg(folder.join("prog"))
            .succeed()
            .unwrap();
    }
    let mut command = Command::new(folder.join("prog"));
    command.args(steps.split(' ')).current_dir(folder);
    command.env_clear().envs(VARIABLES).run().unwrap()
}

#[test]
fn a_privileged_process_ignores_every_variable() {
    let folder = install(true);
    let files = || fs::read_dir(&folder).unwrap().count();
    let before = files();
    for mode in ["4755", "2755"] {
        let outcome = run_with(mode, folder.path(), "show_privilege");
        assert_eq!(outcome.stdout, b"privileged 1\nfinished\n", "{outcome}");
        assert!(outcome.stderr.is_empty(), "{outcome}");

        let outcome = run_with(mode, folder.path(), "read_past");
        assert_eq!(sites(&outcome.stderr_text()), ["read_past"], "{outcome}");
        assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome}");
        assert_eq!(files(), before);
    }
    let outcome = run_with("755", folder.path(), "read_past");
    assert!(
        outcome.status.success() && files() == before + 2,
        "{outcome}"
    );
}

#[test]
fn a_privileged_program_never_loads_the_runtime_beside_it() {
    let outcome = run_with("4755", install(false).path(), "show_privilege");
    assert_eq!(outcome.status.code(), Some(127), "{outcome}");
    assert!(
        outcome.stderr_text().contains("$ORIGIN/libweavec-rt"),
        "{outcome}"
    );
}
