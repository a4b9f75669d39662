//! Slices, load commands, segments and symbols.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use crate::bytes::{Cursor, part};

pub const X86_64: u32 = 0x0100_0007;
pub const ARM64: u32 = 0x0100_000C;

pub const EXECUTABLE: u32 = 2;
pub const DYLIB: u32 = 6;
pub const BUNDLE: u32 = 8;

pub const HEADER_SIZE: u32 = 32;

/// The kinds of load command.
pub mod lc {
    /// dyld refuses a command that has this bit and that it does not know.
    pub const REQUIRED: u32 = 0x8000_0000;
    pub const SYMTAB: u32 = 0x2;
    pub const UNIXTHREAD: u32 = 0x5;
    pub const DYSYMTAB: u32 = 0xB;
    pub const LOAD_DYLIB: u32 = 0xC;
    pub const ID_DYLIB: u32 = 0xD;
    pub const LOAD_DYLINKER: u32 = 0xE;
    pub const LOAD_WEAK_DYLIB: u32 = 0x18 | REQUIRED;
    pub const SEGMENT: u32 = 0x19;
    pub const UUID: u32 = 0x1B;
    pub const RPATH: u32 = 0x1C | REQUIRED;
    pub const CODE_SIGNATURE: u32 = 0x1D;
    pub const SPLIT_INFO: u32 = 0x1E;
    pub const REEXPORT_DYLIB: u32 = 0x1F | REQUIRED;
    pub const DYLD_INFO: u32 = 0x22;
    pub const DYLD_INFO_ONLY: u32 = 0x22 | REQUIRED;
    pub const LOAD_UPWARD_DYLIB: u32 = 0x23 | REQUIRED;
    pub const VERSION_MIN_MACOSX: u32 = 0x24;
    pub const FUNCTION_STARTS: u32 = 0x26;
    pub const MAIN: u32 = 0x28 | REQUIRED;
    pub const DATA_IN_CODE: u32 = 0x29;
    pub const SIGNING_REQUIREMENTS: u32 = 0x2B;
    pub const ENCRYPTION_INFO: u32 = 0x2C;
    pub const BUILD_VERSION: u32 = 0x32;
    pub const EXPORTS_TRIE: u32 = 0x33 | REQUIRED;
    pub const CHAINED_FIXUPS: u32 = 0x34 | REQUIRED;

    /// Those that library ordinals count.
    pub const DEPENDENCIES: &[u32] = &[
        LOAD_DYLIB,
        LOAD_WEAK_DYLIB,
        REEXPORT_DYLIB,
        LOAD_UPWARD_DYLIB,
    ];
}

/// The types of section.
pub mod holds {
    pub const ZEROES: u8 = 0x1;
    pub const INITIALISERS: u8 = 0x9;
    pub const TERMINATORS: u8 = 0xA;
    pub const THREAD_DATA: u8 = 0x11;
    pub const THREAD_ZEROES: u8 = 0x12;
    pub const THREAD_VARIABLES: u8 = 0x13;
    pub const INITIALISER_OFFSETS: u8 = 0x16;
}

/// One architecture's part of a file.
pub struct Slice<'a> {
    pub cpu: u32,
    pub subtype: u32,
    pub offset: u32,
    pub bytes: &'a [u8],
}

/// A thin file has one.
pub fn slices(bytes: &[u8]) -> Result<Vec<Slice<'_>>> {
    let mut header = Cursor(bytes);
    let [magic, count] = header.big_words()?;
    let slice = |[cpu, subtype, offset, size, _]: [u32; 5]| {
        Ok(Slice {
            cpu,
            subtype,
            offset,
            bytes: part(bytes, offset.into(), size.into())?,
        })
    };
    if magic == 0xCAFE_BABE {
        return (0..count).map(|_| slice(header.big_words()?)).collect();
    }
    let [_, cpu, subtype] = Cursor(bytes).words()?;
    Ok(vec![slice([cpu, subtype, 0, bytes.len() as u32, 0])?])
}

pub struct File<'a> {
    pub bytes: &'a [u8],
    pub cpu: u32,
    pub subtype: u32,
    pub kind: u32,
    pub flags: u32,
    pub commands: Vec<Command<'a>>,
    pub commands_end: u64,
    pub segments: Vec<Segment<'a>>,
}

#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub kind: u32,
    pub offset: usize,
    pub bytes: &'a [u8],
}

pub struct Segment<'a> {
    pub name: &'a str,
    pub memory: Range<u64>,
    pub file: Range<u64>,
    pub most_protection: u32,
    /// Read (1), write (2) and execute (4).
    pub protection: u32,
    /// dyld makes it read-only after its fixups.
    pub is_sealed: bool,
    pub sections: Vec<Section<'a>>,
}

pub struct Section<'a> {
    pub name: &'a str,
    pub memory: Range<u64>,
    pub offset: u32,
    pub holds: u8,
    pub has_code: bool,
}

pub struct Symbol<'a> {
    pub name: &'a str,
    /// The index of its section among all of the file's, if it is a definition there.
    pub section: Option<usize>,
    pub address: u64,
}

impl<'a> Command<'a> {
    /// The fields after its kind and size.
    pub fn body(self) -> Cursor<'a> {
        Cursor(&self.bytes[8..])
    }

    /// The path that a library or search-path command holds.
    pub fn path(self) -> Result<&'a str> {
        Cursor::at(self.bytes, self.body().u32()?)?.text()
    }
}

impl<'a> Segment<'a> {
    fn read(mut body: Cursor<'a>) -> Result<Self> {
        let name = body.name()?;
        let (memory, file) = (extent(&mut body)?, extent(&mut body)?);
        let [most_protection, protection, count, flags] = body.words()?;
        let section = |_| {
            let (name, _segment, memory) = (body.name()?, body.name()?, extent(&mut body)?);
            let [offset, _, _, _, flags, ..] = body.words::<8>()?;
            Ok(Section {
                name,
                memory,
                offset,
                holds: flags as u8,
                has_code: flags & 0x8000_0400 != 0,
            })
        };
        let sections = (0..count).map(section).collect::<Result<_>>()?;
        ensure!(body.0.is_empty(), "{name} is longer than its sections");
        Ok(Self {
            name,
            memory,
            file,
            most_protection,
            protection,
            is_sealed: flags & 0x10 != 0,
            sections,
        })
    }

    pub fn is_writable(&self) -> bool {
        self.protection & 2 != 0
    }

    pub fn is_executable(&self) -> bool {
        self.protection & 4 != 0
    }
}

fn extent(fields: &mut Cursor<'_>) -> Result<Range<u64>> {
    let (start, size) = (fields.u64()?, fields.u64()?);
    Ok(start..start.checked_add(size).context("a range wraps")?)
}

impl<'a> File<'a> {
    /// The slice for `cpu` of a thin or universal file.
    pub fn for_cpu(bytes: &'a [u8], cpu: u32) -> Result<Self> {
        let slice = slices(bytes)?.into_iter().find(|slice| slice.cpu == cpu);
        Self::read(slice.context("no slice for this architecture")?.bytes)
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let [magic, cpu, subtype, kind, count, size, flags] = Cursor(bytes).words()?;
        ensure!(magic == 0xFEED_FACF, "not 64-bit Mach-O");
        let area = part(bytes, HEADER_SIZE.into(), size.into())?;
        let (mut commands, mut at) = (Vec::new(), 0);
        for _ in 0..count {
            let [kind, size] = Cursor::at(area, at)?.words()?;
            ensure!(size >= 8 && size % 8 == 0, "a load command of size {size}");
            commands.push(Command {
                kind,
                offset: (HEADER_SIZE + at) as usize,
                bytes: part(area, at.into(), size.into())?,
            });
            at += size;
        }
        ensure!(at == size, "the load commands do not fill their area");
        let segments = commands.iter().filter(|it| it.kind == lc::SEGMENT);
        let segments = segments.map(|it| Segment::read(it.body()));
        let file = Self {
            bytes,
            cpu,
            subtype,
            kind,
            flags,
            segments: segments.collect::<Result<_>>()?,
            commands,
            commands_end: u64::from(HEADER_SIZE + size),
        };
        file.segment("__TEXT").context("no __TEXT segment")?;
        Ok(file)
    }

    pub fn all(&self, kinds: &[u32]) -> impl Iterator<Item = Command<'a>> {
        (self.commands.iter().copied()).filter(|command| kinds.contains(&command.kind))
    }

    pub fn command(&self, kind: u32) -> Option<Command<'a>> {
        self.all(&[kind]).next()
    }

    pub fn paths(&self, kinds: &[u32]) -> Result<Vec<&'a str>> {
        self.all(kinds).map(Command::path).collect()
    }

    /// The data that a command locates with one offset and size, or nothing.
    pub fn table(&self, kind: u32) -> Result<&'a [u8]> {
        self.nth_table(&[kind], 0)
    }

    /// The rebases (0), binds, weak binds, lazy binds or exports (4) of classic dyld info.
    pub fn dyld_info(&self, index: u32) -> Result<&'a [u8]> {
        self.nth_table(&[lc::DYLD_INFO, lc::DYLD_INFO_ONLY], index)
    }

    fn nth_table(&self, kinds: &[u32], index: u32) -> Result<&'a [u8]> {
        let Some(command) = self.all(kinds).next() else {
            return Ok(&[]);
        };
        let [offset, size] = Cursor::at(command.body().0, 8 * index)?.words()?;
        part(self.bytes, offset.into(), size.into())
    }

    pub fn segment(&self, name: &str) -> Option<&Segment<'a>> {
        self.segments.iter().find(|segment| segment.name == name)
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section<'a>> {
        self.segments.iter().flat_map(|segment| &segment.sections)
    }

    pub fn section(&self, segment: &str, name: &str) -> Option<&Section<'a>> {
        (self.segment(segment)?.sections.iter()).find(|section| section.name == name)
    }

    /// The link-time address of the header.
    pub fn base(&self) -> u64 {
        self.segment("__TEXT").map_or(0, |text| text.memory.start)
    }

    pub fn can_slide(&self) -> bool {
        self.kind != EXECUTABLE || self.flags & 0x20_0000 != 0
    }

    pub fn segment_at(&self, address: u64) -> Option<&Segment<'a>> {
        (self.segments.iter()).find(|segment| segment.memory.contains(&address))
    }

    /// What is mapped from `address` to the end of its segment's data.
    pub fn at(&self, address: u64) -> Result<Cursor<'a>> {
        let segment = self.segment_at(address);
        let segment = segment.with_context(|| format!("{address:#x} is in no segment"))?;
        let size = segment.file.end - segment.file.start;
        let data = part(self.bytes, segment.file.start, size)?;
        Cursor::at(data, address - segment.memory.start)
    }

    pub fn contents(&self, memory: &Range<u64>) -> Result<&'a [u8]> {
        match memory.is_empty() {
            true => Ok(&[]),
            false => part(self.at(memory.start)?.0, 0, memory.end - memory.start),
        }
    }

    /// The link-time address of `main`.
    pub fn main(&self) -> Result<u64> {
        let main = self.command(lc::MAIN).context("no LC_MAIN")?;
        Ok(self.base() + main.body().u64()?)
    }

    /// Where an old x86-64 program starts instead.
    pub fn first_instruction(&self) -> Option<u64> {
        const RIP_AT: u32 = 16 + 16 * 8;
        Cursor::at(self.command(lc::UNIXTHREAD)?.bytes, RIP_AT)
            .ok()?
            .u64()
            .ok()
    }

    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>> {
        let Some(command) = self.command(lc::SYMTAB) else {
            return Ok(Vec::new());
        };
        let [offset, count, names, names_size] = command.body().words()?;
        let names = part(self.bytes, names.into(), names_size.into())?;
        let mut entries = Cursor::at(self.bytes, offset)?;
        let symbol = |_| {
            let name = Cursor::at(names, entries.u32()?)?.text()?;
            let [kind, section, _, _] = entries.take()?;
            let is_in_section = kind & 0xEE == 0x0E;
            Ok(Symbol {
                name,
                section: is_in_section.then(|| usize::from(section).wrapping_sub(1)),
                address: entries.u64()?,
            })
        };
        (0..count).map(symbol).collect()
    }

    pub fn function_starts(&self) -> Result<Vec<u64>> {
        let mut steps = Cursor(self.table(lc::FUNCTION_STARTS)?);
        let (mut starts, mut address) = (Vec::new(), self.base());
        while steps.0.first().is_some_and(|&byte| byte != 0) {
            address = address.wrapping_add(steps.uleb()?);
            starts.push(address);
        }
        Ok(starts)
    }
}
