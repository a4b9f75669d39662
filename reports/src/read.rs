//! Reads reports in any of the forms in which they are saved.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Deserializer, Value};

use crate::{Printable, Report, VERSION, text};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {source}", Printable(&path.to_string_lossy()))]
    File {
        path: PathBuf,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    #[error("damaged JSON: {}", Printable(&.0.to_string()))]
    Json(#[from] serde_json::Error),
    #[error("report {0} has format version {1}, which needs a newer weavec-rewrite")]
    Version(usize, u64),
    #[error("object {0} is no report: {why}", why = Printable(&.1.to_string()))]
    Shape(usize, serde_json::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn in_file(
        path: &Path,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self::File {
            path: path.into(),
            source: source.into(),
        }
    }
}

/// The reports in a file; see [`parse`].
pub fn read(path: &Path) -> Result<Vec<Report>, Error> {
    let bytes = std::fs::read(path).map_err(|why| Error::in_file(path, why))?;
    parse(&String::from_utf8_lossy(&bytes)).map_err(|why| Error::in_file(path, why))
}

/// The reports in JSON, as objects or arrays of them, or in a log.
pub fn parse(saved: &str) -> Result<Vec<Report>, Error> {
    let saved = saved.trim_start_matches('\u{FEFF}');
    if !is_json(saved) {
        return Ok(text::parse(saved));
    }
    let mut objects = Vec::new();
    for value in Deserializer::from_str(saved).into_iter() {
        match value? {
            Value::Array(all) => objects.extend(all),
            object => objects.push(object),
        }
    }
    let report = |(number, object): (usize, Value)| match object["version"].as_u64() {
        Some(version) if version > VERSION.into() => Err(Error::Version(number, version)),
        _ => serde_json::from_value(object).map_err(|why| Error::Shape(number, why)),
    };
    (1..).zip(objects).map(report).collect()
}

/// A log may start with a bracketed time, or with a program's own JSON.
pub(crate) fn is_json(saved: &str) -> bool {
    let start = saved.trim_start_matches('\u{FEFF}').trim_start();
    let start = start.strip_prefix('[').unwrap_or(start).trim_start();
    start.starts_with(['{', ']']) && !saved.contains("==ERROR: ")
}
