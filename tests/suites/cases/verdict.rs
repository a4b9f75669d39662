//! Runs scenarios, and judges what they did.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use weavec_tests::process::{Outcome, Run};

use crate::build::Programs;
use crate::platform::Platform;
use crate::spec::{Case, Report, Scenario, Settings};

/// The last line of a scenario that ran to its end.
const FINISHED: &str = "finished\n";

/// A scenario that the first lines forget would never run.
pub fn lists_every_scenario(programs: &Programs, case: &Case) -> Result<()> {
    let listing = programs
        .native(&Settings::default())
        .succeed()?
        .stdout_text();
    let defined: BTreeSet<_> = listing.lines().collect();
    let declared = case
        .scenarios
        .iter()
        .filter(|it| it.settings.not_applicable.is_none());
    let declared: BTreeSet<_> = declared.map(|it| it.name.as_str()).collect();
    let strays: Vec<_> = defined.symmetric_difference(&declared).collect();
    ensure!(
        strays.is_empty(),
        "not both declared and defined: {strays:?}"
    );
    Ok(())
}

pub fn runs_as_before(programs: &Programs, scenario: &Scenario) -> Result<()> {
    let settings = &scenario.settings;
    let native = run(programs.native(settings), scenario, "ok")?;
    let is_sound = native.status.success() && native.stdout_text().contains(FINISHED);
    ensure!(is_sound, "the case fails without the tool\n{native}");

    let mut guarded = run(programs.guarded(settings), scenario, "ok")?;
    if !settings.notes.is_empty() {
        holds_in_order(&guarded, &settings.notes)?;
        ensure!(
            !guarded.stderr_text().contains("ERROR"),
            "a report\n{guarded}"
        );
        guarded.stderr.clone_from(&native.stderr);
    }
    guarded.ensure_same_as(&native)?;
    stays_small(&guarded, scenario, programs.platform)
}

pub fn is_stopped(
    programs: &Programs,
    scenario: &Scenario,
    report: &Report,
    has_symbols: bool,
) -> Result<()> {
    let guarded = run(programs.guarded(&scenario.settings), scenario, "bug")?;
    let kind = &report.kind;
    let stderr = guarded.stderr_text();
    let has_notes = !scenario.settings.notes.is_empty();
    let headline = stderr
        .lines()
        .find(|line| !has_notes || line.contains("ERROR"));
    let headline = headline.and_then(without_pid).unwrap_or("");
    ensure!(
        headline.starts_with(&format!("ERROR: WeaveC: {kind} on address 0x")),
        "expected a report of {kind}\n{guarded}"
    );
    ensure!(
        guarded.status.signal() == Some(libc::SIGABRT) && !guarded.stdout_text().contains(FINISHED),
        "the program was not aborted at its bug\n{guarded}"
    );
    let summary = format!("SUMMARY: WeaveC: {kind}");
    holds_in_order(
        &guarded,
        &[report.fragments.as_slice(), &[summary]].concat(),
    )?;
    if has_symbols {
        let mut symbols = scenario.settings.symbols.clone();
        // The loader gives the Linux runtime the names of functions, but no source lines.
        symbols.retain(|text| !(programs.platform.is_in_loader() && text.contains(".c")));
        holds_in_order(&guarded, &symbols)?;
    }
    stays_small(&guarded, scenario, programs.platform)
}

/// Under `--verify`, no check that the optimiser removes is the first to find the bug.
pub fn proofs_hold(programs: &Programs, scenario: &Scenario) -> Result<()> {
    const PROVEN: &str = "weavec.proven";
    let kind = scenario.report.as_ref().map(|report| report.kind.as_str());
    let mode = kind.map_or("ok", |_| "bug");
    let outcome = run(programs.verified(&scenario.settings), scenario, mode)?;
    let stderr = outcome.stderr_text();
    let is_as_expected = match kind {
        _ if scenario.settings.undetected.is_some() => !stderr.contains(PROVEN),
        Some(kind) => stderr.contains(&format!("ERROR: WeaveC: {kind} ")),
        None => outcome.status.success() && !stderr.contains(PROVEN),
    };
    ensure!(is_as_expected, "it differs under --verify\n{outcome}");
    Ok(())
}

fn run(mut program: Command, scenario: &Scenario, mode: &str) -> Result<Outcome> {
    let working_dir = tempfile::tempdir()?;
    program
        .args([&scenario.name, mode])
        .current_dir(&working_dir)
        .stdin(Stdio::null())
        .run()
}

fn without_pid(line: &str) -> Option<&str> {
    let (pid, rest) = line.strip_prefix("==")?.split_once("==")?;
    pid.parse::<u32>().ok().map(|_| rest)
}

fn holds_in_order(outcome: &Outcome, fragments: &[String]) -> Result<()> {
    let stderr = outcome.stderr_text();
    let mut rest = stderr.as_str();
    for fragment in fragments {
        (_, rest) = rest
            .split_once(fragment)
            .with_context(|| format!("`{fragment}` is missing or out of order\n{outcome}"))?;
    }
    Ok(())
}

fn stays_small(outcome: &Outcome, scenario: &Scenario, platform: Platform) -> Result<()> {
    let peak = (outcome.peak_bytes >> 20).saturating_sub(platform.overhead_mib());
    let limit = scenario.settings.peak_mib.unwrap_or(u64::MAX);
    ensure!(peak <= limit, "used {peak} MiB, over {limit}\n{outcome}");
    Ok(())
}
