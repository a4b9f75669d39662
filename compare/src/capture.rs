//! What a program wrote to one stream, kept in a file so that its size costs no memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::process::Stdio;

/// A file never fills up as a pipe does, and a surviving grandchild cannot keep it from ending.
pub struct Capture(File);

impl Capture {
    pub fn new() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    /// The end that the program writes to.
    pub fn stream(&self) -> io::Result<Stdio> {
        Ok(self.0.try_clone()?.into())
    }

    /// Only one reader may be in use at a time.
    fn reader(&self, offset: u64) -> io::Result<impl BufRead> {
        (&self.0).seek(SeekFrom::Start(offset))?;
        Ok(BufReader::new(&self.0))
    }

    /// The `limit` bytes at `offset`, or as many as there are.
    pub fn part(&self, offset: u64, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader(offset)?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The offset of the first byte that the two do not share, unless they are equal.
    pub fn first_difference(&self, other: &Self) -> io::Result<Option<u64>> {
        let (mut ours, mut theirs) = (self.reader(0)?.bytes(), other.reader(0)?.bytes());
        let mut offset = 0;
        loop {
            match (ours.next().transpose()?, theirs.next().transpose()?) {
                (None, None) => return Ok(None),
                (one, another) if one != another => return Ok(Some(offset)),
                _ => offset += 1,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn holding(text: &str) -> Capture {
        let mut capture = Capture::new().unwrap();
        capture.0.write_all(text.as_bytes()).unwrap();
        capture
    }

    #[test]
    fn finds_where_two_outputs_part() {
        let difference = |other| holding("abc").first_difference(&holding(other)).unwrap();
        assert_eq!(difference("abc"), None);
        assert_eq!(difference("axc"), Some(1));
        assert_eq!(difference("ab"), Some(2));
        assert_eq!(difference("abcd"), Some(3));
    }
}
