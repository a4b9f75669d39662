//! `WEAVEC_RT_LEAKS`.

use std::fs;
use std::path::Path;
use std::process::Command;

use weavec_reports::{Report, text};
use weavec_tests::process::{Outcome, Run};

use crate::{PROGRAMS, REPORT_MODE, TOOL, assert_clean, run_in};

const LEAKS: (&str, &str) = ("WEAVEC_RT_LEAKS", "1");

fn run(steps: &str, env: &[(&str, &str)]) -> Outcome {
    run_in(&PROGRAMS, "leaks", steps, &[&[LEAKS], env].concat())
}

/// Each as `FUNCTION direct|indirect BYTES/BLOCKS`, naming the caller of `wrapper`.
fn leaks(outcome: &Outcome) -> Vec<String> {
    let describe = |report: &Report| {
        let leak = report.leak?;
        let function = report.stack[report.site + 1].function.as_ref()?;
        let how = if leak.direct { "direct" } else { "indirect" };
        Some(format!("{function} {how} {}/{}", leak.bytes, leak.blocks))
    };
    let reports = text::parse(&outcome.stderr_text());
    reports.iter().filter_map(describe).collect()
}

#[track_caller]
fn assert_leaks(outcome: &Outcome, expected: &[&str]) {
    assert_eq!(leaks(outcome), expected, "{outcome}");
    assert_eq!(outcome.status.code(), Some(23), "{outcome}");
}

#[test]
fn leaks_are_looked_for_only_on_request() {
    let outcome = run_in(&PROGRAMS, "leaks", "lose_many ignore_chain ask check", &[]);
    assert_clean(&outcome);
    assert_eq!(outcome.stdout, b"0 finished\n");
}

#[test]
fn leaks_are_grouped_by_stack_with_direct_and_large_ones_first() {
    let outcome = run("lose_one lose_chain lose_many lose_one lose_large", &[]);
    let expected = [
        "lose_large direct 67108864/1",
        "lose_many direct 160000/20000",
        "lose_one direct 48/2",
        "lose_chain direct 40/1",
        "lose_chain indirect 160/4",
        "lose_large indirect 16/1",
    ];
    assert_leaks(&outcome, &expected);
    assert_eq!(outcome.stdout, b"finished\n");
    let total = "67269128 byte(s) leaked in 20009 allocation(s)\n";
    assert!(outcome.stderr_text().ends_with(total), "{outcome}");
}

#[test]
fn neither_a_cycle_nor_a_released_block_keeps_a_block() {
    let cycle = ["lose_cycle direct 8/1", "lose_cycle indirect 8/1"];
    assert_leaks(&run("lose_cycle", &[]), &cycle);
    let step = "lose_what_was_freed_with_its_owner";
    assert_leaks(&run(step, &[]), &[&format!("{step} direct 72/1")]);
}

#[test]
fn the_stack_of_an_ended_thread_keeps_no_block() {
    for step in ["lose_in_thread", "lose_in_exiting_thread"] {
        assert_leaks(&run(step, &[]), &["lose_and_end direct 56/1"]);
    }
}

#[test]
fn any_pointer_anywhere_keeps_a_block_and_no_other() {
    assert_clean(&run("keep_everywhere", &[]));
    assert_clean(&run("keep_everywhere exit_holding", &[]));
    let outcome = run("keep_everywhere lose_one", &[]);
    assert_leaks(&outcome, &["lose_one direct 24/1"]);
}

#[test]
fn the_status_is_that_of_an_error_or_the_chosen_one() {
    let status = |steps, env| run(steps, &[env]).status.code();
    assert_eq!(status("lose_one", ("WEAVEC_RT_EXITCODE", "0")), Some(0));
    assert_eq!(status("lose_one", REPORT_MODE), Some(23));
    assert_eq!(status("lose_one free_twice", REPORT_MODE), Some(1));
}

#[test]
fn a_program_that_closes_its_error_output_is_still_told() {
    assert_leaks(
        &run("lose_one close_errors", &[]),
        &["lose_one direct 24/1"],
    );
}

#[test]
fn a_rule_may_name_any_caller_and_covers_what_the_block_leads_to() {
    let folder = tempfile::tempdir().unwrap();
    let rules = folder.path().join("rules");
    let suppressed = |text: &str| {
        fs::write(&rules, text).unwrap();
        let env = ("WEAVEC_RT_SUPPRESSIONS", rules.to_str().unwrap());
        run("lose_one lose_large", &[env])
    };
    for rule in ["memory-leak function:lose_large", "leak:_larg"] {
        assert_leaks(&suppressed(rule), &["lose_one direct 24/1"]);
    }
    let other_kind = suppressed("double-free function:*");
    assert_eq!(leaks(&other_kind).len(), 3, "{other_kind}");
    let shown = text::parse(&other_kind.stderr_text()).remove(0).suppression;
    assert_clean(&suppressed(&shown.unwrap()));
    assert_clean(&suppressed("leak:leaks.c$"));
}

#[test]
fn a_program_can_exempt_its_blocks() {
    assert_clean(&run("lose_one turn_off", &[]));
    for steps in [
        "ignore_chain lose_one",
        "disable lose_many disable enable lose_one enable lose_one",
        "suppress_chains lose_chain lose_one",
    ] {
        assert_leaks(&run(steps, &[]), &["lose_one direct 24/1"]);
    }
}

#[test]
fn a_program_can_check_early() {
    let outcome = run("ask lose_many scrub_stack ask turn_off", &[]);
    assert_eq!(outcome.stdout, b"0 1 finished\n", "{outcome}");
    assert!(outcome.status.success(), "{outcome}");

    let outcome = run("lose_many scrub_stack check", &[]);
    assert!(outcome.stdout.is_empty(), "{outcome}");
    assert_eq!(outcome.status.code(), Some(23), "{outcome}");
    assert_clean(&run("check lose_one", &[]));
}

/// Valgrind finds no block lost in these.
#[test]
fn stock_programs_that_lose_nothing_get_no_report() {
    for line in [
        "/usr/bin/ls -lR /usr/share/doc/bash",
        "/usr/bin/gzip -c /usr/bin/ls",
        "/usr/bin/getent passwd root",
    ] {
        let (program, arguments) = line.split_once(' ').unwrap();
        let guarded = PROGRAMS.join(Path::new(program).file_name().unwrap());
        TOOL.guard(program.as_ref(), &guarded, &[]).unwrap();
        let mut command = Command::new(guarded);
        command.args(arguments.split(' ')).env_clear().envs([LEAKS]);
        assert_clean(&command.run().unwrap());
    }
}
