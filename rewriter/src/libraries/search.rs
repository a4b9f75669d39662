//! Finds the libraries that a file loads at start-up, by the rules of glibc's dynamic loader.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use weavec_loader::paths::ORIGIN;

use super::system::System;
use super::{LinkChanges, Links, SearchPath, dyld, tokens};
use crate::Format;
use crate::error::{Error, Result, shown};
use crate::files::{self, Input};
use crate::program::InstructionSet;
use crate::{elf, macho};

pub struct Image {
    pub input: Input,
    pub links: Links,
    instruction_set: InstructionSet,
    /// What `$ORIGIN` stands for in it.
    pub origin: PathBuf,
    /// The names that it was asked for by.
    pub names: Vec<OsString>,
    /// The image that each of `links.needed` is, once they have been found.
    pub needs: Vec<usize>,
    /// The image that first asked for it.
    pub(super) loader: Option<usize>,
    /// In the first image: the libraries that are loaded from elsewhere or not at all, and why.
    pub(super) not_followed: BTreeMap<PathBuf, &'static str>,
}

impl Image {
    pub fn open(path: &Path) -> Result<Self> {
        let input = Input::at(path)?;
        let bytes = input.read()?;
        let (links, instruction_set) = match macho::is_macho(&bytes) {
            true => macho::links(&bytes)?,
            false => elf::File::parse(&bytes).map(|it| (it.links(), it.instruction_set()))?,
        };
        // The kernel follows links to a program, and dyld to anything. Under glibc a library keeps
        // the name that it was found by.
        let seen = match links.is_executable || links.dyld.is_some() {
            true => fs::canonicalize(path).map_err(Error::io("read", path))?,
            false => path.into(),
        };
        Ok(Self {
            origin: files::folder_of(&seen).map_err(Error::io("read", path))?,
            input,
            links,
            instruction_set,
            names: Vec::new(),
            needs: Vec::new(),
            loader: None,
            not_followed: BTreeMap::new(),
        })
    }

    /// The changes that let it find the same libraries from the folder `home`.
    pub fn after_move(&self, home: &Path) -> Result<LinkChanges> {
        match self.links.dyld {
            Some(_) => Ok(dyld::after_move(self, home)),
            None => tokens::after_move(&self.links, &self.origin, home),
        }
    }

    pub fn absolute_path(&self) -> PathBuf {
        let real = self
            .links
            .dyld
            .as_ref()
            .and_then(|_| fs::canonicalize(&self.input.path).ok());
        real.unwrap_or_else(|| {
            self.origin
                .join(self.input.path.file_name().unwrap_or_default())
        })
    }

    /// The names and paths that a user may know it by.
    pub fn paths(&self) -> Vec<String> {
        let paths = [self.input.path.clone(), self.absolute_path()].into_iter();
        let names = self.names.iter().chain(&self.links.soname);
        (paths.chain(fs::canonicalize(&self.input.path)))
            .chain(names.map(PathBuf::from))
            .map(|path| path.to_string_lossy().into())
            .collect()
    }

    fn answers_to(&self, name: &OsString) -> bool {
        self.names.contains(name) || self.links.soname.as_ref() == Some(name)
    }
}

/// `root` and all that it needs, breadth first, which is the order that symbols are looked up in.
pub fn load_order(root: Image, sysroot: Option<&Path>) -> Result<Vec<Image>> {
    if let Some(sysroot) = sysroot {
        fs::read_dir(sysroot).map_err(Error::io("read", sysroot))?;
    }
    if root.links.dyld.is_some() {
        return dyld::load_order(root, sysroot);
    }
    let mut search = Search::new(vec![root], sysroot);
    search.complete(0)?;
    Ok(search.images)
}

/// A process that is about to run a program or to open a library.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub working_folder: PathBuf,
    pub library_path: OsString,
    /// The program, and then the library that calls `dlopen`, if one does. Empty to run a program.
    pub callers: Vec<PathBuf>,
    pub loaded: Vec<Loaded>,
}

/// A library that a process holds.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub original: PathBuf,
    pub soname: OsString,
    /// The original, or its copy.
    pub path: PathBuf,
}

/// What a name would add to a process.
pub struct Addition {
    /// In load order.
    pub images: Vec<Image>,
    /// Every path that had a say.
    pub consulted: Vec<PathBuf>,
    /// The names that lead to a file that the process holds under another, and its path.
    pub held: BTreeMap<OsString, PathBuf>,
}

pub fn load_order_in(host: &Host, name: &OsStr) -> Result<Addition> {
    let first = host.callers.len();
    let known = match first {
        0 => vec![host.working_folder.join(name)],
        _ => host.callers.clone(),
    };
    let open = |(index, path): (usize, &PathBuf)| {
        let loader = index.checked_sub(1);
        Image::open(path).map(|image| Image { loader, ..image })
    };
    let images = known.iter().enumerate().map(open).collect::<Result<_>>()?;
    let mut search = Search::new(images, None);
    search.system.library_path = host.library_path.clone();
    search.host = host.clone();
    search.consulted = [known, vec![super::system::CACHE.into()]].concat();
    match first.checked_sub(1).map(|caller| search.load(caller, name)) {
        Some(Err(Error::MissingLibrary { .. })) | Some(Ok(_)) | None => search.complete(first)?,
        Some(Err(error)) => return Err(error),
    }
    let mut images = search.images.split_off(first);
    for found in images.iter_mut().flat_map(|image| &mut image.needs) {
        *found = found.saturating_sub(first);
    }
    Ok(Addition {
        images,
        consulted: search.consulted,
        held: search.held,
    })
}

struct Search {
    system: System,
    images: Vec<Image>,
    host: Host,
    consulted: Vec<PathBuf>,
    held: BTreeMap<OsString, PathBuf>,
}

impl Search {
    fn new(images: Vec<Image>, sysroot: Option<&Path>) -> Self {
        let (root, interpreter) = (&images[0], images[0].links.interpreter.as_deref());
        Self {
            system: System::new(root.instruction_set, interpreter, sysroot),
            images,
            host: Host::default(),
            consulted: Vec::new(),
            held: BTreeMap::new(),
        }
    }

    /// Finds what the images from `next` on need.
    fn complete(&mut self, mut next: usize) -> Result<()> {
        while let Some(image) = self.images.get(next) {
            for name in image.links.needed.clone() {
                let found = self.load(next, &name)?;
                self.images[next].needs.push(found);
            }
            next += 1;
        }
        Ok(())
    }

    /// A library that the host holds counts as the first image.
    fn load(&mut self, loader: usize, name: &OsStr) -> Result<usize> {
        let name = self.expand(name, &self.images[loader]);
        let own = self.images[0].instruction_set;
        if let Some(loaded) = self.images.iter().position(|it| it.answers_to(&name)) {
            return Ok(loaded);
        }
        if self.host.loaded.iter().any(|it| it.soname == name) {
            return Ok(0);
        }
        let path = (self.places(loader, &name).into_iter())
            .inspect(|place| self.consulted.push(place.clone()))
            .map(|place| self.host.working_folder.join(place))
            .find(|path| is_candidate(path, own))
            .ok_or_else(|| Error::MissingLibrary {
                name: shown(&name),
                needed_by: shown(&self.images[loader].input.path),
            })?;
        let image = Image::open(&path).map_err(Error::in_library(&path))?;
        let is_same = |path| Input::at(path).is_ok_and(|it| it.identity == image.input.identity);
        if let Some(held) = self.host.loaded.iter().find(|it| is_same(&it.original)) {
            self.held.insert(name, held.path.clone());
            return Ok(0);
        }
        Ok(add(&mut self.images, image, loader, name))
    }

    /// Where to look, in order.
    fn places(&self, loader: usize, name: &OsStr) -> Vec<PathBuf> {
        if name.as_bytes().contains(&b'/') {
            return vec![name.into()];
        }
        let (system, loader) = (&self.system, &self.images[loader]);
        let listed = |list: &OsStr, separators: &[u8], owner: &Image| -> Vec<PathBuf> {
            tokens::split(list, separators)
                .flat_map(|folder| system.places_in(self.expand(folder, owner).as_ref(), name))
                .collect()
        };
        let mut places = listed(&system.library_path, b":;", &self.images[0]);
        if let Some(SearchPath::Runpath(list)) = &loader.links.search_path {
            places.extend(listed(list, b":", loader));
        } else {
            let owners = std::iter::successors(Some(loader), |it| Some(&self.images[it.loader?]));
            let inherited = owners.flat_map(|owner| match &owner.links.search_path {
                Some(SearchPath::Rpath(list)) => listed(list, b":", owner),
                _ => Vec::new(),
            });
            places.splice(..0, inherited);
        }
        let defaults = &system.default_folders;
        let in_defaults = defaults.iter().flat_map(|it| system.places_in(it, name));
        let is_shunned = |path: &PathBuf| {
            loader.links.shuns_default_folders && defaults.iter().any(|it| path.starts_with(it))
        };
        let last = system.cached(name).into_iter().chain(in_defaults);
        places.extend(last.filter(|path| !is_shunned(path)));
        places
    }

    fn expand(&self, text: &OsStr, owner: &Image) -> OsString {
        let values = [
            (ORIGIN, owner.origin.as_os_str()),
            ("LIB", self.system.lib.as_os_str()),
            ("PLATFORM", self.system.platform.as_ref()),
        ];
        tokens::expand(self.system.inside(text.as_ref()).as_os_str(), &values)
    }
}

/// The index of the image that `loader` asked for by `name`, which may be there already.
pub(super) fn add(images: &mut Vec<Image>, image: Image, loader: usize, name: OsString) -> usize {
    let same = (images.iter()).position(|it| it.input.identity == image.input.identity);
    let index = same.unwrap_or_else(|| {
        let loader = Some(loader);
        images.push(Image { loader, ..image });
        images.len() - 1
    });
    images[index].names.push(name);
    index
}

/// Whether the search ends here, with a library or with an error.
fn is_candidate(path: &Path, own: InstructionSet) -> bool {
    let mut head = Vec::new();
    path.is_file()
        && (File::open(path).and_then(|file| file.take(64).read_to_end(&mut head))).is_ok()
        && !elf::is_for_another_machine(&head, own)
}
