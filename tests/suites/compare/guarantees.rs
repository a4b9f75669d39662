//! Every cell of the table in `docs/guarantees.md` is what `weavec-compare` finds.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use weavec_tests::workspace;

use crate::project::{self, Project};

/// Whether build number `build` reported the error of the case `name`. A later crash is no report.
fn cell(comparison: &Value, name: &str, build: usize) -> &'static str {
    let report = &project::case(comparison, name)["runs"][build]["reports"][0];
    match report["kind"].as_str() {
        None | Some("memory-fault" | "SEGV" | "invalid-access") => "no",
        Some(kind) if (kind == "memory-leak") != (name == "leak") => "no",
        Some(_) => "yes",
    }
}

#[test]
fn the_table_is_true() -> Result<()> {
    let page = fs::read_to_string(workspace::root().join("docs/guarantees.md"))?;
    let rows = page.lines().filter(|line| line.starts_with("| `"));
    let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split('|').map(str::trim))));
    let names = Vec::from_iter(rows.iter().map(|row| row[1].trim_matches('`')));
    assert!(!names.is_empty());

    let project = Project::new("guarantees")?;
    names
        .iter()
        .try_for_each(|name| project.add_input(name, name))?;
    project.compile("g++", "errors.cpp", "asan", &["-O2", "-fsanitize=address"])?;
    let compare = |flags: &[&str], options: &[&str]| -> Result<Value> {
        project.compile("g++", "errors.cpp", "plain", flags)?;
        let (twins, found) = project.compare(&["--leaks", "--", "ok"])?;
        assert!(twins.status.success(), "{twins}");
        for case in found["cases"].as_array().unwrap() {
            assert_eq!(case["runs"][1]["ending"], json!({"exit": 0}), "{twins}");
        }
        Ok(project
            .compare(&[options, &["--leaks", "--", "bug"]].concat())?
            .1)
    };
    let stripped = compare(&["-O2", "-s"], &["--valgrind"])?;
    let optimised = compare(&["-O2", "-g"], &[])?;
    let unoptimised = compare(&["-O0", "-g"], &[])?;

    let columns = [
        (&stripped, 1),
        (&optimised, 1),
        (&unoptimised, 1),
        (&stripped, 2),
        (&stripped, 3),
    ];
    let wrong = rows.iter().zip(names).filter_map(|(row, name)| {
        let found = columns.map(|(comparison, build)| cell(comparison, name, build));
        (row[3..8] != found).then(|| format!("{name}: {}\n", found.join(" | ")))
    });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "these rows should be\n{wrong}");
    Ok(())
}
