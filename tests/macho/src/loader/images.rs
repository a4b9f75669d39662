//! dyld's work: finding images, binding them to each other, and starting and ending them.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use weavec_test_macho::exports::{self, Definition, Export};
use weavec_test_macho::file::{Command, File, holds, lc};
use weavec_test_macho::fixups::{self, Import, Target, ordinal};

use super::shell::Shell;
use super::{host, machine, start, system, thread_locals};

const RUNTIME_NAME: &str = "/libweavec-rt-";

/// In load order, so the program is first.
static LOADED: Mutex<Vec<&'static Image>> = Mutex::new(Vec::new());

unsafe extern "C" {
    pub fn __cxa_atexit(function: usize, argument: usize, owner: usize) -> libc::c_int;
    fn __cxa_finalize(owner: usize);
}

pub struct Image {
    pub path: PathBuf,
    pub file: File<'static>,
    pub exports: BTreeMap<String, Export<'static>>,
    shell: Mutex<Option<Shell>>,
    slide: usize,
    /// By ordinal, from 1.
    libraries: OnceLock<Vec<Library>>,
    /// How often it has been opened and not closed.
    uses: AtomicUsize,
}

enum Library {
    Image(&'static Image),
    System,
    Missing,
    /// What the Darwin runtime exports. The Linux one stands in for it.
    Runtime(BTreeMap<String, Export<'static>>),
}

pub fn loaded() -> Vec<&'static Image> {
    LOADED.lock().expect("no thread panics").clone()
}

pub fn holding(address: usize) -> Option<&'static Image> {
    loaded().into_iter().find(|image| {
        let segment = image.file.segment_at(image.link_address(address));
        segment.is_some_and(|segment| segment.protection != 0)
    })
}

/// Loads an image and all that it needs, and runs their initialisers.
pub fn open(path: &Path) -> Result<&'static Image> {
    let mut new = Vec::new();
    let image = map(path, &mut new)?;
    for image in &new {
        (image.apply_fixups()).with_context(|| image.path.display().to_string())?;
        thread_locals::prepare(image)?;
        image.tell_runtime("__weavec_image_loaded")?;
    }
    new.iter().for_each(|image| image.initialise());
    Ok(image)
}

fn read(path: &Path) -> Result<File<'static>> {
    let file = || File::for_cpu(fs::read(path)?.leak(), machine::CPU);
    file().with_context(|| path.display().to_string())
}

/// Adds what it maps to `new`, each image after its libraries.
fn map(path: &Path, new: &mut Vec<&'static Image>) -> Result<&'static Image> {
    let path = fs::canonicalize(path).with_context(|| path.display().to_string())?;
    if let Some(image) = loaded().into_iter().find(|image| image.path == path) {
        image.uses.fetch_add(1, Relaxed);
        return Ok(image);
    }
    let file = read(&path)?;
    let shell = Shell::map(&file, descriptor(&file))?;
    let image: &Image = Box::leak(Box::new(Image {
        path,
        exports: exports::read(&file)?,
        file,
        slide: shell.slide,
        shell: Mutex::new(Some(shell)),
        libraries: OnceLock::new(),
        uses: AtomicUsize::new(1),
    }));
    LOADED.lock().expect("no thread panics").push(image);
    let library = |command: Command<'_>| {
        let name = command.path()?;
        if name.starts_with("/usr/lib/") {
            return Ok(Library::System);
        }
        let path = match image.find_file(name) {
            Err(_) if command.kind == lc::LOAD_WEAK_DYLIB => return Ok(Library::Missing),
            path => path?,
        };
        Ok(match name.contains(RUNTIME_NAME) {
            true => Library::Runtime(exports::read(&read(&path)?)?),
            false => Library::Image(map(&path, new)?),
        })
    };
    let libraries = image.file.all(lc::DEPENDENCIES).map(library);
    let libraries = libraries.collect::<Result<_>>()?;
    image.libraries.get_or_init(|| libraries);
    new.push(image);
    Ok(image)
}

fn descriptor(file: &File<'_>) -> Option<u64> {
    Some(file.segment("__WEAVEC_CONST")?.memory.start)
}

/// The first definition in any image, or else the system's.
pub fn find_anywhere(name: &str) -> Option<usize> {
    let in_images = loaded().into_iter().find_map(|image| image.export(name));
    in_images.or_else(|| system::find(name))
}

impl Image {
    pub fn locate(&self, link_address: u64) -> usize {
        self.slide.wrapping_add(link_address as usize)
    }

    pub fn header(&self) -> usize {
        self.locate(self.file.base())
    }

    pub fn link_address(&self, address: usize) -> u64 {
        address.wrapping_sub(self.slide) as u64
    }

    /// Where the sections of one type are mapped.
    pub fn sections(&self, holds: u8) -> impl Iterator<Item = Range<usize>> {
        let sections = self.file.sections().filter(move |it| it.holds == holds);
        sections.map(|it| self.locate(it.memory.start)..self.locate(it.memory.end))
    }

    /// The file that a load command, or a call of `dlopen`, in this image means by `name`.
    pub fn find_file(&self, name: &str) -> Result<PathBuf> {
        let program = loaded()[0];
        let expand = |name: &str, owner: &Self| {
            let (first, rest) = name.split_once('/').unwrap_or((name, ""));
            match first {
                "@loader_path" => owner.path.with_file_name("").join(rest),
                "@executable_path" => program.path.with_file_name("").join(rest),
                _ => PathBuf::from(name),
            }
        };
        let mut candidates = Vec::new();
        if let Some(rest) = (name.strip_prefix("@rpath/")).or((!name.contains('/')).then_some(name))
        {
            for owner in [self, program] {
                let folders = owner.file.paths(&[lc::RPATH])?;
                candidates.extend(
                    folders
                        .iter()
                        .map(|folder| expand(folder, owner).join(rest)),
                );
            }
        }
        candidates.push(expand(name, self));
        (candidates.into_iter().find(|path| path.exists())).with_context(|| format!("no {name}"))
    }

    pub fn export(&self, name: &str) -> Option<usize> {
        match self.exports.get(name)?.definition {
            Definition::Local(address) | Definition::Resolved(address, _) => {
                Some(self.locate(address))
            }
            Definition::Absolute(value) => Some(value as usize),
            Definition::Elsewhere(library, "") => self.find_in(library as i64, name),
            Definition::Elsewhere(library, other) => self.find_in(library as i64, other),
        }
    }

    fn library(&self, ordinal: i64) -> Option<&Library> {
        self.libraries.get()?.get((ordinal - 1) as usize)
    }

    fn find_in(&self, library: i64, name: &str) -> Option<usize> {
        match library {
            ordinal::SELF => self.export(name),
            ordinal::PROGRAM => loaded()[0].export(name),
            ordinal::FLAT | ordinal::WEAK => find_anywhere(name),
            _ => match self.library(library)? {
                Library::Image(image) => image.export(name),
                Library::System => system::find(name),
                Library::Missing => None,
                Library::Runtime(exports) => exports.get(name).and(host::find(&name[1..])),
            },
        }
    }

    fn bind(&self, import: Import<'_>) -> Result<usize> {
        let address = match self.find_in(import.ordinal, import.name) {
            Some(address) => address,
            None if import.may_be_missing => 0,
            None if matches!(self.library(import.ordinal), Some(Library::System)) => {
                system::untranslated(import.name)
            }
            None => bail!("nothing defines {}", import.name),
        };
        Ok(address.wrapping_add_signed(import.addend as isize))
    }

    fn apply_fixups(&self) -> Result<()> {
        for fixup in fixups::read(&self.file)? {
            let value = match fixup.target {
                Target::Local(address) => self.locate(address),
                Target::Import(import) => self.bind(import)?,
            };
            // SAFETY: the reader found it in a writable segment, of an image that has not started.
            unsafe { (self.locate(fixup.address) as *mut usize).write_unaligned(value) };
        }
        for segment in self.file.segments.iter().filter(|it| it.is_sealed) {
            let (start, end) = (
                self.locate(segment.memory.start),
                self.locate(segment.memory.end),
            );
            // SAFETY: the image asks for it.
            let status = unsafe { libc::mprotect(start as _, end - start, libc::PROT_READ) };
            ensure!(status == 0, std::io::Error::last_os_error());
        }
        Ok(())
    }

    /// Stands in for dyld's notices of images that come and go.
    fn tell_runtime(&self, entry: &str) -> Result<()> {
        let libraries = self.libraries.get().into_iter().flatten();
        let has_runtime = { libraries }.any(|it| matches!(it, Library::Runtime(_)));
        if let Some(descriptor) = descriptor(&self.file).filter(|_| has_runtime) {
            let entry = host::find(entry).context("the Linux runtime is not in LD_PRELOAD")?;
            // SAFETY: both entries take a descriptor.
            let entry = unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(entry) };
            entry(self.locate(descriptor));
        }
        Ok(())
    }

    fn initialise(&self) {
        let header = self.header();
        // SAFETY: the sections' types say what they hold, and their fixups are applied.
        unsafe {
            let pointers = |holds| {
                let places = self.sections(holds).flat_map(|it| it.step_by(8));
                places.map(|place| *(place as *const usize))
            };
            let offsets = self
                .sections(holds::INITIALISER_OFFSETS)
                .flat_map(|it| it.step_by(4));
            let by_offset = offsets.map(|place| header + *(place as *const u32) as usize);
            for initialiser in pointers(holds::INITIALISERS).chain(by_offset) {
                start::call(initialiser);
            }
            for terminator in pointers(holds::TERMINATORS) {
                __cxa_atexit(terminator, 0, header);
            }
        }
    }

    /// Unloads it after its last use. Its libraries stay.
    ///
    /// # Safety
    /// As for `dlclose`.
    pub unsafe fn close(&self) -> Result<()> {
        if self.uses.fetch_sub(1, Relaxed) > 1 {
            return Ok(());
        }
        // SAFETY: its exit handlers were registered under this address.
        unsafe { __cxa_finalize(self.header()) };
        self.tell_runtime("__weavec_image_unloading")?;
        (LOADED.lock().expect("no thread panics")).retain(|image| !std::ptr::eq(*image, self));
        if let Some(shell) = self.shell.lock().expect("no thread panics").take() {
            // SAFETY: as the caller promises.
            unsafe { shell.library.close() };
        }
        Ok(())
    }
}
