use std::io;
use std::path::PathBuf;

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
    #[error("cannot {action} {}: {source}", path.display())]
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
        Self::Limit(error.to_string())
    }
}
