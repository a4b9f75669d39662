//! Finds the libraries that a Mach-O file loads, by dyld's rules, and keeps its paths true.
//!
//! Each import names its library, so there is no order of lookup to keep. A file loads a copy
//! simply by having that copy's path.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Image, LinkChanges};
use crate::error::{Error, Result, shown};

pub const LOADER: &str = "@loader_path";
const EXECUTABLE: &str = "@executable_path";
const SEARCHED: &str = "@rpath";

/// `root` and all that it needs, less what each image is left to find for itself.
pub fn load_order(root: Image, sysroot: Option<&Path>) -> Result<Vec<Image>> {
    let mut search = Search {
        images: vec![root],
        sysroot,
    };
    let mut next = 0;
    while let Some(image) = search.images.get_mut(next) {
        for name in std::mem::take(&mut image.links.needed) {
            match search.load(next, &name)? {
                Ok(found) => {
                    search.images[next].links.needed.push(name);
                    search.images[next].needs.push(found);
                }
                Err(why) => _ = search.images[0].not_followed.insert(name.into(), why),
            }
        }
        next += 1;
    }
    Ok(search.images)
}

struct Search<'a> {
    images: Vec<Image>,
    sysroot: Option<&'a Path>,
}

impl Search<'_> {
    /// The library's index, or why it is rightly not found.
    fn load(&mut self, loader: usize, name: &OsString) -> Result<Result<usize, &'static str>> {
        let (path, root) = (Path::new(name), &self.images[0]);
        let is_searched = path.starts_with(SEARCHED);
        let loaded = (self.images.iter()).position(|it| it.links.soname.as_ref() == Some(name));
        if let Some(loaded) = loaded.filter(|_| is_searched) {
            return Ok(Ok(loaded));
        }
        let places = self.places(loader, path);
        let files = places.iter().filter(|it| !is_system(it) && it.is_file());
        let opened = Vec::from_iter(files.map(|it| Image::open(it).map_err(Error::in_library(it))));
        // dyld passes over what it cannot load.
        let (opened, failed): (Vec<_>, Vec<_>) = opened.into_iter().partition(Result::is_ok);
        let usable = opened.into_iter().flatten().find(|it| can_join(it, root));
        let Some(image) = usable else {
            let owner = &self.images[loader];
            return if places.iter().any(|it| is_system(it)) {
                Ok(Err("it is part of macOS, whose calls the runtime guards"))
            } else if owner.links.dyld.iter().any(|it| it.optional.contains(name)) {
                Ok(Err("it is optional, and was not found"))
            } else if let Some(error) = failed.into_iter().find_map(Result::err) {
                Err(error)
            } else if !root.links.is_executable && (is_searched || path.starts_with(EXECUTABLE)) {
                Ok(Err(
                    "only the program that loads this file can say where it is",
                ))
            } else {
                Err(Error::unsupported(format!(
                    "cannot find {}, which {} needs; --sysroot names the root of another system",
                    shown(name),
                    shown(&owner.input.path),
                )))
            };
        };
        Ok(Ok(super::search::add(
            &mut self.images,
            image,
            loader,
            name.clone(),
        )))
    }

    /// Where to look, in order.
    fn places(&self, loader: usize, path: &Path) -> Vec<PathBuf> {
        let (root, loader) = (&self.images[0], &self.images[loader]);
        let expand = |path: &Path, owner: &Image| {
            let from_root = || {
                path.strip_prefix(EXECUTABLE)
                    .ok()
                    .filter(|_| root.links.is_executable)
            };
            match (path.strip_prefix(LOADER), from_root()) {
                (Ok(rest), _) => owner.origin.join(rest),
                (_, Some(rest)) => root.origin.join(rest),
                _ => match (self.sysroot, path.strip_prefix("/")) {
                    (Some(sysroot), Ok(rest)) if !is_system(path) => sysroot.join(rest),
                    _ => path.into(),
                },
            }
        };
        let Ok(rest) = path.strip_prefix(SEARCHED) else {
            return vec![expand(path, loader)];
        };
        let owners = std::iter::successors(Some(loader), |it| Some(&self.images[it.loader?]));
        let folders = owners.flat_map(|owner| rpaths(owner).iter().map(move |it| (it, owner)));
        folders
            .map(|(folder, owner)| expand(&Path::new(folder).join(rest), owner))
            .collect()
    }
}

/// What lies there comes from the shared cache, and is no file.
fn is_system(path: &Path) -> bool {
    path.starts_with("/usr/lib") || path.starts_with("/System")
}

/// dyld passes over a file that is for another architecture.
fn can_join(library: &Image, root: &Image) -> bool {
    (library.links.dyld.iter().zip(&root.links.dyld)).any(|(own, wanted)| {
        own.instruction_sets
            .iter()
            .any(|it| wanted.instruction_sets.contains(it))
    })
}

fn rpaths(image: &Image) -> &[OsString] {
    image.links.dyld.as_ref().map_or(&[], |it| &it.rpaths)
}

/// The changes that let an image find the same libraries from the folder `home`.
///
/// What lies beside the new file comes first, so that guarded copies put there are used.
pub fn after_move(image: &Image, home: &Path) -> LinkChanges {
    let from = |folder: &Path, path: &OsStr| {
        let own = [LOADER, EXECUTABLE]
            .into_iter()
            .take(1 + usize::from(image.links.is_executable));
        let rest = own
            .into_iter()
            .find_map(|it| Path::new(path).strip_prefix(it).ok())?;
        Some(PathBuf::from_iter(
            folder.components().chain(rest.components()),
        ))
    };
    let mut changes = LinkChanges::default();
    for name in &image.links.needed {
        let old =
            from(&image.origin, name).filter(|_| !from(home, name).is_some_and(|it| it.is_file()));
        changes
            .renamed
            .extend(old.map(|old| (name.clone(), old.into())));
    }
    for folder in rpaths(image) {
        // dyld refuses a file that has one folder twice.
        let is_new = |old: &OsString| {
            !(rpaths(image).iter().chain(changes.former_rpaths.values())).any(|it| it == old)
        };
        let old = from(&image.origin, folder)
            .map(OsString::from)
            .filter(is_new);
        changes
            .former_rpaths
            .extend(old.map(|old| (folder.clone(), old)));
    }
    changes
}
