//! Finds the files that hold an image's symbols and DWARF, where gdb looks for them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::SectionId;
use object::{LittleEndian, Object, ObjectSection, SectionKind};
use rayon::prelude::*;

use super::File;
use crate::debug::{DebugInfo, Sections};
use crate::error::{Error, Result, shown};
use crate::files::Input;

pub(super) type Elf<'a> = object::read::elf::ElfFile64<'a, LittleEndian>;

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// The others are not worth decompressing.
const NEEDED_SECTIONS: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTypes,
];

#[derive(Default)]
pub struct DebugFiles {
    /// `None` if the image has to speak for itself.
    separate: Option<Vec<u8>>,
    /// The file into which `dwz` moved what several debug files had in common.
    shared: Option<Vec<u8>>,
}

/// A file's path and contents.
type Found = (PathBuf, Vec<u8>);

impl DebugFiles {
    /// For the image that was read from `path`.
    pub fn find(file: &File, path: &Path) -> Self {
        let Ok(image) = Elf::parse(file.data) else {
            return Self::default();
        };
        let search = || {
            let id = image.build_id().ok().flatten();
            (id.and_then(|id| with_build_id(id, None))).or_else(|| by_link(&image, path))
        };
        match (!image.has_debug_symbols()).then(search).flatten() {
            Some(found) => Self::in_separate(found),
            None => Self::within(file, path),
        }
    }

    /// Only what the image itself holds.
    pub fn within(file: &File, path: &Path) -> Self {
        Self {
            separate: None,
            shared: shared_file(file.data, path),
        }
    }

    /// For a file that the user named.
    pub fn given(file: &File, path: &Path) -> Result<Self> {
        let refusal = |why| Error::Unsupported(format!("--debug-file {} {why}", shown(path)));
        let bytes = match Input::at(path) {
            Err(Error::Unsupported(_)) => return Err(refusal("is not a regular file")),
            input => input?.read()?,
        };
        let debug = Elf::parse(&*bytes).map_err(|_| refusal("is not a sound 64-bit ELF file"))?;
        let image = Elf::parse(file.data).ok();
        match image.and_then(|image| is_same_build(&image, &debug)) {
            Some(true) if debug.has_debug_symbols() || debug.symbol_table().is_some() => {
                Ok(Self::in_separate((path.into(), bytes)))
            }
            Some(true) => Err(refusal("holds neither symbols nor DWARF")),
            Some(false) => Err(refusal("belongs to another build")),
            None => Err(refusal(
                "may belong to another build: there is no build id, debug link or code to compare",
            )),
        }
    }

    fn in_separate((path, bytes): Found) -> Self {
        Self {
            shared: shared_file(&bytes, &path),
            separate: Some(bytes),
        }
    }

    pub(super) fn separate(&self) -> Option<&[u8]> {
        self.separate.as_deref()
    }

    pub(super) fn shared(&self) -> Option<&[u8]> {
        self.shared.as_deref()
    }

    pub(super) fn read(&self, file: &File) -> DebugInfo {
        let (own, shared) = rayon::join(
            || sections(self.separate.as_deref().unwrap_or(file.data)),
            || self.shared.as_deref().and_then(sections),
        );
        let read = |own| DebugInfo::read(&own, shared.as_ref(), &file.machine.convention);
        own.map(read).unwrap_or_default()
    }
}

pub(super) fn sections(bytes: &[u8]) -> Option<Sections<'_>> {
    let file = Elf::parse(bytes).ok()?;
    let contents = |id: SectionId| {
        let section = file.section_by_name(id.name())?;
        Some((id, section.uncompressed_data().ok()?))
    };
    let mut all: HashMap<_, Cow<[u8]>> =
        (NEEDED_SECTIONS.into_par_iter().filter_map(contents)).collect();
    Sections::load(|id| Ok::<_, Infallible>(all.remove(&id).unwrap_or_default())).ok()
}

/// `None` if nothing tells.
fn is_same_build(image: &Elf, debug: &Elf) -> Option<bool> {
    if let (Ok(Some(own)), Ok(Some(other))) = (image.build_id(), debug.build_id()) {
        return Some(own == other);
    }
    let checksum = image.gnu_debuglink().ok().flatten().map(|link| link.1);
    if checksum.is_some_and(|it| it == crc32fast::hash(debug.data())) {
        return Some(true);
    }
    let code = loaded_contents(debug);
    let has_code = debug.sections().any(|it| it.kind() == SectionKind::Text);
    if has_code && !loaded_contents(image).is_empty() {
        return Some(code == loaded_contents(image));
    }
    checksum.map(|_| false)
}

fn loaded_contents<'a>(file: &Elf<'a>) -> Vec<(u64, u64, &'a [u8])> {
    (file.sections().filter(|it| it.address() != 0))
        .map(|it| (it.address(), it.size(), it.data().unwrap_or_default()))
        .collect()
}

fn by_link(image: &Elf, path: &Path) -> Option<Found> {
    let (name, checksum) = image.gnu_debuglink().ok()??;
    let (name, folder) = (OsStr::from_bytes(name), real_folder(path)?);
    let under_root = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").ok()?);
    let folders = [folder.clone(), folder.join(".debug"), under_root];
    (folders.iter().filter_map(|folder| open(folder.join(name))))
        .find(|(_, bytes)| crc32fast::hash(bytes) == checksum)
}

/// The supplementary file that the one at `path` names.
fn shared_file(bytes: &[u8], path: &Path) -> Option<Vec<u8>> {
    let (name, id) = Elf::parse(bytes).ok()?.gnu_debugaltlink().ok()??;
    let named = real_folder(path)?.join(OsStr::from_bytes(name));
    with_build_id(id, Some(named)).map(|(_, bytes)| bytes)
}

/// Tries `named`, then the system's folder.
fn with_build_id(id: &[u8], named: Option<PathBuf>) -> Option<Found> {
    let hex = String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
    let (folder, name) = hex.split_at_checked(2)?;
    let installed = format!("{DEBUG_ROOT}/.build-id/{folder}/{name}.debug");
    let mut files = named.into_iter().chain([installed.into()]).filter_map(open);
    files.find(|(_, bytes)| Elf::parse(&**bytes).is_ok_and(|it| it.build_id() == Ok(Some(id))))
}

fn real_folder(path: &Path) -> Option<PathBuf> {
    Some(path.canonicalize().ok()?.parent()?.into())
}

fn open(path: PathBuf) -> Option<Found> {
    let bytes = Input::at(&path).ok()?.read().ok()?;
    Some((path, bytes))
}
