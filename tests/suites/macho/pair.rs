//! One architecture's image before and after guarding.

use std::mem::offset_of;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use weavec_loader::address_map::{self, Run};
use weavec_loader::descriptor::{Descriptor, MACHO_SECTION, MACHO_SEGMENT, MAGIC};
use weavec_test_macho::bytes::Cursor;
use weavec_test_macho::file::File;

pub struct Pair<'a> {
    pub original: File<'a>,
    pub guarded: File<'a>,
    /// Turns an address of the original, or of the descriptor, into one of the guarded file.
    pub shift: u64,
    descriptor: &'a [u8],
}

impl<'a> Pair<'a> {
    pub fn read(original: &'a [u8], guarded: &'a [u8], cpu: u32) -> Result<Self> {
        let guarded = File::for_cpu(guarded, cpu)?;
        let section = guarded.section(MACHO_SEGMENT, MACHO_SECTION);
        let place = section.context("no descriptor")?.memory.start;
        let descriptor = guarded.at(place)?.0;
        ensure!(descriptor.starts_with(&MAGIC), "the descriptor is not one");
        let address = Cursor::at(descriptor, offset_of!(Descriptor, address) as u64)?.u64()?;
        Ok(Self {
            original: File::for_cpu(original, cpu)?,
            guarded,
            shift: place.wrapping_sub(address),
            descriptor,
        })
    }

    /// The span at an offset in the descriptor, in the guarded file's addresses.
    pub fn span(&self, field: usize) -> Result<Range<u64>> {
        let mut span = Cursor::at(self.descriptor, field as u64)?;
        Ok(span.u64()? + self.shift..span.u64()? + self.shift)
    }

    pub fn table(&self, field: usize) -> Result<&'a [u8]> {
        self.guarded.contents(&self.span(field)?)
    }

    /// Where the guarded copies start.
    pub fn code(&self) -> Result<u64> {
        Ok(self.span(offset_of!(Descriptor, code))?.start)
    }

    /// The whole map from the copies to the original code.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let map = self.table(offset_of!(Descriptor, address_map))?;
        let next = |run: &Run| address_map::find(map, run.end());
        Ok(std::iter::successors(address_map::find(map, 0), next).collect())
    }
}
