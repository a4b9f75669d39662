//! Reads inputs and writes outputs, so that a failure leaves nothing half done.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::{Checks, Options, RUNTIME_NAME, Summary};

const RUNTIME: &[u8] = include_bytes!(env!("RUNTIME_PATH"));
const LARGEST_FILE: u64 = 8 << 30;

/// Guards `input` into `output`, and puts the runtime beside it.
pub fn guard_file(input: &Path, output: &Path, options: &Options) -> Result<Summary> {
    let metadata = fs::metadata(input).map_err(Error::io("read", input))?;
    if !metadata.is_file() {
        return Err(Error::unsupported("it is not a regular file"));
    }
    if metadata.len() > LARGEST_FILE {
        return Err(Error::Limit(format!(
            "the limit is {} GiB",
            LARGEST_FILE >> 30
        )));
    }
    if let Ok(existing) = fs::metadata(output) {
        if (existing.dev(), existing.ino()) == (metadata.dev(), metadata.ino()) {
            return Err(Error::unsupported(
                "the output would replace it; name another file",
            ));
        }
        if !existing.is_file() {
            return Err(Error::unsupported(
                "the output exists, and is not a regular file",
            ));
        }
    }
    let guarded = crate::guard(&fs::read(input).map_err(Error::io("read", input))?, options)?;

    // Without set-uid and set-gid: the loader would not look beside such a program for its runtime.
    let staged = stage(output, &guarded.bytes, metadata.mode() & 0o777)?;
    let runtime = output.with_file_name(RUNTIME_NAME);
    if options.checks != Checks::None && !fs::read(&runtime).is_ok_and(|present| present == RUNTIME)
    {
        commit(stage(&runtime, RUNTIME, 0o755)?, &runtime)?;
    }
    commit(staged, output)?;
    Ok(guarded.summary)
}

fn stage(path: &Path, bytes: &[u8], mode: u32) -> Result<NamedTempFile> {
    let write = || {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let mut file = NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
        file.write_all(bytes)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        Ok(file)
    };
    write().map_err(Error::io("write", path))
}

fn commit(file: NamedTempFile, path: &Path) -> Result<()> {
    // Closed first: a file that is open for writing cannot be run.
    file.into_temp_path()
        .persist(path)
        .map_err(|failure| Error::io("write", path)(failure.error))
}
