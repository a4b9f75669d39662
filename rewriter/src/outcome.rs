//! What became of each file in a run.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::error::{Error, Result, shown};
use crate::libraries::{Fate, Library};
use crate::record::{self, Coverage};
use crate::summary::Note;
use crate::{Options, Summary};

pub struct Outcome {
    pub(crate) subject: Subject,
    pub(crate) files: Vec<Library>,
    pub(crate) notes: Vec<Note>,
    /// Of the programs and libraries among `files` that are not guarded.
    pub(crate) unchanged: Coverage,
}

pub(crate) enum Subject {
    /// The other files are its libraries.
    File(PathBuf, Box<Summary>),
    Folder,
}

impl Outcome {
    fn summaries(&self) -> impl Iterator<Item = (&PathBuf, &Summary)> {
        let own = match &self.subject {
            Subject::File(path, summary) => Some((path, &**summary)),
            Subject::Folder => None,
        };
        own.into_iter()
            .chain(self.files.iter().filter_map(|file| match &file.fate {
                Fate::Guarded(summary) => Some((&file.source, &**summary)),
                _ => None,
            }))
    }

    pub fn coverage(&self) -> Coverage {
        let images = self.summaries().flat_map(|(_, summary)| summary.images());
        images.map(Summary::coverage).chain([self.unchanged]).sum()
    }

    /// The `files` of a summary in JSON.
    pub fn files_to_json(&self) -> Vec<Value> {
        let guarded = self.summaries().map(|(path, summary)| {
            let images = Vec::from_iter(summary.images().map(record::to_json));
            json!({ "path": path.to_string_lossy(), "guarded": true, "images": images })
        });
        let others = self.files.iter().filter_map(|file| {
            let reason = match &file.fate {
                Fate::Guarded(_) => return None,
                Fate::Glibc => "it is part of glibc",
                Fate::Runtime => "it is a runtime",
                Fate::Copied(why) | Fate::Left(why) => why,
            };
            let path = file.source.to_string_lossy();
            Some(json!({ "path": path, "guarded": false, "reason": reason }))
        });
        guarded.chain(others).collect()
    }

    pub(crate) fn ensure_exclusions_met(&self, options: &Options) -> Result<()> {
        let is_met = |index: usize| self.summaries().any(|(_, it)| it.exclusions_met[index]);
        match (0..options.exclusions.len()).find(|&index| !is_met(index)) {
            Some(index) => Err(Error::NothingExcluded(
                options.exclusions[index].text.clone(),
            )),
            None => Ok(()),
        }
    }

    fn list_folder(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (path, summary) in self.summaries() {
            writeln!(out, "  file      {} {}", shown(path), summary.in_one_line())?;
        }
        let images = self.summaries().flat_map(|(_, summary)| summary.images());
        let notes = images.flat_map(|image| &image.notes).map(Note::to_string);
        (BTreeSet::from_iter(notes).iter()).try_for_each(|note| out.write_str(note))?;
        for file in &self.files {
            if let Fate::Copied(why) = &file.fate {
                writeln!(out, "  skipped   {}: {why}", shown(&file.source))?;
            }
        }
        writeln!(
            out,
            "  total     {:.2}% of the code guarded, in {} of {} binaries",
            self.coverage().percent(),
            self.summaries().count(),
            self.files.len(),
        )
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::Folder => self.list_folder(out)?,
            Subject::File(_, summary) => {
                write!(out, "{summary}")?;
                (self.files.iter()).try_for_each(|library| write!(out, "{library}"))?;
            }
        }
        self.notes.iter().try_for_each(|note| write!(out, "{note}"))
    }
}
