//! Private folders for output that is not finished, which go away however the run ends.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use walkdir::WalkDir;

static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// While this is held, no staging folder is made or removed.
pub fn hold() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes all unfinished output, for a process that is about to end. Any thread that goes on to
/// start, finish or give up an output waits for ever.
pub fn abandon_output() {
    const ATTEMPTS: usize = 100;
    let unfinished = hold();
    for path in unfinished.iter() {
        // Other threads may still be adding files.
        (0..ATTEMPTS).find(|_| remove(path).is_ok());
    }
    std::mem::forget(unfinished);
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path).or_else(|_| {
        // A copied folder may be read-only.
        let entries = WalkDir::new(path).into_iter().flatten();
        for folder in entries.filter(|it| it.file_type().is_dir()) {
            fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
        }
        fs::remove_dir_all(path)
    })
}

pub struct Staging(PathBuf);

impl Staging {
    pub fn new_in(folder: impl AsRef<Path>) -> io::Result<Self> {
        let mut unfinished = hold();
        let mut builder = tempfile::Builder::new();
        let builder = (builder.prefix(".weavec-")).permissions(Permissions::from_mode(0o700));
        let path = builder.tempdir_in(folder)?.keep();
        unfinished.push(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut unfinished = hold();
        // The error that matters is the one that led here.
        _ = remove(&self.0);
        unfinished.retain(|path| *path != self.0);
    }
}
