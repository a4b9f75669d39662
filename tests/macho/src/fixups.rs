//! The pointers that dyld writes, and the opcodes of classic dyld info that list them.

use anyhow::{Context, Result, bail, ensure};

use crate::bytes::Cursor;
use crate::chains;
use crate::file::{File, lc};

pub const POINTER: u64 = 8;

/// The library ordinals that name no library.
pub mod ordinal {
    pub const SELF: i64 = 0;
    pub const PROGRAM: i64 = -1;
    pub const FLAT: i64 = -2;
    pub const WEAK: i64 = -3;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Import<'a> {
    pub name: &'a str,
    pub ordinal: i64,
    pub addend: i64,
    pub may_be_missing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target<'a> {
    /// A link-time address, perhaps with a tag in its top byte.
    Local(u64),
    Import(Import<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fixup<'a> {
    pub address: u64,
    pub target: Target<'a>,
}

/// In the order in which they apply.
pub fn read<'a>(file: &File<'a>) -> Result<Vec<Fixup<'a>>> {
    let mut fixups = chains::read(file).context("in the chained fixups")?;
    read_rebases(file, &mut fixups).context("in the rebase opcodes")?;
    for stream in [Binds::Eager, Binds::Lazy, Binds::Weak] {
        read_binds(file, stream, &mut fixups).context("in the bind opcodes")?;
    }
    let libraries = file.all(lc::DEPENDENCIES).count() as i64;
    for Fixup { address, target } in &fixups {
        ensure!(
            file.segment_at(*address).is_some_and(|it| it.is_writable()),
            "the fixup at {address:#x} is in no writable segment"
        );
        if let Target::Import(Import { name, ordinal, .. }) = target {
            let is_known = (ordinal::WEAK..=libraries).contains(ordinal);
            ensure!(is_known, "{name} has the library ordinal {ordinal}");
        }
    }
    Ok(fixups)
}

/// Where the next pointer of an opcode stream is.
#[derive(Default)]
struct Place {
    segment: Option<usize>,
    offset: u64,
}

impl Place {
    fn set(&mut self, segment: u8, opcodes: &mut Cursor<'_>) -> Result<()> {
        (self.segment, self.offset) = (Some(segment.into()), opcodes.uleb()?);
        Ok(())
    }

    fn skip(&mut self, bytes: u64) {
        self.offset = self.offset.wrapping_add(bytes);
    }

    /// This pointer's address. The next lies `gap` bytes after it.
    fn next(&mut self, file: &File<'_>, gap: u64) -> Result<u64> {
        let segment = self.segment.and_then(|index| file.segments.get(index));
        let memory = &segment.context("a fixup names no segment")?.memory;
        let fits = self.offset.saturating_add(POINTER) <= memory.end - memory.start;
        ensure!(fits, "a fixup lies beyond its segment");
        let address = memory.start + self.offset;
        self.skip(gap.wrapping_add(POINTER));
        Ok(address)
    }
}

fn read_rebases<'a>(file: &File<'a>, fixups: &mut Vec<Fixup<'a>>) -> Result<()> {
    let (mut opcodes, mut place) = (Cursor(file.dyld_info(0)?), Place::default());
    let mut is_pointer = false;
    while let Ok(byte) = opcodes.u8() {
        let (small, mut count, mut gap) = (byte & 0xF, 0, 0);
        match byte >> 4 {
            0 => break,
            1 => is_pointer = small == 1,
            2 => place.set(small, &mut opcodes)?,
            3 => place.skip(opcodes.uleb()?),
            4 => place.skip(u64::from(small) * POINTER),
            5 => count = small.into(),
            6 => count = opcodes.uleb()?,
            7 => (count, gap) = (1, opcodes.uleb()?),
            8 => (count, gap) = (opcodes.uleb()?, opcodes.uleb()?),
            _ => bail!("unknown opcode {byte:#x}"),
        }
        for _ in 0..count {
            ensure!(is_pointer, "a fixup's type is not a pointer");
            let address = place.next(file, gap)?;
            let target = Target::Local(file.at(address)?.u64()?);
            fixups.push(Fixup { address, target });
        }
    }
    Ok(())
}

/// Numbered as [`File::dyld_info`] has them.
#[derive(Clone, Copy, PartialEq)]
enum Binds {
    Eager = 1,
    Weak = 2,
    Lazy = 3,
}

fn read_binds<'a>(file: &File<'a>, stream: Binds, fixups: &mut Vec<Fixup<'a>>) -> Result<()> {
    let (mut opcodes, mut place) = (Cursor(file.dyld_info(stream as u32)?), Place::default());
    let mut library = (stream == Binds::Weak).then_some(ordinal::WEAK);
    let (mut import, mut is_pointer) = (Import::default(), stream != Binds::Eager);
    while let Ok(byte) = opcodes.u8() {
        let (small, mut count, mut gap) = (byte & 0xF, 0, 0);
        match byte >> 4 {
            0 if stream == Binds::Lazy => {}
            0 => break,
            1 => library = Some(small.into()),
            2 => library = Some(opcodes.uleb()? as i64),
            3 => library = Some(i64::from((small << 4) as i8 >> 4)),
            4 => (import.name, import.may_be_missing) = (opcodes.text()?, small & 1 != 0),
            5 => is_pointer = small == 1,
            6 => import.addend = opcodes.sleb()?,
            7 => place.set(small, &mut opcodes)?,
            8 => place.skip(opcodes.uleb()?),
            9 => count = 1,
            10 => (count, gap) = (1, opcodes.uleb()?),
            11 => (count, gap) = (1, u64::from(small) * POINTER),
            12 => (count, gap) = (opcodes.uleb()?, opcodes.uleb()?),
            _ => bail!("unknown opcode {byte:#x}"),
        }
        for _ in 0..count {
            ensure!(is_pointer, "a fixup's type is not a pointer");
            ensure!(!import.name.is_empty(), "a bind names no symbol");
            import.ordinal = library.context("a bind names no library")?;
            fixups.push(Fixup {
                address: place.next(file, gap)?,
                target: Target::Import(import),
            });
        }
    }
    Ok(())
}
