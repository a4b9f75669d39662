//! Finds the functions and source lines at addresses, from symbol tables and DWARF.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use addr2line::Context;
use gimli::{DwarfSections, EndianSlice, NativeEndian};
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};
use weavec_loader::name::Name;

use crate::{Frame, Source};

type Reader<'a> = EndianSlice<'a, NativeEndian>;

/// One function that is active at an address.
#[derive(Default)]
pub struct Place {
    pub function: Option<Name>,
    pub source: Option<Source>,
}

impl Place {
    /// Gives a function that is not inlined its symbol's name, if that says more.
    pub fn take_name(&mut self, symbol: Option<Name>) {
        // DWARF has only the bare name of a C++ function that is local to its file.
        if self.function.is_none() || symbol.as_ref().is_some_and(Name::is_mangled) {
            self.function = symbol;
        }
    }
}

/// The files that describe one module.
pub struct Files<'a, O> {
    pub module: &'a O,
    /// The module itself, unless it has a separate debug file.
    pub debug: &'a O,
    /// The file into which `dwz` moved what several debug files had in common.
    pub shared: Option<&'a O>,
}

impl<'data, O: Object<'data>> Files<'_, O> {
    /// The places at each of the link-time `addresses`: at least one, innermost first.
    pub fn places(&self, addresses: &[u64]) -> Vec<Vec<Place>> {
        let (sections, shared) = (dwarf_sections(self.debug), self.shared.map(dwarf_sections));
        let dwarf = sections.borrow_with_sup(shared.as_ref(), |it| Reader::new(it, NativeEndian));
        let context = Context::from_dwarf(dwarf).ok();
        let places_at = |&address: &u64| {
            let places = context.iter().flat_map(|it| dwarf_places(it, address));
            let mut places = Vec::from_iter(places);
            let mut outermost = places.pop().unwrap_or_default();
            let symbol = symbol_at(self.debug, address).or_else(|| symbol_at(self.module, address));
            outermost.take_name(symbol);
            places.push(outermost);
            places
        };
        addresses.iter().map(places_at).collect()
    }
}

/// A frame for each of the `places` at the address that `at` gives.
pub fn frames<'a>(at: &'a Frame, places: &'a [Place]) -> impl Iterator<Item = Frame> + 'a {
    places.iter().enumerate().map(|(index, place)| Frame {
        function: place.function.as_ref().map(|name| name.full.clone()),
        source: place.source.clone(),
        inlined: index + 1 < places.len(),
        ..at.clone()
    })
}

/// The build id or UUID, as frames give it.
pub fn build_id<'data>(file: &impl Object<'data>) -> Option<String> {
    let uuid = || file.mach_uuid().ok()?.map(|uuid| hex(&uuid));
    file.build_id().ok()?.map(hex).or_else(uuid)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Where the system keeps the debug file with this build id.
pub fn system_debug_file(build_id: &str) -> Option<String> {
    let (folder, name) = build_id.split_at_checked(2)?;
    Some(format!("/usr/lib/debug/.build-id/{folder}/{name}.debug"))
}

fn dwarf_places(context: &Context<Reader<'_>>, address: u64) -> Vec<Place> {
    let Ok(mut frames) = context.find_frames(address).skip_all_loads() else {
        return Vec::new();
    };
    let place = |frame: addr2line::Frame<'_, Reader<'_>>| Place {
        function: frame.function.map(|it| Name::new(it.name.slice())),
        source: frame.location.and_then(|location| {
            Some(Source {
                file: location.file?.into(),
                line: location.line,
                column: location.line.and(location.column).filter(|it| *it != 0),
            })
        }),
    };
    core::iter::from_fn(|| frames.next().ok()?.map(place)).collect()
}

/// Of a function's aliases, the one that a programmer would have written.
fn symbol_at<'data>(file: &impl Object<'data>, address: u64) -> Option<Name> {
    (file.symbols().chain(file.dynamic_symbols()))
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
        .filter(|symbol| address.wrapping_sub(symbol.address()) < symbol.size())
        .filter_map(|symbol| Some((symbol.is_local(), symbol.name_bytes().ok()?)))
        .min_by_key(|(local, name)| (*local, name.len()))
        .map(|(_, name)| Name::new(name))
}

fn dwarf_sections<'data>(file: &impl Object<'data>) -> DwarfSections<Cow<'data, [u8]>> {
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

/// `object` can decompress only with `std`.
fn section_contents<'data>(file: &impl Object<'data>, name: &str) -> Option<Cow<'data, [u8]>> {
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
