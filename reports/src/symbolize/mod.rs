//! Names the frames of saved reports, from debug files that are kept elsewhere.

mod command;
mod library;

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::places::{self, Place};
use crate::{Error, Frame, Report};
pub use command::{Arguments, run};
use library::{Library, Module};

/// Fills in functions and lines. `debug` lists files, and folders to search at any depth; the
/// system's debug files and the modules themselves are tried too.
///
/// Returns a line for each module that still has nameless frames, saying why.
pub fn symbolize(reports: &mut [Report], debug: &[PathBuf]) -> Result<Vec<String>, Error> {
    let library = Library::index(debug)?;
    let mut wanted = BTreeMap::<Module, BTreeMap<u64, bool>>::new();
    for frame in reports.iter().flat_map(Report::stacks).flatten() {
        if let Some((module, offset)) = key(frame).filter(|_| frame.source.is_none()) {
            (wanted.entry(module).or_default()).insert(offset, frame.function.is_none());
        }
    }
    let (mut found, mut notes) = (Found::new(), Vec::new());
    for (module, is_nameless) in wanted {
        let offsets = Vec::from_iter(is_nameless.keys().copied());
        match library.places(&module, &offsets) {
            Ok(places) => {
                let keys = offsets.iter().map(|offset| (module.clone(), *offset));
                found.extend(keys.zip(places));
            }
            Err(why) if is_nameless.values().any(|it| *it) => notes.push(why),
            Err(_) => {}
        }
    }
    for report in reports {
        let mut inner = std::mem::take(&mut report.stack);
        let outer = inner.split_off(report.site.min(inner.len()));
        report.stack = named(&inner, &found);
        report.site = report.stack.len();
        report.stack.extend(named(&outer, &found));
        for event in &mut report.history {
            event.stack = named(&event.stack, &found);
        }
    }
    Ok(notes)
}

type Found = BTreeMap<(Module, u64), Vec<Place>>;

fn key(frame: &Frame) -> Option<(Module, u64)> {
    let module = Module {
        path: frame.module.clone()?,
        build_id: frame.build_id.clone(),
    };
    Some((module, frame.offset?.0))
}

fn named(stack: &[Frame], found: &Found) -> Vec<Frame> {
    let mut named = Vec::new();
    for frames in stack.split_inclusive(|frame| !frame.inlined) {
        let says_more = |places: &&Vec<Place>| {
            places.iter().any(|it| it.source.is_some())
                || (frames[0].function.is_none() && places[0].function.is_some())
        };
        let places = key(&frames[0]).and_then(|key| found.get(&key));
        match places.filter(says_more) {
            Some(places) => named.extend(places::frames(&frames[0], places)),
            None => named.extend_from_slice(frames),
        }
    }
    named
}
