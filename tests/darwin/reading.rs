//! The runtime's readers of Mach-O, on linked files and against the tests' own reader.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use weavec_reports::places::Files;
use weavec_runtime::mach::compact::{self, Frame};
use weavec_runtime::mach::dsym;
use weavec_runtime::mach::image::Mapped;
use weavec_test_macho::file::{File, lc};
use weavec_test_macho::fixups::Target;
use weavec_test_macho::unwind::{Found, Tables};
use weavec_test_macho::{compact as reference, exports};
use weavec_tests::packages;
use weavec_tests::process::Run;

use crate::headers::compile;
use crate::{Runtime, linking};

/// Lays a library's segments out as dyld would.
fn map(file: &File<'_>) -> Result<Mapped> {
    let end = file
        .segments
        .iter()
        .map(|it| it.memory.end)
        .max()
        .context("no segments")?;
    let memory = vec![0; end as usize].leak();
    for segment in &file.segments {
        let bytes = &file.bytes[segment.file.start as usize..segment.file.end as usize];
        memory[segment.memory.start as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    let start = memory.as_ptr().expose_provenance();
    // SAFETY: a library is linked at zero, and this one is kept for good.
    Ok(unsafe { Mapped::new(start, start) })
}

fn uuid(file: &File<'_>) -> Result<[u8; 16]> {
    Ok(file.command(lc::UUID).context("no UUID")?.bytes[8..].try_into()?)
}

const LIBRARY: &str = "
int counter = 1;
int first(int n) { return n + counter; }
int last(int n) { return first(n) + 1; }
__attribute__((weak)) void _ZdlPv(void *block) { (void)block; }
";

pub fn reads_a_mapped_image(runtime: &Runtime) -> Result<()> {
    let (file, image) = (&runtime.file, map(&runtime.file)?);
    let place = |name| {
        let memory = &file.segment(name).context("no segment")?.memory;
        anyhow::Ok(image.slide + memory.start as usize..image.slide + memory.end as usize)
    };
    ensure!(image.uuid() == Some(uuid(file)?) && !image.is_in_shared_cache());
    ensure!(image.extent() == (image.slide..place("__LINKEDIT")?.end));
    ensure!(image.variables().eq([place("__DATA")?]));
    for fixup in &runtime.fixups {
        let address = image.slide + fixup.address as usize;
        ensure!(
            image.bound_data().any(|data| data.contains(&address)),
            "{fixup:?}"
        );
    }
    ensure!(image.overriding_exports().count() == 0);
    for (name, export) in exports::read(file)? {
        if let exports::Definition::Local(address) = export.definition
            && name.starts_with("___weavec_load")
        {
            let found = image.function_name(image.slide + address as usize + 5);
            ensure!(found == Some(&name.as_bytes()[1..]), "{name} is not found");
        }
    }
    // A function whose symbol was stripped must not take the name of the one before it.
    let (name, mut stripped) = (b"___weavec_load8\0", file.bytes.to_vec());
    let at = file
        .bytes
        .windows(name.len())
        .rposition(|text| text == name);
    stripped[at.context("no name")?] = 0;
    let symbols = file.symbols()?;
    let symbol = symbols.iter().find(|it| it.name == "___weavec_load8");
    let stripped = map(&File::read(&stripped)?)?;
    let address = stripped.slide + symbol.context("no symbol")?.address as usize;
    ensure!(stripped.function_name(address + 5).is_none());

    let folder = compile(runtime, LIBRARY, &["-shared"])?;
    let replacing = map(&File::read(&fs::read(folder.path().join("output"))?)?)?;
    ensure!(replacing.overriding_exports().any(|name| name == b"_ZdlPv"));
    Ok(())
}

/// How the runtime would unwind the code at `offset`.
fn frame_at(runtime: &Runtime, image: Mapped, offset: u64) -> Option<Frame> {
    let entry = compact::look_up(image.section("__TEXT", "__unwind_info")?, offset as u32)?;
    let immediate = |at| {
        runtime
            .file
            .at(u64::from(entry.start) + at as u64)
            .ok()?
            .u32()
            .ok()
    };
    let frame = match runtime.is_arm64() {
        true => compact::arm64_frame(entry.encoding),
        false => compact::x86_64_frame(entry.encoding, immediate),
    };
    match frame? {
        Frame::Dwarf(hint) => {
            let (section, address) = (
                image.section("__TEXT", "__eh_frame")?,
                image.slide + offset as usize,
            );
            let found = compact::find_entry(section, hint as usize, address)?;
            // A hint of zero leads to the same one, past every other.
            (compact::find_entry(section, 0, address)? == found)
                .then_some(Frame::Dwarf(found as u32))
        }
        frame => Some(frame),
    }
}

pub fn reads_unwind_tables(runtime: &Runtime) -> Result<()> {
    let (image, tables) = (map(&runtime.file)?, Tables::read(&runtime.file)?);
    let starts = runtime.file.function_starts()?;
    ensure!(starts.len() > 500);
    for address in starts {
        let expected = match tables.find(address)? {
            None => None,
            Some(Found::Dwarf(entry)) => Some(Frame::Dwarf(entry.offset() as u32)),
            Some(Found::Compact(entry)) => {
                let frame = reference::Frame::of(&entry, &runtime.file)?;
                let frame_pointer = if runtime.is_arm64() { 29 } else { 6 };
                let saved = frame.saved.iter().find(|it| it.0.0 == frame_pointer);
                Some(match frame.base.0 == frame_pointer {
                    true => Frame::Linked,
                    false => Frame::Sized {
                        bytes: frame.size as u32,
                        fp: saved.map(|it| -8 * it.1 as i64),
                    },
                })
            }
        };
        let found = frame_at(runtime, image, address);
        ensure!(
            found == expected,
            "{address:#x}: {found:?}, and not {expected:?}"
        );
    }
    Ok(())
}

/// Every stack trace starts in one of them, so without a rule there it would be empty.
pub fn can_unwind_its_own_entries(runtime: &Runtime) -> Result<()> {
    let image = map(&runtime.file)?;
    let records = runtime
        .file
        .section("__DATA", "__weavec_next")
        .context("no records")?;
    for record in records.memory.clone().step_by(linking::RECORD) {
        let (name, Some(Target::Local(ours))) =
            (runtime.name_at(record)?, runtime.pointer_at(record + 8))
        else {
            bail!("a record leads nowhere");
        };
        // That one only jumps.
        ensure!(
            frame_at(runtime, image, ours).is_some() || name == "_makecontext",
            "{name}"
        );
    }
    // Theirs must be exact at every instruction, which no compact encoding is.
    let symbols = runtime.file.symbols()?;
    for name in linking::entry_points() {
        let symbol = symbols
            .iter()
            .find(|it| it.name == name)
            .context("no entry point")?;
        let frame = frame_at(runtime, image, symbol.address);
        ensure!(
            matches!(frame, Some(Frame::Dwarf(_))),
            "{name} has {frame:?}"
        );
    }
    Ok(())
}

pub fn reads_a_universal_dsym(runtime: &Runtime) -> Result<()> {
    let dsymutil = match cfg!(target_os = "macos") {
        true => "dsymutil",
        false => packages::install(&["llvm-19"]).map(|()| "dsymutil-19")?,
    };
    let folder = compile(
        runtime,
        LIBRARY,
        &["-shared", "-g", "-O0", "-fno-sanitize=all"],
    )?;
    let path = folder.path().join("output");
    Command::new(dsymutil).arg(&path).succeed()?;
    let guarded = path
        .with_extension("guarded")
        .into_os_string()
        .into_encoded_bytes();
    let mut candidates = dsym::candidates(&guarded).into_iter();
    let thin = (candidates.find_map(|it| fs::read(String::from_utf8(it).ok()?).ok()))
        .context("the dSYM is not found")?;

    // Another file comes first in it.
    let (other, first) = (runtime.file.bytes, 64);
    let second = first + other.len().next_multiple_of(8);
    let header = [
        0xCAFE_BABE,
        2,
        7,
        3,
        first,
        other.len(),
        3,
        7,
        3,
        second,
        thin.len(),
        3,
    ];
    let mut universal = Vec::from_iter(header.into_iter().flat_map(|it| (it as u32).to_be_bytes()));
    for (offset, slice) in [(first, other), (second, &thin)] {
        universal.resize(offset, 0);
        universal.extend(slice);
    }

    let bytes = fs::read(path)?;
    let library = File::read(&bytes)?;
    let symbols = library.symbols()?;
    let last = symbols
        .iter()
        .find(|it| it.name == "_last" && it.section.is_some());
    for file in [&thin, &universal] {
        ensure!(dsym::slice_with(file, [1; 16]).is_none());
        let debug = &dsym::slice_with(file, uuid(&library)?).context("no slice has its UUID")?;
        let (module, shared) = (debug, None);
        let places = Files {
            module,
            debug,
            shared,
        }
        .places(&[last.context("no symbol")?.address]);
        let source = places[0][0].source.as_ref().context("no line")?;
        ensure!(
            source.file.ends_with("source.c") && source.line == Some(4),
            "{source}"
        );
    }
    Ok(())
}
