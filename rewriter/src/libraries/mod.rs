//! Guards a file's dependencies, and makes it load their copies.
//!
//! The guarded file names every library that it needs, directly or not, in the order that the
//! dynamic loader would have reached them. So the order of symbol lookup stays, and each copy is
//! loaded before anything asks for it by name. Those requests, symbol versions and later calls of
//! `dlopen` then find the copy by its soname.

mod dyld;
mod links;
mod search;
mod stand_in;
mod system;
pub mod tokens;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use links::{DyldLinks, LinkChanges, Links, SearchPath};
pub use search::{Host, Image, Loaded, load_order};
pub use stand_in::{StandIn, Store, stand_in};

use crate::error::{Error, Result, shown};
use crate::files::Folder;
use crate::{Options, RUNTIME_PREFIX, Setting, Summary};

/// These work only with the dynamic loader that they were built with, so they are never copied.
const GLIBC: [&str; 19] = [
    "ld-linux-aarch64.so.1",
    "ld-linux-x86-64.so.2",
    "libBrokenLocale.so.1",
    "libanl.so.1",
    "libc.so.6",
    "libc_malloc_debug.so.0",
    "libdl.so.2",
    "libm.so.6",
    "libmvec.so.1",
    "libnsl.so.1",
    "libnss_compat.so.2",
    "libnss_dns.so.2",
    "libnss_files.so.2",
    "libnss_hesiod.so.2",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libthread_db.so.1",
    "libutil.so.1",
];

/// What became of one dependency.
pub struct Library {
    pub source: PathBuf,
    pub fate: Fate,
}

pub enum Fate {
    Guarded(Box<Summary>),
    Glibc,
    /// The runtime of a library that was guarded before.
    Runtime,
    /// It cannot be guarded, for this reason.
    Copied(String),
    /// It cannot be guarded, and a plain copy would not work.
    Left(String),
}

impl fmt::Display for Library {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "  library   {} ", shown(&self.source))?;
        match &self.fate {
            Fate::Guarded(summary) => writeln!(out, "{}", summary.in_one_line()),
            Fate::Glibc => writeln!(out, "is part of glibc, and left to the call guards"),
            Fate::Runtime => writeln!(out, "is the runtime of a library that was guarded before"),
            Fate::Copied(why) => writeln!(out, "is copied unchanged: {why}"),
            Fate::Left(why) => writeln!(out, "is left where it is: {why}"),
        }
    }
}

/// For each image, the soname and file name of its copy.
fn copy_names(images: &[Image]) -> Vec<OsString> {
    let mut names: Vec<OsString> = Vec::new();
    for (index, image) in images.iter().enumerate() {
        let known = image.links.soname.iter().chain(&image.names);
        let mut name = (known.filter_map(|name| Path::new(name).file_name()).next())
            .unwrap_or_default()
            .to_owned();
        while names.contains(&name) {
            name.push(format!(".{index}"));
        }
        names.push(name);
    }
    names
}

/// `None` unless a library of this name is never copied.
fn system_fate(name: &OsStr) -> Option<Fate> {
    if GLIBC.iter().any(|own| name == *own) {
        return Some(Fate::Glibc);
    }
    (name.as_bytes().starts_with(RUNTIME_PREFIX.as_bytes())).then_some(Fate::Runtime)
}

/// A file and its dependencies, in load order.
pub struct Bundle<'a> {
    images: &'a [Image],
    names: Vec<OsString>,
    /// The libraries that stay where they are, and why.
    left: BTreeMap<usize, String>,
    folder: &'a Folder,
}

impl<'a> Bundle<'a> {
    pub fn new(images: &'a [Image], folder: &'a Folder) -> Self {
        Self {
            images,
            names: copy_names(images),
            left: BTreeMap::new(),
            folder,
        }
    }

    /// Stages the copies in the folder.
    pub fn guard_libraries(&mut self, options: &Options) -> Result<Vec<Library>> {
        let guard = |index: usize| {
            let source = &self.images[index].input.path;
            Ok(Library {
                source: source.clone(),
                fate: (self.guard(index, options)).map_err(Error::in_library(source))?,
            })
        };
        // Collected first, so that the error shown does not depend on timing.
        let all: Vec<_> = (1..self.images.len()).into_par_iter().map(guard).collect();
        let mut libraries = all.into_iter().collect::<Result<Vec<_>>>()?;

        let mut is_stale = false;
        for (index, library) in (1..).zip(&libraries) {
            if let Fate::Left(why) = &library.fate {
                is_stale |= self.leave(index, why);
            }
        }
        if is_stale {
            self.folder.unstage()?;
            return self.guard_libraries(options);
        }
        libraries.extend(
            self.images[0]
                .not_followed
                .iter()
                .map(|(name, &why)| Library {
                    source: name.clone(),
                    fate: Fate::Left(why.into()),
                }),
        );
        Ok(libraries)
    }

    /// Whether copies were made on the belief that this library would have one.
    fn leave(&mut self, index: usize, why: &str) -> bool {
        if self.left.contains_key(&index) {
            return false;
        }
        self.left.insert(index, why.into());
        let image = &self.images[index];
        let mut is_stale = image.names.iter().any(|name| *name != self.names[index]);
        for (asked, &found) in image.links.needed.iter().zip(&image.needs) {
            if found != 0 && *asked != self.names[found] && self.not_copied(found).is_none() {
                // A copy would be loaded as well as the original.
                self.leave(found, "a library that is left asks for the original");
                is_stale = true;
            }
        }
        is_stale
    }

    fn not_copied(&self, index: usize) -> Option<Fate> {
        system_fate(&self.names[index]).or_else(|| self.left.get(&index).cloned().map(Fate::Left))
    }

    fn guard(&self, index: usize, options: &Options) -> Result<Fate> {
        let (image, name) = (&self.images[index], &self.names[index]);
        if let Some(fate) = self.not_copied(index) {
            return Ok(fate);
        }
        let changes = self.changes(index, self.folder.path())?;
        let works_unchanged = changes.search_path.is_none()
            && changes.former_origin.is_none()
            && changes.renamed.is_empty()
            && image.links.soname.as_ref() == Some(name);
        let setting = Setting {
            source: image.input.path.clone(),
            paths: image.paths(),
            is_dependency: true,
            runtime_folder: options.runtime_dir.clone().unwrap_or("..".into()),
            meter: options.progress.expect(image.input.size),
            links: LinkChanges {
                soname: Some(name.clone()),
                original: Some(image.absolute_path().into()),
                ..changes
            },
        };
        let original = image.input.read()?;
        let (bytes, fate) = match crate::guard(&original, options, setting) {
            Ok(guarded) => (guarded.bytes, Fate::Guarded(guarded.summary.into())),
            Err(why) if works_unchanged => (original, Fate::Copied(why.to_string())),
            Err(why) => return Ok(Fate::Left(why.to_string())),
        };
        self.folder.stage(name, &bytes, image.input.mode)?;
        Ok(fate)
    }

    /// What makes the first image, once it is in `home`, load the copies.
    pub fn changes_to_root(&self, home: &Path) -> Result<LinkChanges> {
        let links = &self.images[0].links;
        let folder = Path::new("$ORIGIN").join(self.folder.name());
        let mut changes = self.changes(0, home)?;
        if links.dyld.is_some() {
            return Ok(changes);
        }
        for (index, image) in self.images.iter().enumerate().skip(1) {
            let name = &self.names[index];
            changes.first_needed.push(match self.not_copied(index) {
                Some(Fate::Runtime) => continue,
                Some(Fate::Left(_)) => image.absolute_path().into(),
                None if links.is_executable => folder.join(name).into(),
                _ => name.clone(),
            });
        }
        // A library asks by name, since its host may hold the original, and two would clash.
        if !links.is_executable {
            let before = |list: &OsStr| {
                let folders = [folder.as_os_str()]
                    .into_iter()
                    .chain(tokens::split(list, b":"));
                Vec::from_iter(folders).join(OsStr::new(":"))
            };
            let old = changes.search_path.as_ref().or(links.search_path.as_ref());
            changes.search_path = Some(match old {
                // An `Rpath` would change which plugins it finds.
                Some(SearchPath::Runpath(list)) if links.calls_dlopen => {
                    SearchPath::Runpath(before(list))
                }
                Some(SearchPath::Runpath(list) | SearchPath::Rpath(list)) => {
                    SearchPath::Rpath(before(list))
                }
                None => SearchPath::Rpath(folder.into()),
            });
        }
        Ok(changes)
    }

    /// What makes an image, once it is in `home`, ask for each library by its copy's name.
    fn changes(&self, index: usize, home: &Path) -> Result<LinkChanges> {
        let image = &self.images[index];
        let mut changes = image.after_move(home)?;
        for (asked, &found) in image.links.needed.iter().zip(&image.needs) {
            if image.links.dyld.is_some() {
                let mut path = self.dyld_path(index, found).into_os_string();
                // dyld refuses a file that names one path twice.
                while changes
                    .renamed
                    .iter()
                    .any(|it| it.0 != asked && *it.1 == path)
                {
                    let slash = path.as_bytes().iter().rposition(|&it| it == b'/');
                    let (folder, name) = path.as_bytes().split_at(slash.unwrap_or(0));
                    path = OsStr::from_bytes(&[folder, b"/.", name].concat()).into();
                }
                changes.renamed.insert(asked.clone(), path);
            } else if found != 0 && *asked != self.names[found] && !self.left.contains_key(&found) {
                (changes.renamed).insert(asked.clone(), self.names[found].clone());
            }
        }
        Ok(changes)
    }

    /// The path by which one Mach-O image loads another, or its copy.
    fn dyld_path(&self, loader: usize, found: usize) -> PathBuf {
        let (beside, folder) = (Path::new(dyld::LOADER), Path::new(self.folder.name()));
        match (loader, found) {
            (_, 0) => beside.join("..").join(folder.with_extension("")),
            _ if self.not_copied(found).is_some() => self.images[found].absolute_path(),
            (0, _) => beside.join(folder).join(&self.names[found]),
            _ => beside.join(&self.names[found]),
        }
    }
}
