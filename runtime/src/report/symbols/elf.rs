//! Reads names and lines from an ELF file and from its separate debug files.

use alloc::borrow::Cow;
use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::CStr;

use addr2line::{Context, Location};
use gimli::{DwarfSections, EndianSlice, NativeEndian};
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::{Name, Place};
use crate::report::system::Mapped;

type Elf<'a> = object::read::elf::ElfFile64<'a, object::NativeEndian>;
type Reader<'a> = EndianSlice<'a, NativeEndian>;

const DEBUG_ROOT: &[u8] = b"/usr/lib/debug";

/// The places at each of the link-time `addresses`. `None` if the file cannot be read.
pub fn places(path: &CStr, addresses: &[u64]) -> Option<Vec<Vec<Place>>> {
    let bytes = Mapped::open(path)?;
    let file = Elf::parse(&*bytes).ok()?;
    let debug_bytes = find_debug_file(&file, path.to_bytes());
    let debug = (debug_bytes.as_deref()).and_then(|bytes| Elf::parse(bytes).ok());
    let debug = debug.as_ref().unwrap_or(&file);
    let shared_bytes = find_shared_debug_file(debug);
    let shared = (shared_bytes.as_deref()).and_then(|bytes| Elf::parse(bytes).ok());

    let (sections, shared) = (dwarf_sections(debug), shared.as_ref().map(dwarf_sections));
    let dwarf = sections.borrow_with_sup(shared.as_ref(), |bytes| Reader::new(bytes, NativeEndian));
    let context = Context::from_dwarf(dwarf).ok();

    let places_at = |&address: &u64| {
        let mut places = Vec::from_iter(context.iter().flat_map(|it| dwarf_places(it, address)));
        let mut outermost = places.pop().unwrap_or_default();
        let symbol = symbol_at(debug, address).or_else(|| symbol_at(&file, address));
        // DWARF has only the bare name of a C++ function that is local to its file.
        if outermost.function.is_none() || symbol.as_ref().is_some_and(Name::is_mangled) {
            outermost.function = symbol;
        }
        places.push(outermost);
        places
    };
    Some(addresses.iter().map(places_at).collect())
}

fn dwarf_places(context: &Context<Reader<'_>>, address: u64) -> Vec<Place> {
    let Ok(mut frames) = context.find_frames(address).skip_all_loads() else {
        return Vec::new();
    };
    let place = |frame: addr2line::Frame<'_, Reader<'_>>| Place {
        function: frame.function.map(|it| Name::new(it.name.slice())),
        source: frame.location.and_then(source),
    };
    core::iter::from_fn(|| frames.next().ok()?.map(place)).collect()
}

fn source(location: Location<'_>) -> Option<String> {
    let file = location.file?;
    Some(match (location.line, location.column) {
        (Some(line), Some(column @ 1..)) => format!("{file}:{line}:{column}"),
        (Some(line), _) => format!("{file}:{line}"),
        (None, _) => file.into(),
    })
}

/// Of a function's aliases, the one that a programmer would have written.
fn symbol_at(file: &Elf<'_>, address: u64) -> Option<Name> {
    (file.symbols().chain(file.dynamic_symbols()))
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
        .filter(|symbol| address.wrapping_sub(symbol.address()) < symbol.size())
        .filter_map(|symbol| Some((symbol.is_local(), symbol.name_bytes().ok()?)))
        .min_by_key(|(local, name)| (*local, name.len()))
        .map(|(_, name)| Name::new(name))
}

fn dwarf_sections<'a>(file: &Elf<'a>) -> DwarfSections<Cow<'a, [u8]>> {
    let contents = |id: gimli::SectionId| match id {
        // They are large, and describe only variables.
        gimli::SectionId::DebugLoc | gimli::SectionId::DebugLocLists => None,
        _ => section_contents(file, id.name()),
    };
    let Ok(sections) = DwarfSections::load(|id| {
        Ok::<_, core::convert::Infallible>(contents(id).unwrap_or_default())
    });
    sections
}

fn section_contents<'a>(file: &Elf<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let stored = file.section_by_name(name)?.compressed_data().ok()?;
    if stored.format == CompressionFormat::None {
        return Some(stored.data.into());
    }
    let mut bytes = Vec::new();
    (bytes.try_reserve_exact(stored.uncompressed_size as usize)).ok()?;
    bytes.resize(stored.uncompressed_size as usize, 0);
    let (input, output) = (stored.data, &mut bytes[..]);
    match stored.format {
        CompressionFormat::Zlib => {
            let input = core::iter::once(input);
            miniz_oxide::inflate::decompress_slice_iter_to_slice(output, input, true, true).ok()?
        }
        CompressionFormat::Zstandard => {
            let mut decoder = ruzstd::decoding::FrameDecoder::new();
            decoder.decode_all(input, output).ok()?
        }
        _ => return None,
    };
    Some(bytes.into())
}

/// Looks where gdb does: by build id, then by `.gnu_debuglink`.
fn find_debug_file(file: &Elf<'_>, path: &[u8]) -> Option<Mapped> {
    if file.has_debug_symbols() {
        return None;
    }
    let by_link = || {
        let (name, checksum) = file.gnu_debuglink().ok()??;
        let folder = &path[..path
            .iter()
            .rposition(|it| *it == b'/')
            .map_or(0, |at| at + 1)];
        let candidates = [
            vec![folder, name],
            vec![folder, b".debug/", name],
            vec![DEBUG_ROOT, folder, name],
        ];
        let mut files = candidates.iter().filter_map(|parts| open(parts));
        files.find(|bytes| crc32fast::hash(bytes) == checksum)
    };
    let build_id = file.build_id().ok().flatten();
    build_id.and_then(open_by_build_id).or_else(by_link)
}

/// The file into which `dwz` moved what several debug files had in common.
fn find_shared_debug_file(file: &Elf<'_>) -> Option<Mapped> {
    let (path, build_id) = file.gnu_debugaltlink().ok()??;
    open_by_build_id(build_id).or_else(|| open(&[path]))
}

fn open_by_build_id(id: &[u8]) -> Option<Mapped> {
    let hex = String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
    let (folder, name) = hex.as_bytes().split_at_checked(2)?;
    open(&[DEBUG_ROOT, b"/.build-id/", folder, b"/", name, b".debug"])
}

fn open(path_parts: &[&[u8]]) -> Option<Mapped> {
    Mapped::open(&CString::new(path_parts.concat()).ok()?)
}
