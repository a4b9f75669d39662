//! What the `WEAVEC_RT_*` variables do to reports, and where reports find their names.

#![cfg(target_os = "linux")]

mod leaks;
mod privileged;
mod saved;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use weavec_tests::process::{self, Outcome, Run};
use weavec_tests::tool::Tool;
use weavec_tests::{packages, workspace};

const REPORT_MODE: (&str, &str) = ("WEAVEC_RT_MODE", "report");

static TOOL: LazyLock<Tool> = LazyLock::new(|| Tool::build_with(&["weavec-symbolize"]).unwrap());

/// Holds `errors.c` as `plain`, and guarded as `full`, `stripped` and `linked`; and `leaks.c`, guarded.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| build().unwrap());

fn build() -> anyhow::Result<PathBuf> {
    process::forbid_core_dumps();
    packages::install(&["gcc", "binutils"])?;
    let folder = workspace::scratch_dir("reports")?;
    fs::write(folder.join("errors.c"), include_str!("errors.c"))?;
    fs::write(folder.join("leaks.c"), include_str!("leaks.c"))?;
    for line in [
        "gcc -O1 -g -rdynamic -Wall -Wextra -Werror leaks.c -o leaks.in",
        "gcc -O2 -g -mno-red-zone -Wall -Wextra -Werror errors.c -o plain",
        "objcopy --only-keep-debug plain errors.debug",
        "objcopy --strip-all plain stripped.in",
        "objcopy --add-gnu-debuglink=errors.debug stripped.in linked.in",
    ] {
        shell(&folder, line)?;
    }
    for (input, output) in [
        ("plain", "full"),
        ("leaks.in", "leaks"),
        ("stripped.in", "stripped"),
        ("linked.in", "linked"),
    ] {
        TOOL.guard(&folder.join(input), &folder.join(output), &[])?;
    }
    Ok(folder)
}

/// The output of a command whose words are split at spaces.
fn shell(folder: &Path, line: &str) -> anyhow::Result<String> {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    Ok(command
        .args(words)
        .current_dir(folder)
        .succeed()?
        .stdout_text())
}

fn run_in(folder: &Path, program: &str, steps: &str, env: &[(&str, &str)]) -> Outcome {
    let mut command = Command::new(PROGRAMS.join(program));
    command.args(steps.split_whitespace()).current_dir(folder);
    command.env_clear().envs(env.iter().copied()).run().unwrap()
}

fn run(steps: &str, env: &[(&str, &str)]) -> Outcome {
    run_in(&PROGRAMS, "full", steps, env)
}

fn run_suppressed(program: &str, steps: &str, rules: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules"), rules).unwrap();
    let env = [("WEAVEC_RT_SUPPRESSIONS", "rules")];
    run_in(folder.path(), program, steps, &env)
}

/// The last word of each summary line, which is the function if that is known.
fn sites(reports: &str) -> Vec<&str> {
    let summaries = reports.lines().filter(|line| line.starts_with("SUMMARY:"));
    (summaries.filter_map(|line| line.rsplit(' ').next())).collect()
}

#[track_caller]
fn assert_goes_on(steps: &str, expected_sites: &[&str]) -> String {
    let outcome = run(steps, &[REPORT_MODE]);
    assert_eq!(sites(&outcome.stderr_text()), expected_sites, "{outcome}");
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert!(outcome.stdout.ends_with(b"finished\n"), "{outcome}");
    outcome.stdout_text()
}

#[track_caller]
fn assert_clean(outcome: &Outcome) {
    assert!(
        outcome.status.success() && outcome.stderr.is_empty(),
        "{outcome}"
    );
}

#[test]
fn report_mode_reports_each_site_once() {
    assert_clean(&run("read_first release", &[REPORT_MODE]));
    let steps = "read_past read_past read_past_elsewhere read_past release release release";
    assert_goes_on(steps, &["read_past", "read_past_elsewhere", "release"]);
}

#[test]
fn a_continued_store_neither_hides_errors_nor_causes_them() {
    assert_goes_on("write_past read_past release", &["write_past", "read_past"]);
    assert_goes_on(
        "fill_past read_further release",
        &["fill_past", "read_further"],
    );
    assert_goes_on(
        "release write_first read_first",
        &["write_first", "read_first"],
    );
    assert_goes_on("overrun_local", &["write_past", "read_past"]);
    assert_goes_on("write_past_many", &["write_past"]);
}

#[test]
fn going_on_keeps_registers_and_signal_handling() {
    let step = "write_past_with_registers";
    let output = assert_goes_on(&format!("handle_traps {step} {step} show_traps"), &[step]);
    assert_eq!(
        output,
        "registers kept\nregisters kept\ntraps kept\nfinished\n"
    );
}

#[test]
fn only_the_process_that_erred_fails() {
    assert!(assert_goes_on("read_past fork_clean_child", &["read_past"]).starts_with("child 0\n"));
    let outcome = run("read_past exit_at_once", &[REPORT_MODE]);
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
}

#[test]
fn the_exit_code_applies_in_both_modes_and_only_after_errors() {
    let code = ("WEAVEC_RT_EXITCODE", "42");
    assert_clean(&run("", &[code]));
    assert_eq!(run("read_past", &[code]).status.code(), Some(42));
    assert_eq!(
        run("read_past", &[code, REPORT_MODE]).status.code(),
        Some(42)
    );
}

#[test]
fn a_bad_value_is_named_and_ignored() {
    for name in [
        "MODE",
        "EXITCODE",
        "LEAKS",
        "STATS",
        "STACK_DEPTH",
        "SWEEP_SIGNAL",
    ] {
        let name = &format!("WEAVEC_RT_{name}");
        let outcome = run("read_past", &[(name, "256")]);
        assert!(outcome.stderr_text().contains(name), "{outcome}");
        assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome}");
    }
}

#[test]
fn the_log_is_made_at_the_first_report_where_the_program_started() {
    let folder = tempfile::tempdir().unwrap();
    let env = [("WEAVEC_RT_LOG", "log"), REPORT_MODE];
    assert_clean(&run_in(folder.path(), "full", "", &env));
    let outcome = run_in(
        folder.path(),
        "full",
        "leave_folder read_past write_past",
        &env,
    );
    assert!(outcome.stderr.is_empty(), "{outcome}");

    let logs = Vec::from_iter(fs::read_dir(folder.path()).unwrap().flatten());
    assert_eq!(logs.len(), 1);
    let log = fs::read_to_string(logs[0].path()).unwrap();
    assert_eq!(sites(&log), ["read_past", "write_past"]);
    assert_eq!(
        logs[0].file_name(),
        *format!("log.{}", log.split("==").nth(1).unwrap())
    );
}

#[test]
fn a_log_that_cannot_be_written_loses_no_report() {
    let outcome = run("read_past", &[("WEAVEC_RT_LOG", "missing/log")]);
    assert!(outcome.stderr_text().contains("missing/log."), "{outcome}");
    assert_eq!(sites(&outcome.stderr_text()), ["read_past"]);
}

#[test]
fn the_line_that_a_report_shows_suppresses_it_alone() {
    for program in ["full", "stripped"] {
        for steps in ["read_past", "write_past_many", "release release"] {
            let report = run_suppressed(program, steps, "").stderr_text();
            let (_, advice) = report.split_once("SUPPRESSIONS file:\n").unwrap();
            let line = advice.lines().next().unwrap();
            assert_clean(&run_suppressed(program, steps, line));
            let other = run_suppressed(program, "read_past_elsewhere", line);
            assert_eq!(other.status.signal(), Some(libc::SIGABRT), "{other}");
        }
    }
}

#[test]
fn a_suppression_file_may_be_untidy_and_its_bad_lines_are_named() {
    let rules = "\u{FEFF}# ours\r\n\r\n  function: read_* \r\n";
    assert_clean(&run_suppressed(
        "full",
        "leave_folder read_past read_past_elsewhere",
        rules,
    ));

    let outcome = run_suppressed("full", "read_past", "\nfun:main\nlibrary:f?ll");
    assert!(outcome.status.success(), "{outcome}");
    assert!(outcome.stderr_text().contains("rules:2: "), "{outcome}");

    let outcome = run("", &[("WEAVEC_RT_SUPPRESSIONS", "missing")]);
    assert!(
        outcome.stderr_text().contains("suppression file missing"),
        "{outcome}"
    );
}

#[test]
fn a_linked_debug_file_gives_names_and_lines() {
    let report = run_in(Path::new("/"), "linked", "read_past", &[]).stderr_text();
    assert!(
        report.contains("errors.c:16:") && sites(&report) == ["read_past"],
        "{report}"
    );
}

#[test]
fn a_stripped_frame_resolves_against_the_original_file() {
    let report = run_in(&PROGRAMS, "stripped", "write_past", &[]).stderr_text();
    let (_, offset) = sites(&report)[0]
        .trim_end_matches(')')
        .rsplit_once('+')
        .unwrap();
    let mut command = Command::new("addr2line");
    let resolved = command
        .arg("-fe")
        .arg(PROGRAMS.join("plain"))
        .arg(offset)
        .succeed();
    assert!(resolved.unwrap().stdout_text().starts_with("write_past\n"));
}
