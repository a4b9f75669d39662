//! Reports as SARIF 2.1.0, for code-scanning services.

use std::collections::BTreeSet;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Frame, Printable, Report, json};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "SRCROOT";
const NOT_IN_PATHS: &AsciiSet = &(NON_ALPHANUMERIC.remove(b'/').remove(b'.'))
    .remove(b'-')
    .remove(b'_');

/// One run with a result for each report. Files under the absolute `source_root` get relative
/// paths, and a result is placed at its innermost frame there, so that a service can annotate it.
pub fn document(reports: &[Report], source_root: &Path) -> String {
    let kinds = Vec::from_iter(BTreeSet::from_iter(reports.iter().map(|it| &*it.kind)));
    let results = reports.iter().map(|report| {
        let mut result = result(report, source_root);
        result["ruleIndex"] = kinds.binary_search(&&*report.kind).ok().into();
        result
    });
    let root = uri(source_root);
    json::indented(&json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "WeaveC",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(kinds.iter().map(|kind| rule(kind))),
            }},
            "originalUriBaseIds": { ROOT: { "uri": format!("{}/", root.trim_end_matches('/')) } },
            "results": Vec::from_iter(results),
        }],
    }))
}

fn rule(kind: &str) -> Value {
    let weakness = match kind {
        "heap-use-after-free" => 416,
        "double-free" => 415,
        "invalid-free" => 763,
        "alloc-dealloc-mismatch" => 762,
        "memory-leak" => 401,
        "stack-overflow" => 674,
        "stack-smashing" => 121,
        _ if kind.ends_with("-param-overlap") => 475,
        _ => 119,
    };
    json!({
        "id": kind,
        "shortDescription": message(&kind.replace('-', " ")),
        "properties": { "tags": ["security", format!("external/cwe/cwe-{weakness}")] },
    })
}

fn result(report: &Report, root: &Path) -> Value {
    let in_project = |frame: &&Frame| {
        let file = frame.source.as_ref().map(|source| Path::new(&source.file));
        file.is_some_and(|file| file.starts_with(root))
    };
    let site = report.stack.iter().skip(report.site).find(in_project);
    let stack = |title: &str, frames: &[Frame]| {
        let frames = frames.iter().map(|frame| {
            let mut entry = json!({ "location": location(frame, root) });
            if let Some(module) = &frame.module {
                entry["module"] = json!(module);
            }
            entry
        });
        json!({ "message": message(title), "frames": Vec::from_iter(frames) })
    };
    let past = (report.history.iter()).map(|event| stack(&event.action, &event.stack));
    let details = report.heading.iter().skip(1).chain(&report.position);
    let lines = [report.summary().to_string()].into_iter();
    let lines = lines.chain(details.map(|line| Printable(line).to_string()));
    json!({
        "ruleId": report.kind,
        "level": "error",
        "message": message(&Vec::from_iter(lines).join("\n")),
        "locations": Vec::from_iter(site.or(report.site()).map(|it| location(it, root))),
        "stacks": Vec::from_iter([stack(&report.kind, &report.stack)].into_iter().chain(past)),
        "occurrenceCount": report.count.max(1),
        "partialFingerprints": { "site/v1": fingerprint(report) },
    })
}

/// It outlasts a rebuild, where functions have names.
fn fingerprint(report: &Report) -> String {
    let name = |frame: &Frame| match (&frame.function, frame.module_name(), frame.offset) {
        (Some(function), ..) => function.clone(),
        (None, Some(module), Some(offset)) => format!("{module}+{offset}"),
        _ => String::new(),
    };
    let names = crate::merge::telling_frames(report).into_iter().map(name);
    format!("{}:{}", report.kind, Vec::from_iter(names).join(";"))
}

fn location(frame: &Frame, root: &Path) -> Value {
    let mut location = json!({});
    let file = frame.source.as_ref().map(|source| &source.file);
    if let Some(path) = file.or(frame.module.as_ref()).map(Path::new) {
        let physical = &mut location["physicalLocation"];
        physical["artifactLocation"] = match path.strip_prefix(root) {
            Ok(relative) => json!({ "uri": uri(relative), "uriBaseId": ROOT }),
            Err(_) => json!({ "uri": uri(path) }),
        };
        let numbers = frame.source.iter();
        let numbers = numbers.flat_map(|it| [("startLine", it.line), ("startColumn", it.column)]);
        for (name, number) in numbers.map_while(|(name, it)| Some((name, it.filter(|n| *n > 0)?))) {
            physical["region"][name] = number.into();
        }
        if let Some(offset) = frame.offset.filter(|_| file.is_none()) {
            physical["address"] = json!({ "absoluteAddress": offset.0, "kind": "instruction" });
        }
    }
    if let Some(function) = &frame.function {
        location["logicalLocations"] =
            json!([{ "fullyQualifiedName": function, "kind": "function" }]);
    }
    location
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    let path = path.to_string_lossy();
    format!("{scheme}{}", utf8_percent_encode(&path, NOT_IN_PATHS))
}

/// Braces would be placeholders, and `[text](target)` a link.
fn message(text: &str) -> Value {
    let text = text.replace('{', "{{").replace('}', "}}");
    json!({ "text": text.replace("](", "\\](") })
}
