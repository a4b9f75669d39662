//! Hostile names and output stay text in all three outputs, and the page is whole in a browser.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use weavec_tests::packages;
use weavec_tests::process::Run;

use crate::project::{self, Project};

const FILE_NAME: &str = "<script>alert(2)<|\x1b[2J\n\u{202e}";
const FILE_NAME_SHOWN: &str = r"<script>alert(2)<|\u{1b}[2J\n\u{202e}";
const OUTPUT: &str = "</pre><iframe src=x>\x1b]0;title\x07";

/// Loads the page in a frame as wide as a phone, and writes down what the browser made of it.
const INSPECTOR: &str = include_str!("inspector.html");

fn inspect(project: &Project) -> Result<Value> {
    packages::install(&["chromium"])?;
    let inspector = project.folder.join("inspector.html");
    fs::write(&inspector, INSPECTOR)?;
    // SAFETY: geteuid takes nothing and cannot fail.
    let is_root = unsafe { libc::geteuid() } == 0;
    let outcome = Command::new("chromium")
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ])
        .args([
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--allow-file-access-from-files",
        ])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!(
            "--user-data-dir={}/profile",
            project.folder.display()
        ))
        .arg("--dump-dom")
        .arg(inspector)
        .succeed()?;
    let dom = outcome.stdout_text();
    let facts = dom
        .split("<xmp>")
        .nth(1)
        .and_then(|rest| rest.split("</xmp>").next());
    serde_json::from_str(facts.unwrap_or_default()).with_context(|| outcome.to_string())
}

#[test]
fn text_from_a_program_stays_text() -> Result<()> {
    let project = Project::moods("browser", &["overflow", "name"])?;
    project.add_input(FILE_NAME, &format!("differ {OUTPUT}"))?;
    let (outcome, found) = project.compare(&["--html=page.html", "--", "<hr>"])?;

    let json = fs::read_to_string(project.folder.join("out.json"))?;
    let html = fs::read_to_string(project.folder.join("page.html"))?;
    for text in [outcome.stdout_text(), json, html] {
        assert!(!text.contains(['\x1b', '\x07', '\u{202e}']), "{text:?}");
    }
    assert!(outcome.stdout_text().contains(FILE_NAME_SHOWN), "{outcome}");
    let difference = &project::case(&found, FILE_NAME)["runs"][2]["differences"][0];
    assert_eq!(difference["own"], format!("1 {OUTPUT}"));

    let page = inspect(&project)?;
    assert_eq!(page["heading"], "The builds disagree on 1 of 3 inputs.");
    assert_eq!(page["foreignElements"], json!([]));
    assert_eq!(page["resources"], 0);
    assert_eq!(page["overflows"], false);
    assert_eq!(page["flagged"], json!([FILE_NAME_SHOWN]));
    let text = page["text"].as_str().unwrap();
    for shown in [
        "<img src=x onerror=alert(1)>",
        "<b>",
        "</pre><iframe src=x>",
        "<hr>",
    ] {
        assert!(text.contains(shown), "{shown} is not in\n{text}");
    }

    // Each chart has two bars for each of two inputs and their mean, as long as their figures say.
    let charts = page["charts"].as_array().unwrap();
    assert_eq!(charts.len(), 2);
    for bars in charts.iter().map(|chart| chart.as_array().unwrap()) {
        let scale = |bar: &Value| bar["width"].as_f64().unwrap() / bar["figure"].as_f64().unwrap();
        assert_eq!(bars.len(), 6);
        let is_to_scale = |bar: &Value| {
            bar["figure"].is_null() || (scale(bar) / scale(&bars[0]) - 1.0).abs() < 0.1
        };
        assert!(bars.iter().all(is_to_scale), "{bars:?}");
    }
    Ok(())
}
