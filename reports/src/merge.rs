//! Merges reports of the same error.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::{Address, Frame, Report};

/// Keeps the first report of each error, in order, with the `count` and leaked bytes of them all.
///
/// An error is a kind at a site. Leaks must agree in their whole stacks. Crashes
/// in libc must also agree in their caller, since many bugs end in the same function there.
pub fn deduplicate(reports: impl IntoIterator<Item = Report>) -> Vec<Report> {
    let mut distinct: Vec<Report> = Vec::new();
    let mut index = HashMap::new();
    for report in reports {
        match index.entry(identity(&report)) {
            Entry::Vacant(entry) => {
                entry.insert(distinct.len());
                distinct.push(report);
            }
            Entry::Occupied(entry) => absorb(&mut distinct[*entry.get()], &report),
        }
    }
    distinct
}

fn absorb(first: &mut Report, repeat: &Report) {
    first.count = first.count.saturating_add(repeat.count);
    if let (Some(total), Some(more)) = (&mut first.leak, repeat.leak) {
        total.bytes = total.bytes.saturating_add(more.bytes);
        total.blocks = total.blocks.saturating_add(more.blocks);
        first.heading.truncate(1);
        first.heading.push(total.to_string());
    }
}

/// The frames that tell this error from others of its kind.
pub(crate) fn telling_frames(report: &Report) -> Vec<&Frame> {
    let outward = report.stack.iter().skip(report.site);
    let Some(site) = report.site() else {
        return Vec::new();
    };
    let in_libc = |frame: &Frame| {
        frame
            .module_name()
            .is_some_and(|it| it.starts_with("libc.so"))
    };
    match &*report.kind {
        "memory-leak" => outward.collect(),
        "memory-fault" if in_libc(site) => {
            let caller = outward.clone().find(|frame| !in_libc(frame));
            [site].into_iter().chain(caller).collect()
        }
        _ => vec![site],
    }
}

type Identity = (String, Option<bool>, Vec<(String, Option<Address>)>);

fn identity(report: &Report) -> Identity {
    let place = |frame: &Frame| match frame.build_id.as_deref().or(frame.module_name()) {
        Some(module) => (module.into(), frame.offset),
        None => (frame.place().to_string(), None),
    };
    let frames = telling_frames(report).into_iter().map(place).collect();
    (report.kind.clone(), report.leak.map(|it| it.direct), frames)
}
