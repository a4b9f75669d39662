//! Bounds-checked reading of little-endian data.

use anyhow::{Context, Result};
use gimli::{EndianSlice, LittleEndian};

pub fn part(bytes: &[u8], start: u64, size: u64) -> Result<&[u8]> {
    let rest = bytes.get(start as usize..);
    (rest.and_then(|rest| rest.get(..size as usize)))
        .with_context(|| format!("{size:#x} bytes at {start:#x} run past the end"))
}

/// The bytes that are yet to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn at(bytes: &'a [u8], offset: impl Into<u64>) -> Result<Self> {
        let rest = bytes.get(offset.into() as usize..);
        rest.map(Self).context("an offset is past the end")
    }

    pub fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = (self.0.split_first_chunk()).context("a field runs past the end")?;
        self.0 = rest;
        Ok(*taken)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.take().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.take().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.take().map(u64::from_le_bytes)
    }

    pub fn words<const N: usize>(&mut self) -> Result<[u32; N]> {
        let mut words = [0; N];
        for word in &mut words {
            *word = self.u32()?;
        }
        Ok(words)
    }

    pub fn big_words<const N: usize>(&mut self) -> Result<[u32; N]> {
        Ok(self.words()?.map(u32::swap_bytes))
    }

    pub fn uleb(&mut self) -> Result<u64> {
        self.number(gimli::leb128::read::unsigned)
    }

    pub fn sleb(&mut self) -> Result<i64> {
        self.number(gimli::leb128::read::signed)
    }

    fn number<T>(
        &mut self,
        read: fn(&mut EndianSlice<'a, LittleEndian>) -> gimli::Result<T>,
    ) -> Result<T> {
        let mut rest = EndianSlice::new(self.0, LittleEndian);
        let number = read(&mut rest).map_err(crate::unwind::dwarf_error)?;
        self.0 = rest.slice();
        Ok(number)
    }

    /// Text up to a zero byte.
    pub fn text(&mut self) -> Result<&'a str> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).context("a string has no end")?;
        self.0 = &self.0[text.count_bytes() + 1..];
        Ok(text.to_str()?)
    }

    /// The name of a segment or a section.
    pub fn name(&mut self) -> Result<&'a str> {
        let field = part(self.0, 0, 16)?;
        self.0 = &self.0[field.len()..];
        Ok(str::from_utf8(field)?.trim_end_matches('\0'))
    }
}

/// `count` bits of `word`, from bit `lowest` up.
pub fn bits(word: impl Into<u64>, lowest: u32, count: u32) -> u64 {
    word.into() >> lowest & ((1 << count) - 1)
}
