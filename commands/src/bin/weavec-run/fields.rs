//! Tagged texts, as the runtime and the cache's index hold them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

#[derive(Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn add(&mut self, tag: u8, texts: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        for text in texts {
            self.0
                .extend([&[tag], text.as_ref().as_bytes(), &[0]].concat());
        }
    }

    pub fn all(&self, tag: u8) -> impl Iterator<Item = &OsStr> {
        weavec_loader::follow::fields(&self.0, tag).map(OsStr::from_bytes)
    }

    pub fn first(&self, tag: u8) -> Option<&OsStr> {
        self.all(tag).next()
    }
}
