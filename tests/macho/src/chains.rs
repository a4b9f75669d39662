//! Chained fixups, in the two formats of plain 64-bit pointers.

use anyhow::{Context, Result, bail, ensure};

use crate::bytes::{Cursor, bits, part};
use crate::file::{File, Segment, lc};
use crate::fixups::{Fixup, Import, POINTER, Target};

/// Rebases hold link-time addresses, or offsets from the header.
const ADDRESSES: u16 = 2;
const OFFSETS: u16 = 6;
const NO_CHAIN: u16 = 0xFFFF;

pub fn read<'a>(file: &File<'a>) -> Result<Vec<Fixup<'a>>> {
    let table = file.table(lc::CHAINED_FIXUPS)?;
    if table.is_empty() {
        return Ok(Vec::new());
    }
    let [version, starts, imports, names, count, format, compression] = Cursor(table).words()?;
    ensure!(version == 0, "unknown version {version}");
    ensure!(compression == 0, "the names are compressed");
    let between = |start: u32, end: u32| {
        (table.get(start as usize..end as usize)).context("its parts are out of order")
    };
    let (starts, mut entries) = (between(starts, imports)?, Cursor(between(imports, names)?));
    let names = Cursor::at(table, names)?.0;
    let imports = (0..count).map(|_| read_import(&mut entries, format, names));
    let mut reader = Reader {
        file,
        imports: imports.collect::<Result<_>>()?,
        format: None,
        fixups: Vec::new(),
    };

    let mut offsets = Cursor(starts);
    let is_complete = offsets.u32()? as usize == file.segments.len();
    ensure!(is_complete, "the count of segments is wrong");
    for segment in &file.segments {
        let offset = offsets.u32()?;
        if offset != 0 {
            let size = Cursor::at(starts, offset)?.u32()?;
            reader.read_segment(segment, Cursor(part(starts, offset.into(), size.into())?))?;
        }
    }
    Ok(reader.fixups)
}

fn read_import<'a>(entries: &mut Cursor<'_>, format: u32, names: &'a [u8]) -> Result<Import<'a>> {
    let (word, ordinal_bits, name_at, addend) = match format {
        1 => (entries.u32()?.into(), 8, 9, 0),
        2 => (entries.u32()?.into(), 8, 9, (entries.u32()? as i32).into()),
        3 => (entries.u64()?, 16, 32, entries.u64()? as i64),
        _ => bail!("unknown format of imports {format}"),
    };
    // The last fifteen values are negative.
    let (ordinal, values) = (bits(word, 0, ordinal_bits) as i64, 1 << ordinal_bits);
    Ok(Import {
        name: Cursor::at(names, word >> name_at)?.text()?,
        ordinal: ordinal - if ordinal > values - 16 { values } else { 0 },
        addend,
        may_be_missing: bits(word, ordinal_bits, 1) != 0,
    })
}

struct Reader<'f, 'a> {
    file: &'f File<'a>,
    imports: Vec<Import<'a>>,
    format: Option<u16>,
    fixups: Vec<Fixup<'a>>,
}

impl Reader<'_, '_> {
    fn read_segment(&mut self, segment: &Segment<'_>, mut starts: Cursor<'_>) -> Result<()> {
        let (_size, page_size, format) = (starts.u32()?, starts.u16()?, starts.u16()?);
        let (offset, _, pages) = (starts.u64()?, starts.u32()?, starts.u16()?);
        ensure!(matches!(page_size, 0x1000 | 0x4000), "a wrong page size");
        ensure!(
            matches!(format, ADDRESSES | OFFSETS) && *self.format.get_or_insert(format) == format,
            "an unknown or second pointer format"
        );
        ensure!(
            self.file.base().wrapping_add(offset) == segment.memory.start,
            "the starts of {} have a wrong offset",
            segment.name
        );
        let page_size = u64::from(page_size);
        for index in 0..u64::from(pages) {
            let (page, first) = (segment.memory.start + index * page_size, starts.u16()?);
            if first != NO_CHAIN {
                let end = segment.memory.end.min(page + page_size);
                self.read_chain(page + u64::from(first), end)?;
            }
        }
        Ok(())
    }

    fn read_chain(&mut self, mut address: u64, page_end: u64) -> Result<()> {
        loop {
            // The kernel fixes up each page alone, as it comes in.
            ensure!(address + POINTER <= page_end, "a chain leaves its page");
            let word = self.file.at(address)?.u64()?;
            let target = if bits(word, 63, 1) != 0 {
                let import = self.imports.get(bits(word, 0, 24) as usize);
                let mut import = *import.context("a bind names no import")?;
                import.addend += bits(word, 24, 8) as i64;
                Target::Import(import)
            } else {
                let is_offset = self.format == Some(OFFSETS);
                let origin = if is_offset { self.file.base() } else { 0 };
                Target::Local((origin + bits(word, 0, 36)) | bits(word, 36, 8) << 56)
            };
            self.fixups.push(Fixup { address, target });
            match bits(word, 51, 12) {
                0 => return Ok(()),
                strides => address += 4 * strides,
            }
        }
    }
}
