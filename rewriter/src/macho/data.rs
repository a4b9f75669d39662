//! Describes a Mach-O image's variables. Its symbols have no sizes, so DWARF or the next symbol
//! gives each one's end.

use object::macho;
use object::read::macho::{Nlist, Section};
use weavec_arch::Address;

use super::file::{Load, section_range};
use super::{File, LE, SectionHeader, Symbol};
use crate::debug::DebugInfo;
use crate::globals::{Binding, Data, DataSection, DataSymbol};
use crate::program::{Addresses, CodePointer};

const VARIABLES: [&[u8]; 3] = [b"__data", b"__bss", b"__common"];
const CONSTANTS: &[u8] = b"__const";

/// Collectors find data segments with these.
const SEGMENT_FINDERS: [&str; 7] = [
    "get_end",
    "get_etext",
    "get_edata",
    "getsectbynamefromheader_64",
    "getsegbyname",
    "getsegmentdata",
    "_dyld_register_func_for_remove_image",
];

/// `pointers` are the words that hold an address in the image, and `relocated` all that dyld writes.
pub fn read(
    file: &File,
    dsym: Option<&File>,
    debug: &DebugInfo,
    pointers: Vec<CodePointer>,
    relocated: Addresses,
) -> Data {
    // A dSYM keeps the symbols that were stripped from its image.
    let names = dsym
        .filter(|it| it.symbols.len() > file.symbols.len())
        .unwrap_or(file);
    let labels = Addresses::from_iter(
        (names.definitions().filter(|(_, it)| !is_inner(it))).map(|(address, _)| address),
    );
    let ordinary = |load: &'_ Load| {
        Vec::from_iter(
            load.sections
                .iter()
                .filter(|it| is_ordinary(it))
                .map(|it| (*it, describe(load, it))),
        )
    };
    let (headers, sections): (Vec<_>, Vec<_>) = file.loads.iter().flat_map(ordinary).unzip();

    let object = |(start, symbol): (Address, &Symbol)| {
        let section = headers
            .iter()
            .find(|it| section_range(it).contains(&start))?;
        let name = String::from_utf8_lossy(names.name_of(symbol)).into_owned();
        let end = section_range(section).end;
        let next = labels.within(start + 1..end).first().map_or(end, |&it| it);
        // Several variables may be merged under one symbol, which is then named for none.
        let described =
            (debug.variables_in(start..start + 1).iter()).filter(|it| name.contains(&it.name));
        let kind = described
            .filter_map(|it| it.kind)
            .find(|it| !it.is_flexible && it.size > 0);
        let exact = kind
            .map(|it| start + it.size)
            .filter(|it| (start..=next).contains(it));
        // Assembly puts labels inside its tables, but gives each zero-filled object just one.
        let is_whole = exact.is_some() || section.section_type(LE) == macho::S_ZEROFILL;
        let is_variable = !name.starts_with("_ZT") && !is_inner(symbol);
        (is_variable && (is_whole || section.name() != CONSTANTS)).then(|| DataSymbol {
            range: start..exact.unwrap_or(next),
            binding: match symbol.n_type.is_ext() && is_whole && !file.is_executable() {
                true => Binding::Exported,
                false => Binding::Local,
            },
            is_scalar: false,
            name,
        })
    };
    let symbols = Vec::from_iter(names.definitions().filter_map(object));
    let variables = || (headers.iter().filter(|it| it.name() != CONSTANTS)).map(section_range);
    let is_local_variable = |(at, it): (Address, &Symbol)| {
        !it.n_type.is_ext() && variables().any(|range| range.contains(&at))
    };
    // A small section, such as the thread-locals' first values, may lie where padding would.
    let others = file
        .sections()
        .filter(|it| !is_ordinary(it))
        .map(section_range);
    Data {
        symbols,
        markers: others
            .filter(|it| !it.is_empty())
            .map(|it| it.start)
            .collect(),
        names_locals: names.definitions().any(is_local_variable),
        looks_for_segments: SEGMENT_FINDERS.iter().any(|it| file.symbol(it).is_some()),
        starts: variables().map(|it| it.start).collect(),
        ends: variables().map(|it| it.end).collect(),
        // A chain of fixups cannot leave its page.
        immovable: relocated.clone(),
        relocated,
        pointers,
        sections,
        ..Data::default()
    }
}

fn is_ordinary(section: &SectionHeader) -> bool {
    VARIABLES.contains(&section.name()) || section.name() == CONSTANTS
}

/// A second label on an object, anywhere within it.
fn is_inner(symbol: &Symbol) -> bool {
    symbol.n_desc(LE).0 & macho::N_ALT_ENTRY.0 != 0
}

fn describe(load: &Load, section: &SectionHeader) -> DataSection {
    let range = section_range(section);
    DataSection {
        alignment: 1 << section.align(LE).min(31),
        has_slack: section.section_type(LE) == macho::S_ZEROFILL
            && load.allows(macho::VM_PROT_WRITE)
            && load
                .sections
                .iter()
                .all(|it| section_range(it).end <= range.end),
        range,
    }
}
