//! Fills the folder in which the workloads run.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use weavec_tests::packages;
use weavec_tests::process::Run;

use crate::author::Author;
use crate::memcached;
use crate::workloads::Workload;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");
const SECTION_SIZE: usize = 256 << 10;

type Generator = fn(&Path, usize) -> Result<()>;

/// Each input's name and size, and what makes it.
const GENERATED: &[(&str, usize, Generator)] = &[
    ("small.corpus", 2 << 20, write_corpus),
    ("medium.corpus", 20 << 20, write_corpus),
    ("large.corpus", 48 << 20, write_corpus),
    ("access.log", 45_000, write_log),
    ("long.log", 130_000, write_log),
    ("hourly", 40, write_short_logs),
    ("history.git", 600, write_history),
];

/// Writes the scripts, and the inputs that `workloads` name, at their sizes divided by `shrink`.
pub fn write_for(workloads: &[&Workload], folder: &Path, shrink: usize) -> Result<()> {
    fs::create_dir_all(folder)?;
    // One left by an interrupted run would send the clients to a port that is no longer ours.
    let _ = fs::remove_file(folder.join(memcached::PORT_FILE));
    for script in fs::read_dir(SCRIPTS)? {
        let script = script?;
        fs::copy(script.path(), folder.join(script.file_name()))?;
    }
    for (name, size, generate) in GENERATED {
        if workloads.iter().any(|each| each.arguments.contains(name)) {
            let path = folder.join(name);
            if path.is_dir() {
                fs::remove_dir_all(&path)?;
            }
            generate(&path, size / shrink)?;
        }
    }
    Ok(())
}

fn write_corpus(path: &Path, size: usize) -> Result<()> {
    Ok(fs::write(path, corpus(size)?)?)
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

fn write_log(path: &Path, lines: usize) -> Result<()> {
    continue_log(&mut Author::new(), path, lines)
}

fn write_short_logs(folder: &Path, count: usize) -> Result<()> {
    fs::create_dir(folder)?;
    let mut author = Author::new();
    (0..count)
        .try_for_each(|hour| continue_log(&mut author, &folder.join(format!("{hour}.log")), 60))
}

fn continue_log(author: &mut Author, path: &Path, lines: usize) -> Result<()> {
    let mut log = BufWriter::new(File::create(path)?);
    (0..lines).try_for_each(|_| author.log_line(&mut log))?;
    Ok(log.flush()?)
}

/// A repository in which each commit edits a few lines in a few of forty files.
fn write_history(path: &Path, commits: usize) -> Result<()> {
    let mut author = Author::new();
    let line = |author: &mut Author| {
        let mut line = Vec::new();
        author.sentence(&mut line).map(|()| line)
    };
    let mut files = vec![Vec::new(); 40];
    let mut stream = BufWriter::new(tempfile::tempfile()?);
    for commit in 0..commits {
        let time = 1_700_000_000 + 3600 * commit;
        write!(
            stream,
            "commit refs/heads/main\ncommitter <> {time} +0000\n"
        )?;
        write_data(&mut stream, &line(&mut author)?)?;
        for _ in 0..=author.rank(8) {
            let number = author.rank(files.len());
            let lines: &mut Vec<Vec<u8>> = &mut files[number];
            while lines.len() < 600 {
                lines.push(line(&mut author)?);
            }
            for _ in 0..=author.rank(32) {
                lines.remove(author.rank(lines.len()));
                lines.insert(author.rank(lines.len()), line(&mut author)?);
            }
            writeln!(stream, "M 644 inline chapter{number}.txt")?;
            write_data(&mut stream, &lines.concat())?;
        }
    }
    let mut stream = stream.into_inner()?;
    stream.rewind()?;

    packages::install(&["git"])?;
    let git = || {
        let mut command = Command::new("git");
        command.env("GIT_DIR", path);
        command
    };
    git().args(["init", "--bare"]).succeed()?;
    git().arg("fast-import").stdin(stream).succeed()?;
    git().args(["repack", "-adf", "--threads=1"]).succeed()?;
    Ok(())
}

fn write_data(stream: &mut impl Write, data: &[u8]) -> io::Result<()> {
    writeln!(stream, "data {}", data.len())?;
    stream.write_all(data)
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
