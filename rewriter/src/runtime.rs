//! The runtime that goes beside a guarded file: the one that the tool carries, or the user's.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use crate::RUNTIME_PREFIX;
use crate::error::{Error, Result, shown};
use crate::files::Input;

const TOOL_VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Platform {
    pub name: &'static str,
    /// How a shared library's name ends.
    pub extension: &'static str,
    /// The command that builds the tool with this runtime.
    pub build_command: &'static str,
    /// Empty if the tool was built without it.
    pub carried: &'static [u8],
}

pub struct Runtime {
    pub bytes: Cow<'static, [u8]>,
    /// The name under which it is written beside guarded files.
    pub name: String,
}

impl Runtime {
    pub const MODE: u32 = 0o755;
}

impl Platform {
    /// If the user has `given` a file, `find` must find this platform's runtime in it.
    pub fn runtime(
        &self,
        given: Option<&Path>,
        find: impl FnOnce(&[u8]) -> Option<&[u8]>,
    ) -> Result<Runtime> {
        let bytes = match given {
            Some(path) => {
                let bytes = match Input::at(path).and_then(|input| input.read()) {
                    Err(error @ Error::Io { .. }) => return Err(error),
                    other => other.unwrap_or_default(),
                };
                let found = find(&bytes).ok_or_else(|| {
                    Error::unsupported(format!(
                        "--runtime {} is not the {} runtime of weavec-rewrite {TOOL_VERSION}",
                        shown(path),
                        self.name,
                    ))
                });
                Cow::Owned(found?.to_vec())
            }
            None if self.carried.is_empty() => return Err(self.missing()),
            None => Cow::Borrowed(self.carried),
        };
        let mut digest = DefaultHasher::new();
        digest.write(&bytes);
        let (digest, extension) = (digest.finish() as u32, self.extension);
        let name = format!("{RUNTIME_PREFIX}{TOOL_VERSION}-{digest:08x}.{extension}");
        Ok(Runtime { bytes, name })
    }

    fn missing(&self) -> Error {
        Error::unsupported(format!(
            "this build has no runtime for {}. Give one with --runtime FILE, or run this in \
             weavec-rewrite's source folder:\n  {}",
            self.name, self.build_command,
        ))
    }
}

/// A runtime exports its descriptor format under this name, which holds its version.
pub fn version_symbol() -> String {
    format!("__weavec_runtime_{}", TOOL_VERSION.replace('.', "_"))
}
