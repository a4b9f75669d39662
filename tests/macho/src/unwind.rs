//! Finds how to unwind from an address, by libunwind's steps: `__unwind_info`, then `__eh_frame`.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EndianSlice, FrameDescriptionEntry, LittleEndian,
    UnwindSection,
};

use crate::bytes::{Cursor, bits};
use crate::file::{ARM64, File};

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub type Fde<'a> = FrameDescriptionEntry<Bytes<'a>>;

const REGULAR_PAGE: u32 = 2;
const COMPRESSED_PAGE: u32 = 3;

pub fn dwarf_error(error: gimli::Error) -> anyhow::Error {
    anyhow!("{error}")
}

/// A run of code with one compact encoding. All addresses are link-time ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub code: Range<u64>,
    pub encoding: u32,
    /// Where the pointer to the personality routine is.
    pub personality: Option<u64>,
    pub lsda: Option<u64>,
}

impl Entry {
    pub fn mode(&self) -> u64 {
        bits(self.encoding, 24, 4)
    }
}

pub enum Found<'a> {
    Compact(Entry),
    Dwarf(Fde<'a>),
}

pub struct Tables<'a> {
    base: u64,
    dwarf_mode: u64,
    compact: &'a [u8],
    pub eh_frame: EhFrame<Bytes<'a>>,
    pub eh_frame_address: u64,
    pub bases: BaseAddresses,
    /// In the section's order, up to its terminator.
    pub fdes: Vec<Fde<'a>>,
}

impl<'a> Tables<'a> {
    pub fn read(file: &File<'a>) -> Result<Self> {
        let place = |name| {
            file.section("__TEXT", name)
                .map_or(0..0, |it| it.memory.clone())
        };
        let (compact, dwarf) = (place("__unwind_info"), place("__eh_frame"));
        let mut eh_frame = EhFrame::new(file.contents(&dwarf)?, LittleEndian);
        eh_frame.set_address_size(8);
        if file.cpu == ARM64 {
            eh_frame.set_vendor(gimli::Vendor::AArch64);
        }
        let bases = BaseAddresses::default().set_eh_frame(dwarf.start);
        let (mut fdes, mut records) = (Vec::new(), eh_frame.entries(&bases));
        while let Some(record) = records.next().map_err(dwarf_error)? {
            if let CieOrFde::Fde(fde) = record {
                fdes.push(fde.parse(EhFrame::cie_from_offset).map_err(dwarf_error)?);
            }
        }
        Ok(Self {
            base: file.base(),
            dwarf_mode: if file.cpu == ARM64 { 3 } else { 4 },
            compact: file.contents(&compact)?,
            eh_frame,
            eh_frame_address: dwarf.start,
            bases,
            fdes,
        })
    }

    /// `None` if the code at `address` cannot be unwound.
    pub fn find(&self, address: u64) -> Result<Option<Found<'a>>> {
        let hint = match self.entry_at(address)? {
            Some(entry) if entry.mode() == 0 => return Ok(None),
            Some(entry) if entry.mode() != self.dwarf_mode => {
                return Ok(Some(Found::Compact(entry)));
            }
            Some(entry) => bits(entry.encoding, 0, 24) as usize,
            None => 0,
        };
        // The search goes forward from the hint, reading whatever is there as a record.
        let first = self.fdes.partition_point(|fde| fde.offset() < hint);
        let is_record = hint == 0 || self.fdes.get(first).is_some_and(|it| it.offset() == hint);
        ensure!(is_record, "the hint for {address:#x} is no FDE's offset");
        let (before, after) = self.fdes.split_at(first);
        let fde = after.iter().chain(before).find(|it| it.contains(address));
        Ok(fde.cloned().map(Found::Dwarf))
    }

    /// The runs that need no FDE, in order.
    pub fn compact_entries(&self) -> Result<Vec<Entry>> {
        let (mut entries, mut next) = (Vec::new(), self.first_address()?);
        while let Some(entry) = self.entry_at(next)? {
            next = entry.code.end;
            entries.push(entry);
        }
        entries.retain(|entry| ![0, self.dwarf_mode].contains(&entry.mode()));
        Ok(entries)
    }

    fn first_address(&self) -> Result<u64> {
        match self.compact {
            [] => Ok(0),
            _ => Ok(self.base + u64::from(self.word(self.word(20)?)?)),
        }
    }

    fn word(&self, offset: u32) -> Result<u32> {
        Cursor::at(self.compact, offset)?.u32()
    }

    fn entry_at(&self, address: u64) -> Result<Option<Entry>> {
        if self.compact.is_empty() {
            return Ok(None);
        }
        let [
            version,
            common,
            common_count,
            routines,
            routine_count,
            index,
            pages,
        ] = Cursor(self.compact).words()?;
        ensure!(version == 1, "unknown version of __unwind_info");
        let wanted = address.wrapping_sub(self.base) as u32;
        let page = last_at_most(wanted, pages, |page| self.word(index + 12 * page))?;
        // The index ends with an entry that has no page.
        let Some(page) = page.filter(|page| page + 1 < pages) else {
            return Ok(None);
        };
        let [page_start, page, lsdas, page_end, _, lsdas_end] =
            Cursor::at(self.compact, index + 12 * page)?.words()?;

        let [kind, rows, own] = Cursor::at(self.compact, page)?.words()?;
        let (count, rows, own) = (rows >> 16, page + (rows & 0xFFFF), page + (own & 0xFFFF));
        let row = |number: u32| match kind {
            _ if number == count => Ok([page_end, 0]),
            REGULAR_PAGE => Cursor::at(self.compact, rows + 8 * number)?.words(),
            COMPRESSED_PAGE => {
                let word = self.word(rows + 4 * number)?;
                let encoding = match word >> 24 {
                    which if which < common_count => common + 4 * which,
                    which => own + 4 * (which - common_count),
                };
                Ok([page_start + (word & 0xFF_FFFF), self.word(encoding)?])
            }
            _ => bail!("unknown kind of page in __unwind_info"),
        };
        let number = last_at_most(wanted, count, |number| Ok(row(number)?[0]))?;
        let number = number.context("a page of __unwind_info starts late")?;
        let ([start, encoding], [end, _]) = (row(number)?, row(number + 1)?);
        ensure!(wanted < end, "__unwind_info is out of order");

        let mut lsda = None;
        if bits(encoding, 30, 1) != 0 {
            let function = |number| self.word(lsdas + 8 * number);
            let number = last_at_most(start, lsdas_end.saturating_sub(lsdas) / 8, function)?;
            let number = number.filter(|&it| function(it).is_ok_and(|it| it == start));
            lsda = Some(self.word(lsdas + 8 * number.context("an LSDA is not listed")? + 4)?);
        }
        let personality = match bits(encoding, 28, 2) as u32 {
            0 => None,
            number if number <= routine_count => Some(self.word(routines + 4 * (number - 1))?),
            _ => bail!("a personality routine is not listed"),
        };
        let locate = |offset| self.base + u64::from(offset);
        Ok(Some(Entry {
            code: locate(start)..locate(end),
            encoding,
            personality: personality.map(locate),
            lsda: lsda.map(locate),
        }))
    }
}

/// Bisects `count` keys, so that one out of order misleads it as it would libunwind.
fn last_at_most(wanted: u32, count: u32, key: impl Fn(u32) -> Result<u32>) -> Result<Option<u32>> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        match key(middle)? <= wanted {
            true => low = middle + 1,
            false => high = middle,
        }
    }
    Ok(low.checked_sub(1))
}
