//! Where the runtime goes in a tree: once, in the deepest folder that holds all the binaries.
//!
//! Each binary names it by a path from its own folder. That fails for a file with names in several
//! folders, since `$ORIGIN` follows the name. Each of those folders gets a link to the runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::walk::{Entry, Kind};
use crate::error::{Error, Result};
use crate::runtime::Runtime;
use crate::summary::Note;
use crate::{Options, files, job};

pub struct Runtimes {
    home: PathBuf,
    /// The files with names in several folders, and those folders.
    scattered: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    /// By name, with the folders that need a link to it.
    needed: Mutex<BTreeMap<String, (Runtime, BTreeSet<PathBuf>)>>,
}

fn folder_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(path).into()
}

impl Runtimes {
    pub fn new(top: &Path, entries: &[Entry], options: &Options) -> Self {
        let binaries = entries.iter().filter(|it| it.kind == Kind::Binary);
        let mut folders = BTreeMap::from_iter(binaries.map(|it| {
            let own = BTreeSet::from([folder_of(&it.path)]);
            (files::identity(&it.metadata), (&it.path, own))
        }));
        for entry in entries {
            // The kernel follows a symbolic link to a program.
            let is_library = entry.path.to_string_lossy().contains(".so");
            if (matches!(entry.kind, Kind::HardLink(_)) || entry.kind == Kind::Link && is_library)
                && let Ok(target) = fs::metadata(top.join(&entry.path))
                && let Some((_, names)) = folders.get_mut(&files::identity(&target))
            {
                names.insert(folder_of(&entry.path));
            }
        }
        let all = folders.values().flat_map(|(_, names)| names).cloned();
        let shared = |one: PathBuf, other: PathBuf| {
            let pairs = one.iter().zip(&other);
            PathBuf::from_iter(pairs.take_while(|(a, b)| a == b).map(|(name, _)| name))
        };
        Self {
            home: all.reduce(shared).unwrap_or_default(),
            scattered: (folders.into_values())
                .filter(|(_, names)| names.len() > 1 && options.runtime_dir.is_none())
                .map(|(path, names)| (path.clone(), names))
                .collect(),
            needed: Mutex::default(),
        }
    }

    /// Where the binary at `path` is to look for its runtime.
    pub fn folder_for(&self, path: &Path, options: &Options) -> PathBuf {
        match &options.runtime_dir {
            Some(folder) => folder.clone(),
            None if self.scattered.contains_key(path) => PathBuf::new(),
            None => self.way_home(&folder_of(path)),
        }
    }

    fn way_home(&self, folder: &Path) -> PathBuf {
        let steps = folder.iter().skip(self.home.iter().count());
        steps.map(|_| "..").collect()
    }

    pub fn add(&self, binary: &Path, runtimes: Vec<Runtime>) {
        let mut needed = self.needed.lock().expect("nothing panics while it is held");
        for runtime in runtimes {
            let (_, links) = (needed.entry(runtime.name.clone())).or_insert((runtime, [].into()));
            links.extend(self.scattered.get(binary).into_iter().flatten().cloned());
        }
    }

    /// Writes them into `staging`, which will become `output`.
    pub fn write(&self, staging: &Path, output: &Path, options: &Options) -> Result<Vec<Note>> {
        let needed = self.needed.lock().expect("nothing panics while it is held");
        let mut notes = Vec::new();
        for (name, (runtime, links)) in needed.iter() {
            // An earlier run may have left the same runtime there.
            let vacant = |folder: &Path| {
                Some(staging.join(folder).join(name)).filter(|it| it.symlink_metadata().is_err())
            };
            let path = output.join(&self.home).join(name);
            let failure = Error::io("write", &path);
            if let Some(place) = vacant(&self.home) {
                files::write(&place, &runtime.bytes, Runtime::MODE).map_err(&failure)?;
            }
            for folder in links {
                if let Some(place) = vacant(folder) {
                    symlink(self.way_home(folder).join(name), place).map_err(&failure)?;
                }
            }
            let written = || Note::new("runtime", crate::shown(&path));
            notes.push(job::installation_note(&path, options).unwrap_or_else(written));
        }
        Ok(notes)
    }
}
