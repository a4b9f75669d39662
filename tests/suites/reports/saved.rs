//! Reports as JSON and SARIF, and naming their frames later.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use weavec_reports::{Access, Report, deduplicate, text};
use weavec_tests::page::Page;
use weavec_tests::process::{Outcome, Run};
use weavec_tests::{packages, workspace};

use crate::{PROGRAMS, REPORT_MODE, TOOL, assert_clean, run_in, shell, sites};

const JSON: (&str, &str) = ("WEAVEC_RT_JSON", "reports.json");

/// Runs it in a new folder, and leaves its reports there as `log` and `reports.json`.
fn save(program: &str, steps: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let outcome = run_in(folder.path(), program, steps, &[JSON, REPORT_MODE]);
    fs::write(folder.path().join("log"), outcome.stderr).unwrap();
    folder
}

/// `$P` is the folder of the programs.
fn symbolize(folder: &Path, arguments: &str) -> Outcome {
    let mut command = Command::new(TOOL.folder().join("weavec-symbolize"));
    let locate = |word: &str| word.replace("$P", PROGRAMS.to_str().unwrap());
    command.args(arguments.split(' ').map(locate));
    command.current_dir(folder).run().unwrap()
}

fn read(folder: &Path, name: &str) -> Vec<Report> {
    weavec_reports::read(&folder.join(name)).unwrap()
}

#[test]
fn json_says_what_the_text_says_and_locates_every_frame() {
    let folder = save("full", "leave_folder write_past release read_first release");
    let reports = read(folder.path(), "reports.json");
    let kinds = Vec::from_iter(reports.iter().map(|it| &*it.kind));
    assert_eq!(
        kinds,
        ["heap-buffer-overflow", "heap-use-after-free", "double-free"]
    );
    let (write, size) = (true, Some(1));
    assert_eq!(reports[0].access, Some(Access { write, size }));
    assert_eq!(
        reports[0].program.as_deref(),
        PROGRAMS.join("full").to_str()
    );
    assert_eq!(
        reports[2].site().unwrap().function.as_deref(),
        Some("release")
    );
    for frame in reports.iter().flat_map(Report::stacks).flatten() {
        assert!(frame.module.is_some() && frame.offset.is_some() && frame.build_id.is_some());
    }
    let id = reports[0].site().unwrap().build_id.as_ref().unwrap();
    assert!(shell(&PROGRAMS, "readelf -n plain").unwrap().contains(id));

    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    for reports in [reports, text::parse(&log)] {
        assert_eq!(
            String::from_iter(reports.iter().map(Report::to_string)),
            log
        );
    }
}

#[test]
fn processes_share_one_json_file_that_is_made_at_the_first_report() {
    let folder = tempfile::tempdir().unwrap();
    let env = [JSON, ("WEAVEC_RT_LOG", "/dev/null")];
    let run = |steps| run_in(folder.path(), "stripped", steps, &env);
    assert_clean(&run(""));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    std::thread::scope(|scope| {
        for steps in ["read_past", "write_past", "read_past", "read_past"] {
            scope.spawn(move || {
                let outcome = run(steps);
                assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome}");
                assert!(outcome.stderr.is_empty(), "{outcome}");
            });
        }
    });
    let distinct = deduplicate(read(folder.path(), "reports.json"));
    let mut counts = Vec::from_iter(distinct.iter().map(|it| it.count));
    counts.sort_unstable();
    assert_eq!(counts, [1, 3]);
}

#[test]
fn a_stripped_report_gets_the_names_of_an_unstripped_one() {
    let steps = "release read_first";
    let frames = |reports: Vec<Report>| {
        let frames = reports[0].stacks().flatten();
        Vec::from_iter(frames.map(|it| (it.function.clone(), it.source.clone(), it.offset)))
    };
    let expected = frames(read(save("full", steps).path(), "log"));
    let folder = save("stripped", steps);
    for arguments in [
        "log --debug $P/plain",
        "log --debug $P/errors.debug --format json",
        "reports.json --debug $P",
        "reports.json --debug $P/leaks --debug $P/errors.debug --format json",
    ] {
        let outcome = symbolize(folder.path(), arguments);
        assert_clean(&outcome);
        let named = weavec_reports::parse(&outcome.stdout_text()).unwrap();
        assert_eq!(frames(named), expected, "{outcome}");
    }
}

#[test]
fn a_log_without_build_ids_is_matched_by_name_and_keeps_its_other_lines() {
    let folder = save("stripped", "read_past");
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    let (start, ids) = log.split_once("Build ids").unwrap();
    let log = format!(
        "before\n{start}{}after\n",
        ids.split_once("\n\n").unwrap().1
    );
    let log = log.replace(
        PROGRAMS.join("stripped").to_str().unwrap(),
        "/gone/errors.guarded",
    );
    fs::write(folder.path().join("log"), log).unwrap();
    let named = symbolize(folder.path(), "log --debug $P").stdout_text();
    assert_eq!(sites(&named), ["read_past"], "{named}");
    assert!(named.starts_with("before\n==") && named.ends_with("read_past\nafter\n"));
}

#[test]
fn another_build_of_the_same_name_gives_no_names() {
    let folder = save("stripped", "read_past");
    fs::copy(PROGRAMS.join("leaks"), folder.path().join("stripped.debug")).unwrap();
    let outcome = symbolize(folder.path(), "log --debug .");
    assert_eq!(outcome.stdout, fs::read(folder.path().join("log")).unwrap());
    let note = "stripped.debug is not of build";
    assert!(outcome.stderr_text().contains(note), "{outcome}");
}

#[test]
fn bad_input_is_named_and_gives_no_output() {
    let folder = save("stripped", "read_past");
    let json = fs::read_to_string(folder.path().join("reports.json")).unwrap();
    let newer = json.replace("\"version\":1", "\"version\":2");
    for (name, text) in [("cut", &json[..200]), ("newer", &newer), ("other", "{}")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    for (arguments, cause) in [
        ("missing", "missing: No such file"),
        ("log cut", "cut: damaged JSON"),
        ("newer", "format version 2"),
        ("other", "other: object 1 is no report"),
        ("log --debug missing", "missing: No such file"),
        ("log --debug log", "log: not a program"),
    ] {
        let outcome = symbolize(folder.path(), arguments);
        assert!(outcome.stderr_text().contains(cause), "{outcome}");
        assert!(outcome.stdout.is_empty() && outcome.status.code() == Some(1));
    }
}

#[test]
fn names_from_a_binary_stay_text() {
    const NAME: &str = "a\u{1b}[2J\"\u{9b}\u{202e}{0}";
    let rename = format!("objcopy -g --redefine-sym read_past={NAME} plain odd.in");
    shell(&PROGRAMS, &rename).unwrap();
    let program = "odd \u{7}\n#";
    (TOOL.guard(&PROGRAMS.join("odd.in"), &PROGRAMS.join(program), &[])).unwrap();
    let folder = save(program, "read_past");
    let mut texts = ["log", "reports.json"]
        .map(|it| fs::read_to_string(folder.path().join(it)).unwrap())
        .to_vec();
    for format in ["text", "json", "sarif"] {
        let arguments = format!("reports.json --format {format}");
        texts.push(symbolize(folder.path(), &arguments).stdout_text());
    }
    for text in texts {
        let is_plain = |it: char| it == '\n' || (' '..='~').contains(&it);
        assert!(
            text.contains("[2J") && text.chars().all(is_plain),
            "{text:?}"
        );
    }
    let report = read(folder.path(), "reports.json").remove(0);
    assert_eq!(report.site().unwrap().function.as_deref(), Some(NAME));
    assert_eq!(report.site().unwrap().module_name(), Some(program));
    assert_eq!(
        read(folder.path(), "log")[0].stack.len(),
        report.stack.len()
    );
}

#[test]
fn sarif_follows_its_schema_and_points_into_the_project() {
    packages::install(&["python3-jsonschema"]).unwrap();
    let package = packages::unpack_crate(
        "serde-sarif",
        "0.8.0",
        &workspace::target_dir().join("crates"),
    )
    .unwrap();
    let folder = save("stripped", "write_past release release");
    let env = [JSON, ("WEAVEC_RT_LEAKS", "1")];
    run_in(folder.path(), "leaks", "lose_chain", &env);
    fs::write(folder.path().join("empty"), "").unwrap();
    let sarif = |arguments: &str| {
        let text = symbolize(folder.path(), &format!("--format sarif {arguments}")).stdout;
        fs::write(folder.path().join("sarif"), &text).unwrap();
        let mut validate = Command::new("/usr/bin/python3");
        validate.args(["-m", "jsonschema", "--instance=sarif"]);
        validate.arg(package.join("src/schema.json"));
        validate.current_dir(folder.path()).succeed().unwrap();
        let document: serde_json::Value = serde_json::from_slice(&text).unwrap();
        document["runs"][0]["results"].as_array().unwrap().clone()
    };
    assert!(sarif("empty").is_empty());
    assert_eq!(sarif("reports.json").len(), 4);
    let results = sarif("reports.json log --debug $P --source-root $P");
    assert_eq!(results.len(), 4);
    assert_eq!(results[1]["ruleId"], "double-free");
    assert_eq!(results[1]["occurrenceCount"], 2);
    let place = &results[0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "errors.c");
    assert_eq!(place["region"]["startLine"], 20);
}

#[test]
fn the_manual_is_right() {
    let run = |page: &Page, source: &str| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("prog.c"), source).unwrap();
        page.run(TOOL.folder(), folder.path()).unwrap();
    };
    let sample = include_str!("../../../samples/double_free.c");
    run(&Page::open("saved-reports.md").unwrap(), sample);
    let leaks = Page::open("leaks.md").unwrap();
    run(&leaks, leaks.blocks("c").next().unwrap());
}
