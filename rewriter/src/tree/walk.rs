//! Lists a folder, and copies what is not guarded.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{Error, Result, shown};
use crate::files::{SET_ID, identity};

pub struct Entry {
    /// From the top of the tree.
    pub path: PathBuf,
    pub metadata: Metadata,
    pub kind: Kind,
}

#[derive(PartialEq, Eq)]
pub enum Kind {
    Folder,
    Link,
    /// A further name of the file at this path.
    HardLink(PathBuf),
    Binary,
    Other,
}

/// Each folder comes before its contents.
pub fn list(top: &Path) -> Result<Vec<Entry>> {
    let mut first_names = HashMap::new();
    let mut entries = Vec::new();
    for found in WalkDir::new(top).sort_by_file_name() {
        let found = found.map_err(|error| {
            let failure = Error::io("read", error.path().unwrap_or(top).to_owned());
            failure(error.into())
        })?;
        let failure = Error::io("read", found.path());
        let metadata = found.metadata().map_err(|error| failure(error.into()))?;
        let path = PathBuf::from(found.path().strip_prefix(top).expect("it is under the top"));
        let kind = if metadata.is_dir() {
            Kind::Folder
        } else if metadata.is_symlink() {
            Kind::Link
        } else if !metadata.is_file() {
            let path = shown(found.path());
            let refusal = format!("{path} is a device, pipe or socket, which cannot be copied");
            return Err(Error::Unsupported(refusal));
        } else if let Some(first) = first_names.get(&identity(&metadata)) {
            Kind::HardLink(PathBuf::clone(first))
        } else {
            first_names.insert(identity(&metadata), path.clone());
            let mut head = Vec::new();
            (File::open(found.path()).and_then(|file| file.take(8).read_to_end(&mut head)))
                .map_err(failure)?;
            match crate::is_binary(&head) {
                true => Kind::Binary,
                false => Kind::Other,
            }
        };
        entries.push(Entry {
            path,
            metadata,
            kind,
        });
    }
    Ok(entries)
}

impl Entry {
    /// Makes it in the tree `to`, as it is in `from`.
    pub fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (source, target) = (from.join(&self.path), to.join(&self.path));
        match &self.kind {
            Kind::Folder => fs::create_dir(target),
            Kind::Link => symlink(fs::read_link(source)?, target),
            Kind::HardLink(first) => fs::hard_link(to.join(first), target),
            Kind::Binary | Kind::Other => {
                let mut copy = File::create(target)?;
                io::copy(&mut File::open(source)?, &mut copy)?;
                // Python, for one, compares it with the time in a compiled module.
                copy.set_modified(self.metadata.modified()?)
            }
        }
    }

    /// Gives its copy in the tree `to` its mode and, if that is allowed, its owner.
    pub fn restore_mode(&self, to: &Path) -> io::Result<()> {
        let (target, old) = (to.join(&self.path), &self.metadata);
        // Under another owner, set-uid would grant something else.
        let lost = lchown(&target, Some(old.uid()), Some(old.gid())).map_or(SET_ID, |()| 0);
        match self.kind {
            Kind::Link => Ok(()),
            _ => fs::set_permissions(target, Permissions::from_mode(old.mode() & !lost)),
        }
    }
}
