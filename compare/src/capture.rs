//! What a program wrote to one stream, kept in a file so that its size costs no memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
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

    /// Reads from the start. Only one reader may be in use at a time.
    pub fn reader(&self) -> io::Result<impl BufRead> {
        (&self.0).rewind()?;
        Ok(BufReader::new(&self.0))
    }

    /// The first `limit` bytes, or all if there are fewer.
    pub fn head(&self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader()?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The offset of the first byte that the two do not share, unless they are equal.
    pub fn first_difference(&self, other: &Self) -> io::Result<Option<u64>> {
        let (mut ours, mut theirs) = (self.reader()?.bytes(), other.reader()?.bytes());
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
