//! Universal files, which hold one image for each architecture.

use object::macho::{self, CpuSubtype, CpuType, FatArch32, FatArch64};
use object::read::macho::{FatArch, MachOFatFile};

use super::File;
use crate::error::{Error, Result};

/// Java's class files start with the same word, and then a version of at least 45.
const MOST_IMAGES: u32 = 44;

/// As a power of two: the larger of the page sizes.
const ALIGNMENT: u32 = 14;

pub struct Slice<'a> {
    cpu: (CpuType, CpuSubtype),
    pub bytes: &'a [u8],
}

impl Slice<'_> {
    pub fn is_supported(&self) -> bool {
        matches!(self.architecture(), "x86_64" | "x86_64h" | "arm64")
    }

    pub fn architecture(&self) -> &'static str {
        match (self.cpu.0, self.cpu.1.id().0) {
            (macho::CPU_TYPE_X86_64, 8) => "x86_64h",
            (macho::CPU_TYPE_X86_64, _) => "x86_64",
            (macho::CPU_TYPE_ARM64, 0 | 1) => "arm64",
            (macho::CPU_TYPE_ARM64, _) => "arm64e",
            (macho::CPU_TYPE_X86, _) => "i386",
            _ => "other",
        }
    }
}

pub fn is_universal(head: &[u8]) -> bool {
    let word = |at: usize| Some(u32::from_be_bytes(*head.get(at..)?.first_chunk()?));
    matches!(
        (word(0), word(4)),
        (
            Some(macho::FAT_MAGIC | macho::FAT_MAGIC_64),
            Some(1..=MOST_IMAGES)
        )
    )
}

pub fn slices(data: &[u8]) -> Result<Vec<Slice<'_>>> {
    match data.starts_with(&macho::FAT_MAGIC_64.to_be_bytes()) {
        true => slices_as::<FatArch64>(data),
        false => slices_as::<FatArch32>(data),
    }
}

fn slices_as<Entry: FatArch>(data: &[u8]) -> Result<Vec<Slice<'_>>> {
    let file =
        MachOFatFile::<Entry>::parse(data).or(Err(Error::Truncated("list of architectures")))?;
    let slice = |entry: &Entry| {
        Ok(Slice {
            cpu: (entry.cputype(), entry.cpusubtype()),
            bytes: entry
                .data(data)
                .or(Err(Error::Truncated("last architecture")))?,
        })
    };
    file.arches().iter().map(slice).collect()
}

/// Those that can be read, in a file that is universal or not.
pub fn images(data: &[u8]) -> impl Iterator<Item = File<'_>> {
    let all = match is_universal(data) {
        true => Vec::from_iter(slices(data).into_iter().flatten().map(|it| it.bytes)),
        false => vec![data],
    };
    all.into_iter().filter_map(|it| File::parse(it).ok())
}

/// The file that holds `images` in place of `slices`.
pub fn join(slices: &[Slice], images: &[&[u8]]) -> Result<Vec<u8>> {
    let (mut header, mut out) = (vec![macho::FAT_MAGIC, slices.len() as u32], vec![0]);
    for (slice, image) in slices.iter().zip(images) {
        let offset = out.len().next_multiple_of(1 << ALIGNMENT);
        out.resize(offset, 0);
        out.extend_from_slice(image);
        u32::try_from(out.len()).or(Err(Error::Limit("a universal file may be 4 GiB".into())))?;
        header.extend([
            slice.cpu.0.0,
            slice.cpu.1.0,
            offset as u32,
            image.len() as u32,
            ALIGNMENT,
        ]);
    }
    let header = Vec::from_iter(header.into_iter().flat_map(u32::to_be_bytes));
    out[..header.len()].copy_from_slice(&header);
    Ok(out)
}
