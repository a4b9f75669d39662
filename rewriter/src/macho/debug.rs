//! Finds the dSYM that holds an image's DWARF.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};

use object::macho::{self, UuidCommand};
use object::read::macho::Section;
use weavec_arch::Convention;

use super::{File, LE, universal};
use crate::debug::{DebugInfo, Sections};
use crate::error::{Error, Result, shown};
use crate::files::Input;

/// Beside the image that was read from `path`, or beside the bundle that holds it.
pub fn find(file: &File, path: &Path) -> Option<Vec<u8>> {
    let path = path.canonicalize().ok()?;
    let mut bundles = path.ancestors().map(|it| it.with_added_extension("dSYM"));
    bundles.find_map(|bundle| in_bundle(file, &bundle))
}

/// For a dSYM, or the file inside one, that the user named.
pub fn given(file: &File, path: &Path) -> Result<Vec<u8>> {
    let found = match fs::metadata(path)
        .map_err(Error::io("read", path))?
        .is_dir()
    {
        true => in_bundle(file, path),
        false => of_same_build(file, path.into()),
    };
    found.ok_or_else(|| {
        Error::Unsupported(format!(
            "--debug-file {} is no dSYM with this file's UUID",
            shown(path)
        ))
    })
}

fn in_bundle(file: &File, bundle: &Path) -> Option<Vec<u8>> {
    let entries = fs::read_dir(bundle.join("Contents/Resources/DWARF")).ok()?;
    entries
        .flatten()
        .find_map(|entry| of_same_build(file, entry.path()))
}

fn of_same_build(file: &File, path: PathBuf) -> Option<Vec<u8>> {
    let uuid = |file: &File| {
        Some(
            file.command::<UuidCommand<object::LittleEndian>>(&[macho::LC_UUID])
                .ok()??
                .uuid,
        )
    };
    let (wanted, bytes) = (uuid(file)?, Input::at(&path).ok()?.read().ok()?);
    let found = universal::images(&bytes).find(|it| uuid(it) == Some(wanted))?;
    Some(found.data.to_vec())
}

pub fn read(dsym: &File, convention: &Convention) -> DebugInfo {
    let Ok(sections) = Sections::load(|id| {
        let name = format!("__{}", &id.name()[1..]);
        let section = dsym.section("__DWARF", &name[..name.len().min(16)]);
        let bytes = section.and_then(|it| dsym.bytes(it.offset(LE), it.size(LE)).ok());
        Ok::<_, Infallible>(Cow::Borrowed(bytes.unwrap_or_default()))
    });
    DebugInfo::read(&sections, None, convention)
}
