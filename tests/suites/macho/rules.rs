//! What dyld and the kernel demand of an image, beyond what it takes to read one.
//!
//! dyld applies some of these only to files from newer SDKs. Here all apply to all.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use weavec_test_macho::exports::{self, Definition};
use weavec_test_macho::file::{ARM64, BUNDLE, DYLIB, EXECUTABLE, File, Segment, holds, lc};
use weavec_test_macho::fixups::{self, Target};

use crate::linkedit;

pub fn check(file: &File<'_>) -> Result<()> {
    check_commands(file)?;
    check_identity(file)?;
    check_segments(file)?;
    linkedit::check(file)?;
    check_addresses(file)?;
    check_thread_variables(file)
}

pub fn page_size(cpu: u32) -> u64 {
    if cpu == ARM64 { 0x4000 } else { 0x1000 }
}

fn check_commands(file: &File<'_>) -> Result<()> {
    for command in &file.commands {
        let size = match command.kind {
            lc::SYMTAB | lc::UUID | lc::MAIN | lc::ENCRYPTION_INFO => 24,
            lc::DYSYMTAB => 80,
            lc::DYLD_INFO | lc::DYLD_INFO_ONLY => 48,
            lc::VERSION_MIN_MACOSX => 16,
            kind if linkedit::SIMPLE_TABLES.contains(&kind) => 16,
            lc::BUILD_VERSION => 24 + 8 * command.body().words::<4>()?[3] as usize,
            lc::ID_DYLIB | lc::RPATH | lc::LOAD_DYLINKER => {
                command.path().map(|_| command.bytes.len())?
            }
            kind if kind & lc::REQUIRED == 0 || lc::DEPENDENCIES.contains(&kind) => continue,
            kind => bail!("the unknown load command {kind:#x} is required"),
        };
        ensure!(
            command.bytes.len() == size,
            "load command {:#x} has a wrong size",
            command.kind
        );
    }
    Ok(())
}

fn check_identity(file: &File<'_>) -> Result<()> {
    ensure!(
        [EXECUTABLE, DYLIB, BUNDLE].contains(&file.kind),
        "an unknown type of file"
    );
    let (is_program, is_dylib) = (file.kind == EXECUTABLE, file.kind == DYLIB);
    let fixups = [lc::DYLD_INFO, lc::DYLD_INFO_ONLY, lc::CHAINED_FIXUPS];
    for (what, kinds, is_due) in [
        ("UUIDs", &[lc::UUID][..], true),
        (
            "platforms",
            &[lc::BUILD_VERSION, lc::VERSION_MIN_MACOSX],
            true,
        ),
        ("kinds of fixup", &fixups, true),
        ("install names", &[lc::ID_DYLIB], is_dylib),
        ("entry points", &[lc::MAIN, lc::UNIXTHREAD], is_program),
        ("dynamic linkers", &[lc::LOAD_DYLINKER], is_program),
    ] {
        let count = file.all(kinds).count();
        ensure!(count == usize::from(is_due), "it has {count} {what}");
    }
    ensure!(
        file.all(lc::DEPENDENCIES).count() > 0,
        "it links no library"
    );
    for kinds in [lc::DEPENDENCIES, &[lc::RPATH]] {
        let paths = file.paths(kinds)?;
        ensure!(
            BTreeSet::from_iter(&paths).len() == paths.len(),
            "a path is named twice"
        );
    }
    ensure!(
        file.can_slide() || file.cpu != ARM64,
        "an arm64 program must slide"
    );
    Ok(())
}

fn check_segments(file: &File<'_>) -> Result<()> {
    let (mut memory_end, mut file_end) = (0, 0);
    for segment in &file.segments {
        let Segment {
            name,
            memory,
            file: stored,
            ..
        } = segment;
        ensure!(
            memory.start >= memory_end,
            "{name} is out of order in memory"
        );
        memory_end = memory.end;
        if !stored.is_empty() {
            ensure!(
                stored.start >= file_end,
                "{name} is out of order in the file"
            );
            file_end = stored.end;
        }
        check_segment(file, segment).with_context(|| format!("in {name}"))?;
    }
    let text = &file.segment("__TEXT").context("no __TEXT")?.file;
    ensure!(
        text.start == 0 && text.end >= file.commands_end,
        "__TEXT lacks the header"
    );
    let is_last = file
        .segments
        .last()
        .is_some_and(|it| it.name == "__LINKEDIT");
    ensure!(
        is_last && file_end == file.bytes.len() as u64,
        "__LINKEDIT is not last"
    );
    if file.kind == EXECUTABLE {
        let first = &file.segments[0];
        let is_barred = first.memory.start == 0 && first.most_protection == 0;
        // The kernel kills an arm64 program with less than 4 GiB of it.
        let least = if file.cpu == ARM64 { 1 << 32 } else { 0x1000 };
        ensure!(
            is_barred && first.memory.end >= least,
            "page zero is too small"
        );
    }
    Ok(())
}

fn check_segment(file: &File<'_>, segment: &Segment<'_>) -> Result<()> {
    let Segment {
        memory,
        file: stored,
        protection,
        ..
    } = segment;
    let size = |range: &Range<u64>| range.end - range.start;
    ensure!(
        stored.end <= file.bytes.len() as u64,
        "it runs past the file's end"
    );
    ensure!(
        size(stored) <= size(memory),
        "it is larger in the file than in memory"
    );
    ensure!(
        (memory.start | stored.start) % page_size(file.cpu) == 0,
        "it does not start a page"
    );
    let is_right = match segment.name {
        "__TEXT" => *protection == 5,
        "__LINKEDIT" => *protection == 1,
        "__DATA" => *protection == 3,
        "__DATA_CONST" => *protection == 3 && segment.is_sealed,
        // No signed page may be both written and run.
        _ => *protection < 6,
    };
    ensure!(
        is_right && protection & !segment.most_protection == 0,
        "a wrong protection"
    );
    for section in &segment.sections {
        let (name, place) = (section.name, &section.memory);
        ensure!(
            memory.start <= place.start && place.end <= memory.end,
            "{name} lies outside"
        );
        if !place.is_empty() && ![holds::ZEROES, holds::THREAD_ZEROES].contains(&section.holds) {
            let offset = stored.start + (place.start - memory.start);
            ensure!(
                u64::from(section.offset) == offset,
                "{name} has a wrong offset"
            );
            ensure!(
                offset >= file.commands_end,
                "{name} overlaps the load commands"
            );
        }
    }
    Ok(())
}

/// What dyld calls, in order.
pub fn entry_points(file: &File<'_>) -> Result<Vec<u64>> {
    let (mut entries, fixups) = (Vec::new(), fixups::read(file)?);
    for section in file.sections() {
        match section.holds {
            holds::INITIALISER_OFFSETS => {
                for place in section.memory.clone().step_by(4) {
                    entries.push(file.base() + u64::from(file.at(place)?.u32()?));
                }
            }
            holds::INITIALISERS | holds::TERMINATORS => {
                for place in section.memory.clone().step_by(8) {
                    match fixups
                        .iter()
                        .find(|it| it.address == place)
                        .map(|it| it.target)
                    {
                        Some(Target::Local(address)) => entries.push(address),
                        _ => bail!("an initialiser is not rebased"),
                    }
                }
            }
            _ => {}
        }
    }
    entries.extend(file.main().ok().or(file.first_instruction()));
    Ok(entries)
}

fn check_addresses(file: &File<'_>) -> Result<()> {
    for address in [entry_points(file)?, file.function_starts()?].concat() {
        let is_code = file.segment_at(address).is_some_and(Segment::is_executable);
        ensure!(is_code, "the function at {address:#x} is not executable");
    }
    let image = file.base()..=file.segments.last().map_or(0, |it| it.memory.end);
    let mut rebased = BTreeSet::new();
    for fixup in fixups::read(file)? {
        if let Target::Local(target) = fixup.target {
            ensure!(
                image.contains(&(target << 8 >> 8)),
                "a rebase leads out of the image"
            );
            ensure!(rebased.insert(fixup.address), "a pointer is rebased twice");
        }
    }
    let libraries = 1..=file.all(lc::DEPENDENCIES).count() as u64;
    for (name, export) in exports::read(file)? {
        let is_valid = match export.definition {
            Definition::Local(address) | Definition::Resolved(address, _) => {
                image.contains(&address)
            }
            Definition::Elsewhere(library, _) => libraries.contains(&library),
            Definition::Absolute(_) => true,
        };
        ensure!(is_valid, "the export {name} leads nowhere");
    }
    let sections = Vec::from_iter(file.sections());
    for symbol in file.symbols()? {
        if let Some(index) = symbol.section.filter(|_| !symbol.name.starts_with("__mh_")) {
            let place = &sections
                .get(index)
                .context("a symbol names no section")?
                .memory;
            let is_inside = (place.start..=place.end).contains(&symbol.address);
            ensure!(
                is_inside,
                "the symbol {} is outside its section",
                symbol.name
            );
        }
    }
    Ok(())
}

fn check_thread_variables(file: &File<'_>) -> Result<()> {
    let of = |kinds: &'static [u8]| file.sections().filter(|it| kinds.contains(&it.holds));
    let template = Vec::from_iter(of(&[holds::THREAD_DATA, holds::THREAD_ZEROES]));
    let ends = template.first().zip(template.last());
    let size = ends.map_or(0, |(first, last)| last.memory.end - first.memory.start);
    for section in of(&[holds::THREAD_VARIABLES]) {
        ensure!(
            file.flags & 0x80_0000 != 0,
            "the header denies its thread-local variables"
        );
        for descriptor in section.memory.clone().step_by(24) {
            let offset = file.at(descriptor + 16)?.u64()?;
            ensure!(
                offset <= size,
                "a thread-local variable is outside its template"
            );
        }
    }
    Ok(())
}
