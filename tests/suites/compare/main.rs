//! `weavec-compare`, on real builds by real compilers.

#![cfg(target_os = "linux")]

mod browser;
mod guarantees;
mod project;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weavec_tests::page::Page;
use weavec_tests::process::Run;

use project::Project;

/// What each build did on the input `name`: the kind that it reported, or how it ended.
fn results(comparison: &Value, name: &str) -> Vec<Value> {
    let runs = project::case(comparison, name)["runs"].as_array().unwrap();
    let result = |run: &Value| {
        run["reports"]
            .get(0)
            .map_or(&run["ending"], |it| &it["kind"])
            .clone()
    };
    runs.iter().map(result).collect()
}

#[test]
fn the_manuals_commands_work() -> Result<()> {
    let (project, page) = (Project::new("manual")?, Page::open("comparing.md")?);
    fs::write(
        project.folder.join("record.c"),
        String::from_iter(page.blocks("c")),
    )?;
    page.run(project.tool.folder(), &project.folder)
}

#[test]
fn builds_that_do_the_same_agree() -> Result<()> {
    let project = Project::moods("agree", &["name", "random", "overflow", "crash", "child"])?;
    let (outcome, found) = project.compare(&["--valgrind", "--rounds=2"])?;
    assert_eq!(outcome.status.code(), Some(0), "{outcome}");
    assert_eq!(
        (&found["version"], &found["agree"]),
        (&json!(1), &json!(true))
    );
    assert_eq!(project::case(&found, "name")["varying"], json!([]));
    assert_eq!(
        project::case(&found, "random")["varying"],
        json!(["stdout"])
    );
    assert_eq!(
        results(&found, "crash")[1..],
        ["memory-fault", "SEGV", "invalid-access"]
    );
    for name in ["overflow", "child"] {
        assert_eq!(results(&found, name)[0], json!({"exit": 0}));
        assert_eq!(results(&found, name)[1..], ["heap-buffer-overflow"; 3]);
    }
    let guarded = &project::case(&found, "overflow")["runs"][1]["reports"][0];
    assert_eq!(
        guarded["stack"][0]["module"],
        json!(project.folder.join("plain"))
    );
    assert_eq!(found["builds"][3]["reported"], 3);
    Ok(())
}

#[test]
fn another_status_or_output_disagrees() -> Result<()> {
    let project = Project::moods("disagree", &["status", "differ", "name"])?;
    let (outcome, found) = project.compare(&[])?;
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    let expected = "differ: ASan wrote other stdout than Plain, from byte 0\n\
                    status: ASan ended with exit 4, and Plain with exit 3\n\
                    The builds disagree on 2 of 3 inputs.\n";
    assert!(outcome.stdout_text().ends_with(expected), "{outcome}");
    let difference = json!([{"stream": "stdout", "offset": 0, "plain": "0", "own": "1"}]);
    assert_eq!(
        project::case(&found, "differ")["runs"][2]["differences"],
        difference
    );
    Ok(())
}

#[test]
fn clangs_asan_is_understood() -> Result<()> {
    weavec_tests::packages::install(&["clang-19", "libclang-rt-19-dev", "llvm-19"])?;
    let project = Project::new("clang")?;
    project.compile("g++", "errors.cpp", "plain", &["-O1", "-g"])?;
    project.compile(
        "clang++-19",
        "errors.cpp",
        "asan",
        &["-O1", "-g", "-fsanitize=address"],
    )?;
    for name in ["heap_call", "double_free", "bad_free", "overlap"] {
        project.add_input(name, name)?;
    }
    let (outcome, found) = project.compare(&["--", "bug"])?;
    assert_eq!(outcome.status.code(), Some(0), "{outcome}");
    assert_eq!(
        results(&found, "bad_free")[1..],
        ["invalid-free", "bad-free"]
    );
    assert_eq!(found["builds"][2]["reported"], 4);
    Ok(())
}

#[test]
fn a_run_that_hangs_is_stopped() -> Result<()> {
    let project = Project::moods("hang", &["hang"])?;
    let (_, found) = project.compare(&["--timeout=1"])?;
    assert_eq!(results(&found, "hang"), ["timeout"; 3]);
    assert_eq!(found["builds"][1]["geomean"], Value::Null);
    Ok(())
}

#[test]
fn an_interrupt_leaves_no_process_and_no_file() -> Result<()> {
    let project = Project::moods("interrupt", &["hang"])?;
    let [temporary, results] = ["tmp", "results"].map(|name| project.folder.join(name));
    fs::create_dir(&temporary)?;
    fs::create_dir(&results)?;
    let mut command = project.command();
    command.args([
        "--plain=plain",
        "--inputs=inputs",
        "--html=results/page.html",
    ]);
    let mut tool = command
        .env("TMPDIR", &temporary)
        .stderr(Stdio::null())
        .spawn()?;
    let start = Instant::now();
    let hanging = loop {
        match fs::read_to_string(project.folder.join("hanging")) {
            Ok(pid) => break pid,
            Err(_) => ensure!(start.elapsed().as_secs() < 120, "the program never started"),
        }
        thread::sleep(Duration::from_millis(10));
    };
    Command::new("sh")
        .arg("-c")
        .arg(format!("kill -TERM {}", tool.id()))
        .succeed()?;
    assert_eq!(tool.wait()?.code(), Some(128 + 15));
    assert!(!fs::exists(format!("/proc/{hanging}"))?);
    assert_eq!(
        fs::read_dir(temporary)?
            .chain(fs::read_dir(results)?)
            .count(),
        0
    );
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let project = Project::moods("mistakes", &[])?;
    for (arguments, complaint) in [
        ("--plain absent", "cannot read absent"),
        ("--plain inputs", "inputs is not an executable file"),
        ("--plain asan", "there is no guarded build"),
        (
            "--plain plain --asan plain",
            "not compiled with -fsanitize=address",
        ),
        ("--plain plain --inputs inputs", "inputs holds no files"),
        ("--plain plain --inputs plain", "plain is not a folder"),
        ("--plain plain -- @@", "but there are none"),
        ("--plain plain --json absent/out", "cannot write absent/out"),
        ("--plain plain --html inputs", "is not a regular file"),
    ] {
        let outcome = project.command().args(arguments.split(' ')).run()?;
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
        assert!(outcome.stderr_text().contains(complaint), "{outcome}");
    }
    Ok(())
}
