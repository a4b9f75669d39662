//! Reads inputs and writes outputs, so that a failure leaves nothing half done.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir, TempPath};

use crate::error::{Error, Result, shown};

const LARGEST_FILE: u64 = 8 << 30;

/// Names the files in a folder of libraries that were written by this tool, one on each line.
const MANIFEST: &str = ".weavec-files";

pub struct Input {
    pub path: PathBuf,
    /// The same for every path to one file.
    pub identity: (u64, u64),
    /// Without set-uid and set-gid: the loader would not look beside such a program for its runtime.
    pub mode: u32,
}

impl Input {
    pub fn at(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).map_err(Error::io("read", path))?;
        if !metadata.is_file() {
            return Err(Error::unsupported("it is not a regular file"));
        }
        if metadata.len() > LARGEST_FILE {
            let limit = LARGEST_FILE >> 30;
            return Err(Error::Limit(format!("the limit is {limit} GiB")));
        }
        Ok(Self {
            path: path.into(),
            identity: identity(&metadata),
            mode: metadata.mode() & 0o777,
        })
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        fs::read(&self.path).map_err(Error::io("read", &self.path))
    }
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// The absolute path, without links, of the folder that holds `path`.
pub fn folder_of(path: &Path) -> io::Result<PathBuf> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    fs::canonicalize(folder.unwrap_or(Path::new(".")))
}

/// `inputs` are the file being guarded, then its libraries.
pub fn ensure_replaceable(output: &Path, inputs: &[&Input]) -> Result<()> {
    let Ok(existing) = fs::metadata(output) else {
        return Ok(());
    };
    let refusal = match (inputs.iter()).position(|it| it.identity == identity(&existing)) {
        Some(0) => "the output would replace it; name another file".into(),
        Some(_) => format!(
            "the output would replace {}, a library that it needs",
            shown(output)
        ),
        None if existing.is_file() => return Ok(()),
        None => format!(
            "the output {} exists, and is not a regular file",
            shown(output)
        ),
    };
    Err(Error::Unsupported(refusal))
}

/// A file that is written and closed, but not yet in its place.
pub struct Staged {
    file: TempPath,
    place: PathBuf,
}

impl Staged {
    pub fn new(place: &Path, bytes: &[u8], mode: u32) -> Result<Self> {
        let stage = || {
            let file = NamedTempFile::new_in(folder_of(place)?)?.into_temp_path();
            write(&file, bytes, mode).map(|()| file)
        };
        Ok(Self {
            file: stage().map_err(Error::io("write", place))?,
            place: place.into(),
        })
    }

    pub fn commit(self) -> Result<()> {
        (self.file.persist(&self.place)).map_err(|it| Error::io("write", &self.place)(it.error))
    }
}

fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    fs::write(path, bytes)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// The folder of libraries beside an output. Nothing in it changes before [`Folder::commit`].
pub struct Folder {
    path: PathBuf,
    /// What an earlier run wrote there.
    ours: BTreeSet<OsString>,
    staging: TempDir,
}

impl Folder {
    pub fn beside(output: &Path, inputs: &[&Input]) -> Result<Self> {
        // The dynamic loader gives these two characters a meaning.
        let name = output.file_name().unwrap_or_default().as_bytes().iter();
        let name = name.map(|&byte| if b"$:".contains(&byte) { b'_' } else { byte });
        let path = output.with_file_name(OsString::from_vec(name.chain(*b".libs").collect()));

        let mut ours = BTreeSet::new();
        if fs::symlink_metadata(&path).is_ok() {
            ours = names_in(&path).map_err(Error::io("write", &path))?;
            let manifest = fs::read(path.join(MANIFEST)).unwrap_or_default();
            let listed = || manifest.split(|&byte| byte == b'\n');
            ours.retain(|name| listed().any(|line| line == name.as_bytes()));
        }
        for name in &ours {
            ensure_replaceable(&path.join(name), inputs)?;
        }
        let staging = folder_of(output).and_then(TempDir::new_in);
        Ok(Self {
            staging: staging.map_err(Error::io("write", &path))?,
            path,
            ours,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    pub fn stage(&self, name: &OsStr, bytes: &[u8], mode: u32) -> Result<()> {
        let place = self.path.join(name);
        if !self.ours.contains(name) && fs::symlink_metadata(&place).is_ok() {
            return Err(Error::Unsupported(format!(
                "{} is in the way, and was not written by this tool",
                shown(place)
            )));
        }
        write(&self.staging.path().join(name), bytes, mode).map_err(Error::io("write", place))
    }

    pub fn unstage(&self) -> Result<()> {
        let staging = self.staging.path();
        (fs::remove_dir_all(staging).and_then(|()| fs::create_dir(staging)))
            .map_err(Error::io("write", &self.path))
    }

    /// Replaces what an earlier run wrote with what is staged.
    pub fn commit(self) -> Result<()> {
        let commit = || {
            let staged = names_in(self.staging.path())?;
            if staged.is_empty() && self.ours.is_empty() {
                return Ok(());
            }
            fs::create_dir_all(&self.path)?;
            // Whenever this is cut short, the manifest names all that is ours.
            self.record(staged.union(&self.ours))?;
            for name in &staged {
                fs::rename(self.staging.path().join(name), self.path.join(name))?;
            }
            for name in self.ours.difference(&staged) {
                fs::remove_file(self.path.join(name))?;
            }
            self.record(staged.iter())
        };
        commit().map_err(Error::io("write", &self.path))
    }

    fn record<'a>(&self, names: impl Iterator<Item = &'a OsString>) -> io::Result<()> {
        let lines = names.flat_map(|name| [name.as_bytes(), b"\n"].concat());
        let staged = self.staging.path().join(MANIFEST);
        write(&staged, &Vec::from_iter(lines), 0o644)?;
        fs::rename(staged, self.path.join(MANIFEST))
    }
}

fn names_in(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    (fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()))).collect()
}
