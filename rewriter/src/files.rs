//! Reads inputs and writes outputs, so that a failure leaves nothing half done.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, shown};
use crate::staging::{self, Staging};

const LARGEST_FILE: u64 = 8 << 30;

/// The set-uid and set-gid bits of a mode.
pub const SET_ID: u32 = 0o6000;

/// Names the files in a folder of libraries that were written by this tool, one on each line.
const MANIFEST: &str = ".weavec-files";

pub struct Input {
    pub path: PathBuf,
    /// The same for every path to one file.
    pub identity: (u64, u64),
    /// Without set-uid and set-gid: the loader would not look beside such a program for its runtime.
    pub mode: u32,
    pub size: u64,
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
            size: metadata.len(),
        })
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        fs::read(&self.path).map_err(Error::io("read", &self.path))
    }
}

pub fn identity(metadata: &Metadata) -> (u64, u64) {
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

/// A file or folder that is not yet in its place.
pub struct Staged {
    staging: Staging,
    place: PathBuf,
}

impl Staged {
    pub fn file(place: &Path, bytes: &[u8], mode: u32) -> Result<Self> {
        let staged = Self::folder(place)?;
        write(&staged.path(), bytes, mode).map_err(Error::io("write", place))?;
        Ok(staged)
    }

    /// The caller makes it, at [`Self::path`].
    pub fn folder(place: &Path) -> Result<Self> {
        let staging = folder_of(place).and_then(Staging::new_in);
        Ok(Self {
            staging: staging.map_err(Error::io("write", place))?,
            place: place.into(),
        })
    }

    pub fn path(&self) -> PathBuf {
        self.staging.path().join("output")
    }

    fn commit(&self) -> io::Result<()> {
        // Moving a folder writes to it.
        let mode = fs::metadata(self.path())?.mode();
        fs::set_permissions(self.path(), Permissions::from_mode(mode | 0o200))?;
        fs::rename(self.path(), &self.place)?;
        fs::set_permissions(&self.place, Permissions::from_mode(mode))
    }
}

/// Puts everything in its place. An interrupt waits for that.
pub fn commit(folder: Option<Folder>, staged: Vec<Staged>) -> Result<()> {
    let _undisturbed = staging::hold();
    folder.iter().try_for_each(Folder::commit)?;
    (staged.iter()).try_for_each(|it| it.commit().map_err(Error::io("write", &it.place)))
}

pub fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    fs::write(path, bytes)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// The folder of libraries beside an output. Nothing in it changes before [`commit`].
pub struct Folder {
    path: PathBuf,
    /// What an earlier run wrote there.
    ours: BTreeSet<OsString>,
    staging: Staging,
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
        let staging = folder_of(output).and_then(Staging::new_in);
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
    fn commit(&self) -> Result<()> {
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
