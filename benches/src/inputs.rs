//! Fills the folder in which the workloads run.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");
const CORPORA: [(&str, usize); 2] = [("medium.corpus", 20 << 20), ("large.corpus", 48 << 20)];
const SECTION_SIZE: usize = 256 << 10;
const VOCABULARY_SIZE: usize = 20_000;

/// The corpora get their usual sizes divided by `shrink`.
pub fn write_all(folder: &Path, shrink: usize) -> Result<()> {
    fs::create_dir_all(folder)?;
    for script in fs::read_dir(SCRIPTS)? {
        let script = script?;
        fs::copy(script.path(), folder.join(script.file_name()))?;
    }
    for (name, size) in CORPORA {
        fs::write(folder.join(name), corpus(size / shrink)?)?;
    }
    Ok(())
}

/// Sections of prose, logs and binary records in turn, as in an archive of mixed files.
fn corpus(size: usize) -> io::Result<Vec<u8>> {
    let mut author = Author::new();
    let mut bytes = Vec::new();
    while bytes.len() < size {
        match bytes.len() / SECTION_SIZE % 3 {
            0 => author.sentence(&mut bytes)?,
            1 => author.log_line(&mut bytes)?,
            _ => author.record(&mut bytes)?,
        }
    }
    bytes.truncate(size);
    Ok(bytes)
}

struct Author {
    random: Rng,
    vocabulary: Vec<String>,
    clock: u64,
}

impl Author {
    fn new() -> Self {
        let mut random = Rng::with_seed(1);
        let mut invent_word = || (0..random.u8(2..10)).map(|_| random.lowercase()).collect();
        let vocabulary = (0..VOCABULARY_SIZE).map(|_| invent_word()).collect();
        Self {
            random,
            vocabulary,
            clock: 1_700_000_000_000,
        }
    }

    /// A number below `limit`. Small ones are the most common, as with words in a language.
    fn rank(&mut self, limit: usize) -> usize {
        let ceiling = limit >> self.random.u32(0..limit.ilog2());
        self.random.usize(0..ceiling)
    }

    fn word(&mut self) -> &str {
        let rank = self.rank(VOCABULARY_SIZE);
        &self.vocabulary[rank]
    }

    fn tick(&mut self) -> u64 {
        self.clock += self.random.u64(0..200);
        self.clock
    }

    fn sentence(&mut self, out: &mut impl Write) -> io::Result<()> {
        for _ in 0..self.random.u8(3..20) {
            write!(out, "{} ", self.word())?;
        }
        writeln!(out, "{}.", self.word())
    }

    fn log_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        write!(
            out,
            r#"{{"time":{},"user":{},"#,
            self.tick(),
            self.rank(50_000)
        )?;
        write!(out, r#""path":"/api/v2/{}","#, self.word())?;
        let status = [200, 200, 304, 404, 302, 403, 500, 503][self.rank(8)];
        writeln!(out, r#""status":{status},"bytes":{}}}"#, self.rank(1 << 20))
    }

    fn record(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.tick().to_le_bytes())?;
        out.write_all(&(self.rank(4096) as u32).to_le_bytes())?;
        out.write_all(&self.random.f32().to_le_bytes())?;
        write!(out, "{:\0<16}", self.word())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_corpus_is_the_same_every_time() {
        let size = 3 * SECTION_SIZE;
        let first = corpus(size).unwrap();
        assert_eq!(first.len(), size);
        assert!(first == corpus(size).unwrap());
    }
}
