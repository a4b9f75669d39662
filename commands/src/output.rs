//! Writes a document for the user.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use weavec_rewrite::shown;

/// A regular file gets all of `text`, or stays as it was.
pub fn write_whole(path: &Path, text: &str) -> Result<(), String> {
    let write = || -> io::Result<()> {
        // Such as `/dev/stdout`.
        if fs::symlink_metadata(path).is_ok_and(|it| !it.is_file()) {
            return fs::write(path, text);
        }
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.with_file_name("."))?;
        file.as_file_mut().write_all(text.as_bytes())?;
        Ok(file.into_temp_path().persist(path)?)
    };
    write().map_err(|error| format!("cannot write {}: {error}", shown(path)))
}
