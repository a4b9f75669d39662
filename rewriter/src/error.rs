use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use weavec_arch::buffer::OutOfRange;

/// Why an input was not guarded. Each message continues "cannot guard FILE: ".
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A sound file of a kind that cannot be protected.
    #[error("{0}")]
    Unsupported(String),
    #[error("the file is truncated: it ends before its {0}")]
    Truncated(&'static str),
    #[error("the file is damaged: {0}")]
    Damaged(&'static str),
    /// A sound file past one of the stated limits.
    #[error("it is too large: {0}")]
    Limit(String),
    #[error("cannot find {name}, which {needed_by} needs; add its folder to LD_LIBRARY_PATH")]
    MissingLibrary { name: String, needed_by: String },
    #[error("its library {}: {source}", shown(path))]
    InLibrary { path: PathBuf, source: Box<Error> },
    #[error("--exclude {} matches no function symbol, code or library that would be guarded", shown(.0))]
    NothingExcluded(String),
    #[error("cannot {action} {}: {source}", shown(path))]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn unsupported(reason: impl Into<String>) -> Self {
        Self::Unsupported(reason.into())
    }

    pub(crate) fn in_library(path: &Path) -> impl Fn(Self) -> Self {
        move |source| Self::InLibrary {
            path: path.into(),
            source: source.into(),
        }
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl Fn(io::Error) -> Self {
        let path = path.into();
        move |source| Self::Io {
            action,
            path: path.clone(),
            source,
        }
    }
}

impl From<OutOfRange> for Error {
    fn from(error: OutOfRange) -> Self {
        Self::Limit(format!(
            "its code is too far from the copy, which goes after all its data: {error}"
        ))
    }
}

/// A name from a file or a user, on one line and without control characters.
pub fn shown(name: impl AsRef<OsStr>) -> String {
    name.as_ref().to_string_lossy().escape_debug().to_string()
}
