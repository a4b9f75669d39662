//! Where in a file each reader looks.

use std::ops::Range;

use fastrand::Rng;
use object::read::macho::{FatArch, MachOFatFile32};
use object::{BinaryFormat, File, Object, ObjectSection, ObjectSegment, SectionKind};

/// The size of an ELF file's header, and more than that of a universal file's table.
const HEADER_SIZE: usize = 64;
const WIDEST_FIELD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// An ELF file's headers, tables and data.
    Elf,
    /// The same in Mach-O, with all of `__LINKEDIT`.
    MachO,
    /// Unwind and exception tables.
    Unwind,
    Dwarf,
    /// Instructions and jump tables, which reach the lifter and every later phase.
    Code,
}

impl Part {
    pub const ALL: [Self; 5] = [
        Self::Elf,
        Self::MachO,
        Self::Unwind,
        Self::Dwarf,
        Self::Code,
    ];

    /// A range for each header and section, so that a small table is hit as often as a large one.
    pub fn regions(self, file: &[u8]) -> Vec<Range<usize>> {
        let mut all = Vec::new();
        if let Ok(universal) = MachOFatFile32::parse(file) {
            all.push((Self::MachO, 0..HEADER_SIZE));
            for slice in universal.arches() {
                let start = slice.offset() as usize;
                let own = regions_of_image(slice.data(file).unwrap_or_default());
                let moved = |at: usize| start.saturating_add(at);
                all.extend(
                    own.into_iter()
                        .map(|(part, it)| (part, moved(it.start)..moved(it.end))),
                );
            }
        } else {
            all = regions_of_image(file);
        }
        all.retain(|(part, it)| *part == self && it.len() >= WIDEST_FIELD && it.end <= file.len());
        all.into_iter().map(|(_, region)| region).collect()
    }

    /// Overwrites a few aligned fields in this part with extreme or random values.
    pub fn damage(self, file: &mut [u8], seed: u64) {
        let (regions, mut random) = (self.regions(file), Rng::with_seed(seed));
        for _ in 0..random.usize(1..6) {
            let Some(region) = random.choice(&regions) else {
                return;
            };
            let width = 1 << random.usize(0..4);
            let at = region.start + random.usize(..region.len() / width) * width;
            let values = [0, u64::MAX, u64::MAX >> (65 - 8 * width), random.u64(..)];
            let value = values[random.usize(..values.len())];
            file[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
        }
    }
}

fn regions_of_image(image: &[u8]) -> Vec<(Part, Range<usize>)> {
    let Ok(file) = File::parse(image) else {
        return Vec::new();
    };
    let range = |(start, size): (u64, u64)| start as usize..start.saturating_add(size) as usize;
    let format = match file.format() {
        BinaryFormat::MachO => Part::MachO,
        _ => Part::Elf,
    };
    let sections = file.sections().filter_map(|section| {
        let part = match section.name().ok()?.trim_start_matches(['.', '_']) {
            "eh_frame" | "eh_frame_hdr" | "unwind_info" => Part::Unwind,
            name if name.starts_with("gcc_except_tab") => Part::Unwind,
            name if name.starts_with("debug_") => Part::Dwarf,
            "rodata" | "const" => Part::Code,
            _ if section.kind() == SectionKind::Text => Part::Code,
            _ => format,
        };
        Some((part, range(section.file_range()?)))
    });
    let mut regions = Vec::from_iter(sections);

    // The headers lie before the first section, and ELF's table of sections after the last.
    let first = regions
        .iter()
        .map(|(_, it)| it.start)
        .filter(|start| *start > 0)
        .min();
    let last = regions.iter().map(|(_, it)| it.end).max();
    let links = file
        .segments()
        .find(|it| it.name() == Ok(Some("__LINKEDIT")));
    let tail = links.map_or(last.unwrap_or(0)..image.len(), |it| range(it.file_range()));
    let headers = [0..HEADER_SIZE, 0..first.unwrap_or(0), tail];
    // Each of them describes many things, and a section only one.
    for _ in 0..4 {
        regions.extend(headers.clone().map(|region| (format, region)));
    }
    regions
}
