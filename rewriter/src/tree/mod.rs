//! Guards every program and library in a folder, into a copy of that folder.

mod runtimes;
mod walk;

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use crate::error::{Error, Result, shown};
use crate::files::{self, Input, Staged};
use crate::job::Job;
use crate::libraries::{Fate, Library, LinkChanges};
use crate::outcome::{Outcome, Subject};
use crate::progress::Meter;
use crate::record::Coverage;
use crate::{Options, RUNTIME_PREFIX, Setting};
use runtimes::Runtimes;
use walk::{Entry, Kind};

/// Each file is itself guarded in parallel. More at once would only take more memory.
const MOST_FILES_AT_ONCE: usize = 8;

struct Tree<'a> {
    input: &'a Path,
    output: &'a Path,
    staging: &'a Path,
    options: &'a Options,
    runtimes: Runtimes,
}

pub fn guard(input: &Path, output: &Path, options: &Options) -> Result<Job> {
    if options.with_libs || options.debug_file.is_some() {
        return Err(Error::unsupported(
            "--with-libs and --debug-file are for one file, and it is a folder",
        ));
    }
    ensure_free(input, output)?;
    let entries = walk::list(input)?;
    let staged = Staged::folder(output)?;
    let tree = Tree {
        input,
        output,
        staging: &staged.path(),
        options,
        runtimes: Runtimes::new(input, &entries, options),
    };
    let of_kind = |wanted: fn(&Kind) -> bool| entries.iter().filter(move |it| wanted(&it.kind));
    of_kind(|it| matches!(it, Kind::Folder | Kind::Link | Kind::Other))
        .try_for_each(|entry| tree.copy(entry))?;
    let (files, unchanged): (Vec<_>, Vec<_>) = tree
        .guard_all(of_kind(|it| *it == Kind::Binary))?
        .into_iter()
        .unzip();
    of_kind(|it| matches!(it, Kind::HardLink(_))).try_for_each(|entry| tree.copy(entry))?;
    if !files.iter().any(|it| matches!(it.fate, Fate::Guarded(_))) {
        return Err(Error::Unsupported(match files.first() {
            Some(Library {
                source,
                fate: Fate::Copied(why),
            }) => format!("nothing in it can be guarded; {}: {why}", shown(source)),
            _ => "it holds no program or library".into(),
        }));
    }
    let notes = tree.runtimes.write(tree.staging, output, options)?;
    for entry in entries.iter().rev() {
        (entry.restore_mode(tree.staging)).map_err(Error::io("write", output.join(&entry.path)))?;
    }
    Ok(Job {
        outcome: Outcome {
            subject: Subject::Folder,
            files,
            notes,
            unchanged: unchanged.into_iter().sum(),
        },
        folder: None,
        staged: vec![staged],
    })
}

fn ensure_free(input: &Path, output: &Path) -> Result<()> {
    let top = fs::canonicalize(input).map_err(Error::io("read", input))?;
    let home = files::folder_of(output).map_err(Error::io("write", output))?;
    let is_empty = || fs::read_dir(output).is_ok_and(|mut entries| entries.next().is_none());
    let problem = match fs::symlink_metadata(output) {
        Ok(existing) if !existing.is_dir() || !is_empty() => "exists, and is not an empty folder",
        _ if home.starts_with(top) => "is inside it",
        _ => return Ok(()),
    };
    let refusal = format!("the output {} {problem}", shown(output));
    Err(Error::Unsupported(refusal))
}

impl Tree<'_> {
    fn copy(&self, entry: &Entry) -> Result<()> {
        (entry.copy(self.input, self.staging))
            .map_err(Error::io("write", self.output.join(&entry.path)))
    }

    /// In the order of their paths.
    fn guard_all<'e>(
        &self,
        binaries: impl Iterator<Item = &'e Entry>,
    ) -> Result<Vec<(Library, Coverage)>> {
        let expect = |entry: &'e Entry| (entry, self.options.progress.expect(entry.metadata.len()));
        let mut waiting = Vec::from_iter(binaries.map(expect));
        waiting.sort_by_key(|(entry, _)| Reverse(entry.metadata.len()));
        let waiting = Mutex::new(waiting.into_iter());
        let queue = || waiting.lock().expect("nothing panics while it is held");
        let next = || queue().next();
        let work = || {
            let results = std::iter::from_fn(next).map(|(entry, meter)| self.guard(entry, meter));
            (results.collect::<Result<Vec<_>>>()).inspect_err(|_| queue().by_ref().for_each(drop))
        };
        // Not rayon's threads, which would start other files while they wait for their own.
        let results = thread::scope(|scope| {
            let count = rayon::current_num_threads().min(MOST_FILES_AT_ONCE);
            let workers = Vec::from_iter((0..count).map(|_| scope.spawn(work)));
            let joined = workers.into_iter().map(|worker| worker.join());
            (joined.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
                .collect::<Result<Vec<_>>>()
        });
        let mut all = Vec::from_iter(results?.into_iter().flatten());
        all.sort_by(|one, other| one.0.source.cmp(&other.0.source));
        Ok(all)
    }

    /// Its fate, and its coverage if it stays as it is.
    fn guard(&self, entry: &Entry, meter: Arc<Meter>) -> Result<(Library, Coverage)> {
        let source = self.input.join(&entry.path);
        let original = Input::at(&source).and_then(|input| input.read());
        let original = original.map_err(Error::in_library(&source))?;
        let paths = [&entry.path, &source].map(|path| path.to_string_lossy().into());
        let setting = Setting {
            paths: paths.into(),
            source,
            is_dependency: true,
            runtime_folder: self.runtimes.folder_for(&entry.path, self.options),
            links: LinkChanges::default(),
            meter,
        };
        let is_set_id = entry.metadata.mode() & files::SET_ID != 0;
        let guarded = match is_set_id && self.options.runtime_dir.is_none() {
            true => Err(Error::unsupported(
                "it is set-uid or set-gid, so it can load the runtime only from --runtime-dir",
            )),
            false => crate::guard(&original, self.options, setting),
        };
        let (fate, unchanged) = match guarded {
            Ok(guarded) => {
                fs::write(self.staging.join(&entry.path), guarded.bytes)
                    .map_err(Error::io("write", self.output.join(&entry.path)))?;
                self.runtimes.add(&entry.path, guarded.runtimes);
                (Fate::Guarded(guarded.summary.into()), Coverage::default())
            }
            Err(error @ Error::Io { .. }) => return Err(error),
            Err(why) => {
                self.copy(entry)?;
                let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
                let code =
                    (!name.starts_with(RUNTIME_PREFIX)).then(|| Coverage::of_unchanged(&original));
                (Fate::Copied(why.to_string()), code.unwrap_or_default())
            }
        };
        let source = entry.path.clone();
        Ok((Library { source, fate }, unchanged))
    }
}
