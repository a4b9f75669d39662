//! Guarded copies that a running system uses in place of its own files.
//!
//! Each file's copy depends on as little as it can, so that one copy of a library serves every
//! program. As in a bundle, the first file names all the copies, in load order.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rayon::prelude::*;

use super::search::{self, Addition, Host};
use super::{Image, LinkChanges, copy_names, system_fate};
use crate::error::{Error, Result};
use crate::{Format, Options, Setting, elf};

/// Keeps files by what they were made from.
pub trait Store: Sync {
    /// The absolute path of the file of this name that was put under `key`, if there is one.
    fn get(&self, key: &[&[u8]], name: &OsStr) -> io::Result<Option<PathBuf>>;

    fn put(&self, key: &[&[u8]], name: &OsStr, bytes: &[u8]) -> io::Result<PathBuf>;
}

#[derive(Default)]
pub struct StandIn {
    /// `None` if the file is rightly left for the dynamic loader to find.
    pub path: Option<PathBuf>,
    /// All the files in the store that it needs, with itself.
    pub stored: Vec<PathBuf>,
    /// Where it was looked for, and its libraries. A change at any of these paths may outdate it.
    pub consulted: Vec<PathBuf>,
    /// The libraries that it loads as they are, and why.
    pub unguarded: Vec<(PathBuf, String)>,
}

/// The stand-in for a program's path, or for what a host passes to `dlopen`.
pub fn stand_in(
    name: &OsStr,
    host: &Host,
    options: &Options,
    store: &dyn Store,
) -> Result<StandIn> {
    let Addition {
        images,
        consulted,
        held,
    } = search::load_order_in(host, name)?;
    let names = copy_names(&images);
    if names.first().is_none_or(|it| system_fate(it).is_some()) {
        return Ok(StandIn {
            path: held.into_values().next().filter(|_| images.is_empty()),
            consulted,
            ..StandIn::default()
        });
    }
    let root = images[0].input.read()?;
    let file = elf::File::parse(&root)?;
    file.ensure_supported()?;
    let runtime = elf::runtime::choose(file.instruction_set(), options.runtime.as_deref())?;
    let (key, name) = ([runtime.name.as_bytes()], runtime.name.as_ref());
    let runtime = match store.get(&key, name).map_err(Error::io("read", name))? {
        Some(path) => path,
        None => (store.put(&key, name, &runtime.bytes)).map_err(Error::io("store", name))?,
    };
    let mut copies = Copies {
        images: &images,
        names,
        left: BTreeMap::new(),
        held,
        runtime_folder: runtime.with_file_name(""),
        options,
        store,
    };
    let libraries = copies.of_libraries()?;
    let first_needed = (1..images.len()).map(|index| match libraries.get(&index) {
        Some(copy) => copy.into(),
        None if copies.left.contains_key(&index) => images[index].absolute_path().into(),
        None => copies.names[index].clone(),
    });
    let path = copies.of(0, first_needed.collect())?;
    let source = |index: usize| images[index].input.path.clone();
    Ok(StandIn {
        stored: (libraries.into_values().chain([runtime, path.clone()])).collect(),
        path: Some(path),
        consulted,
        unguarded: Vec::from_iter(copies.left.into_iter().map(|it| (source(it.0), it.1))),
    })
}

struct Copies<'a> {
    images: &'a [Image],
    names: Vec<OsString>,
    /// The libraries that get no copy, and why.
    left: BTreeMap<usize, String>,
    held: BTreeMap<OsString, PathBuf>,
    runtime_folder: PathBuf,
    options: &'a Options,
    store: &'a dyn Store,
}

impl Copies<'_> {
    fn has_copy(&self, index: usize) -> bool {
        index != 0 && system_fate(&self.names[index]).is_none() && !self.left.contains_key(&index)
    }

    /// The libraries with a copy that an image asks for by another name than the copy's.
    fn misnamed(&self, index: usize) -> impl Iterator<Item = (&OsString, usize)> {
        let image = &self.images[index];
        (image.links.needed.iter().zip(image.needs.iter().copied()))
            .filter(|&(asked, found)| self.has_copy(found) && *asked != self.names[found])
    }

    fn of_libraries(&mut self) -> Result<BTreeMap<usize, PathBuf>> {
        let wanted = (1..self.images.len()).into_par_iter();
        let wanted = wanted.filter(|&index| self.has_copy(index));
        let results: Vec<_> = wanted.map(|it| (it, self.of(it, Vec::new()))).collect();
        let (mut copies, mut refused) = (BTreeMap::new(), Vec::new());
        for (index, result) in results {
            match result {
                Ok(path) => _ = copies.insert(index, path),
                Err(error @ Error::Io { .. }) => return Err(error),
                Err(why) => refused.push((index, why.to_string())),
            }
        }
        if refused.is_empty() {
            return Ok(copies);
        }
        while let Some((index, why)) = refused.pop() {
            self.left.insert(index, why);
            // A copy would be loaded as well as the original.
            let why = "a library that is not guarded asks for the original";
            refused.extend(self.misnamed(index).map(|(_, found)| (found, why.into())));
        }
        self.of_libraries()
    }

    fn of(&self, index: usize, first_needed: Vec<OsString>) -> Result<PathBuf> {
        let image = &self.images[index];
        let is_program = index == 0 && image.names.is_empty();
        let (path, original) = (&image.input.path, image.absolute_path());
        // What `/proc/self/exe` or `dladdr` would have said.
        let seen = match is_program {
            true => fs::canonicalize(path).map_err(Error::io("read", path))?,
            false => path.clone(),
        };
        let mut links = LinkChanges {
            first_needed,
            // A plugin answers to its path, and to its soname if it has one.
            soname: (index != 0).then(|| self.names[index].clone()),
            original: (!is_program).then(|| original.into()),
            stands_in_for: Some(seen.into()),
            ..image.after_move(&self.runtime_folder)?
        };
        let renamed = self.misnamed(index);
        (links.renamed).extend(renamed.map(|(asked, it)| (asked.clone(), self.names[it].clone())));
        for asked in &image.links.needed {
            (links.renamed).extend(self.held.get(asked).map(|it| (asked.clone(), it.into())));
        }

        let bytes = image.input.read()?;
        let description = format!("{links:?} {:?}", self.runtime_folder);
        let key = [description.as_bytes(), path.as_os_str().as_bytes(), &bytes];
        let name = Path::new(path).file_name().unwrap_or_default();
        if let Some(copy) = self
            .store
            .get(&key, name)
            .map_err(Error::io("read", name))?
        {
            return Ok(copy);
        }
        let setting = Setting {
            source: path.clone(),
            paths: image.paths(),
            is_dependency: !is_program,
            runtime_folder: self.runtime_folder.clone(),
            links,
            meter: self.options.progress.expect(image.input.size),
        };
        let guarded = crate::guard(&bytes, self.options, setting)?;
        (self.store.put(&key, name, &guarded.bytes)).map_err(Error::io("store", name))
    }
}
