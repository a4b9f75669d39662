//! Describes an ELF file's variables, and makes its tables follow those that move.

use std::collections::HashSet;
use std::ops::Range;

use memchr::memmem;
use object::elf;
use object::pod::bytes_of;
use object::read::elf::{FileHeader, RelrIterator, SectionHeader as _, Sym, SymbolTable};
use weavec_arch::Address;

use super::file::{has_flag, memory_range, section_range};
use super::{DebugFiles, File, Header, LE, SectionHeader, Symbol};
use crate::error::Result;
use crate::globals::{Binding, Data, DataSection, DataSymbol, Globals};
use crate::program::{Addresses, CodePointer, Ranges};

const ORDINARY_SECTIONS: [&str; 4] = [".rodata", ".data.rel.ro", ".data", ".bss"];

/// Linkers define these whether or not anything uses them, the last four on arm64.
const BOUNDS: [&str; 9] = [
    "__data_start",
    "data_start",
    "_edata",
    "__bss_start",
    "_end",
    "__bss_start__",
    "__bss_end__",
    "_bss_end__",
    "__end__",
];
/// And these only for code that asks.
const REQUESTED_BOUNDS: [&str; 4] = ["etext", "edata", "end", "__executable_start"];

/// Labels that delimit nothing.
const HARMLESS_LABELS: [&str; 3] = ["__TMC_END__", "__TMC_LIST__", "__TM_CLONE_TABLE__"];
const START_UP_FUNCTIONS: [&str; 2] = ["deregister_tm_clones", "register_tm_clones"];
/// Those two take no more, and have no size.
const START_UP_BYTES: u64 = 48;

/// One word, although its symbol has no size.
const HANDLE: &str = "__dso_handle";
const SCALARS: [&str; 5] = [HANDLE, "completed.0", "stdin", "stdout", "stderr"];

struct Named<'a> {
    name: String,
    symbol: &'a Symbol,
    /// Its index in the dynamic table.
    dynamic: Option<u32>,
}

impl Named<'_> {
    fn is_among(&self, names: &[&str]) -> bool {
        names.contains(&&*self.name)
    }

    fn range(&self) -> Range<Address> {
        let start = Address(self.symbol.st_value(LE));
        start
            ..start
                + if self.name == HANDLE {
                    8
                } else {
                    self.symbol.st_size(LE)
                }
    }

    fn may_be_data(&self) -> bool {
        is_address(self.symbol)
            && [elf::STT_OBJECT, elf::STT_NOTYPE].contains(&self.symbol.st_type())
    }
}

fn is_address(symbol: &Symbol) -> bool {
    !symbol.is_undefined(LE) && !symbol.is_absolute(LE) && symbol.st_type() != elf::STT_TLS
}

fn full_table(bytes: &[u8]) -> Option<SymbolTable<'_, Header>> {
    let sections = Header::parse(bytes).ok()?.sections(LE, bytes).ok()?;
    let table = sections.symbols(LE, bytes, elf::SHT_SYMTAB).ok();
    table.filter(|table| !table.is_empty())
}

fn all_symbols<'a>(file: &File<'a>, debug: &'a DebugFiles) -> Vec<Named<'a>> {
    let named = |name: &[u8], symbol, dynamic| {
        // The full table spells out a symbol's version.
        let name = name.split(|&byte| byte == b'@').next().unwrap_or_default();
        Named {
            name: String::from_utf8_lossy(name).into_owned(),
            symbol,
            dynamic,
        }
    };
    let table = (debug.separate().and_then(full_table)).or_else(|| full_table(file.data));
    let table = table.unwrap_or_default();
    let exported = (0..).zip(file.symbols);
    (exported.map(|(index, it)| named(file.string(it.st_name(LE).into()), it, Some(index))))
        .chain(
            (table.iter()).map(|it| named(table.symbol_name(LE, it).unwrap_or_default(), it, None)),
        )
        .collect()
}

/// `pointers` are the relocated words that hold an address in the image.
pub fn read(file: &File, debug: &DebugFiles, mut pointers: Vec<CodePointer>) -> Result<Data> {
    let symbols = all_symbols(file, debug);
    let sections = ordinary_sections(file);
    let is_ordinary = |range: &Range<Address>| {
        let mut all = sections.iter().map(|it| &it.range);
        all.any(|it| it.contains(&range.start) && (range.start..=it.end).contains(&range.end))
    };
    let binding = bindings(file);
    let (mut objects, mut markers, mut others) = (Vec::new(), Vec::new(), HashSet::new());
    for named in symbols.iter().filter(|it| it.may_be_data()) {
        let range = named.range();
        // Nothing indexes C++'s tables for a class by mistake.
        let is_variable = !named.name.starts_with("_ZT") && !named.name.starts_with("__abi_tag");
        if named.is_among(&BOUNDS) || named.is_among(&HARMLESS_LABELS) {
        } else if range.is_empty() {
            // On arm64, `$d` and `$x` only tell data from code.
            let is_local = [".L", "$d", "$x"]
                .iter()
                .any(|it| named.name.starts_with(it));
            let is_marker = !is_local && !is_elsewhere(file, named.symbol);
            markers.extend(is_marker.then_some(range.start));
        } else if is_variable && is_ordinary(&range) {
            objects.push(DataSymbol {
                range,
                name: named.name.clone(),
                binding: binding(named),
                is_scalar: named.is_among(&SCALARS) && named.symbol.st_size(LE) <= 8,
            });
        } else if is_variable {
            others.insert(range.start);
        }
    }

    // What the handle holds is only ever compared, so it may go on naming its old place.
    let handle = symbols.iter().find(|it| it.name == HANDLE);
    pointers.retain(|it| handle.is_none_or(|handle| it.slot != handle.range().start));

    let packed = RelrIterator::<Header>::new(LE, file.tagged_table(elf::DT_RELR, elf::DT_RELRSZ)?);
    let immovable: Addresses = packed.map(Address).collect();
    let explicit = (file.all_relocations()).map(|it| Address(it.r_offset.get(LE)));
    let start_up = (symbols.iter().filter(|it| it.is_among(&START_UP_FUNCTIONS)))
        .map(|it| it.range().start..it.range().start + START_UP_BYTES);
    let [data, bss] = [".data", ".bss"].map(|name| file.section(name).map(section_range));
    let data_end = data.as_ref().map(|it| it.end);
    let is_local_object =
        |it: &Named| it.symbol.is_local() && it.symbol.st_type() == elf::STT_OBJECT;
    let is_exported_bound = |it: &Named| it.dynamic.is_some() && it.is_among(&BOUNDS);
    Ok(Data {
        symbols: objects,
        markers: markers.into_iter().collect(),
        in_other_sections: others.len() as u64,
        names_locals: (symbols.iter()).any(|it| is_local_object(it) && it.symbol.st_size(LE) > 0),
        pointers,
        relocated: explicit.chain(immovable.all().iter().copied()).collect(),
        immovable,
        unrelocated: unrelocated(file),
        start_up_code: Ranges::new(start_up),
        starts: (data.iter().chain(&bss).map(|it| it.start).chain(data_end)).collect(),
        ends: data.iter().chain(&bss).map(|it| it.end).collect(),
        looks_for_segments: looks_for_segments(file, &symbols),
        exports_bounds: file.is_executable() && symbols.iter().any(is_exported_bound)
            || file.sections.len() >= elf::SHN_LORESERVE.into(),
        sections,
    })
}

/// Only those that lie wholly in a segment, and overlap no other.
fn ordinary_sections(file: &File) -> Vec<DataSection> {
    let describe = |section: &SectionHeader| {
        let range = section_range(section);
        let load = file.loads().find(|load| {
            let whole = memory_range(load);
            whole.start <= range.start && (range.start..=whole.end).contains(&range.end)
        })?;
        let page_end = range.end.align_up(file.machine.page_size);
        let shares_page = |other| (range.end..page_end).contains(&memory_range(other).start);
        Some(DataSection {
            alignment: Some(section.sh_addralign(LE).max(1)).filter(|it| it.is_power_of_two())?,
            has_slack: section.sh_type(LE) == elf::SHT_NOBITS
                && has_flag(load, elf::PF_W)
                && memory_range(load).end == range.end
                && !file.loads().any(shares_page),
            range,
        })
    };
    let ordinary = (file.sections.iter()).filter(|it| is_loaded(it) && has_ordinary_name(file, it));
    let mut sections = Vec::from_iter(ordinary.filter_map(describe));
    sections.sort_by_key(|it| it.range.start);
    sections.dedup_by(|next, kept| next.range.start < kept.range.end);
    sections
}

fn has_ordinary_name(file: &File, section: &SectionHeader) -> bool {
    (ORDINARY_SECTIONS.iter()).any(|name| name.as_bytes() == file.section_name(section))
}

/// A label in the DWARF has an offset for a value, and one at the end of another section has the
/// address at which the next starts. Neither marks any variable.
fn is_elsewhere(file: &File, label: &Symbol) -> bool {
    let own = (file.sections.iter().as_slice()).get(usize::from(label.st_shndx(LE).0));
    own.filter(|it| is_loaded(it)).is_none_or(|it| {
        !has_ordinary_name(file, it) && section_range(it).end.0 == label.st_value(LE)
    })
}

fn is_loaded(section: &SectionHeader) -> bool {
    section.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0
}

fn bindings(file: &File) -> impl Fn(&Named) -> Binding {
    let looked_up: HashSet<_> = (file.all_relocations().map(|it| it.r_sym(LE, false))).collect();
    let binds_locally = file.is_executable()
        || file.value(elf::DT_SYMBOLIC).is_some()
        || (file.value(elf::DT_FLAGS)).is_some_and(|flags| flags & elf::DF_SYMBOLIC.0 != 0);
    move |named| match named.dynamic {
        _ if binds_locally || named.symbol.is_local() => Binding::Local,
        _ if named.symbol.st_visibility() != elf::STV_DEFAULT => Binding::Local,
        Some(index) if looked_up.contains(&index) => Binding::LookedUp,
        Some(_) => Binding::Exported,
        None => Binding::Local,
    }
}

/// The code and data of a program at a fixed address, without the loader's and unwinder's tables.
fn unrelocated(file: &File) -> Vec<Range<Address>> {
    let is_wanted = |it: &&SectionHeader| {
        file.header.e_type(LE) == elf::ET_EXEC
            && is_loaded(it)
            && it.sh_type(LE) == elf::SHT_PROGBITS
            && !file.section_name(it).starts_with(b".eh_frame")
    };
    (file.sections.iter().filter(is_wanted).map(section_range)).collect()
}

fn looks_for_segments(file: &File, symbols: &[Named]) -> bool {
    let is_sign = |it: &Named| match it.symbol.is_undefined(LE) {
        true => {
            it.is_among(&["dl_iterate_phdr"])
                || it.is_among(&BOUNDS)
                || it.is_among(&REQUESTED_BOUNDS)
        }
        false => {
            it.symbol.st_type() == elf::STT_NOTYPE
                && !it.symbol.is_local()
                && it.is_among(&REQUESTED_BOUNDS)
        }
    };
    let reads_maps = |bytes| memmem::find(bytes, b"/proc/self/maps\0").is_some();
    symbols.iter().any(is_sign) || file.segments.0.iter().any(|it| reads_maps(it.bytes))
}

/// The file with its symbols and relocations at the objects' new places. `None` if nothing moved.
pub fn follow_moves(file: &File, globals: &Globals) -> Option<Vec<u8>> {
    globals.area.as_ref()?;
    let mut bytes = file.data.to_vec();
    let mut replace = |old: &[u8], new: &[u8]| {
        let offset = old.as_ptr().addr() - file.data.as_ptr().addr();
        bytes[offset..][..new.len()].copy_from_slice(new);
    };
    let moved = |address| Some(globals.place_of(Address(address)).0).filter(|&to| to != address);
    for old in file.all_relocations() {
        if let Some(to) = moved(old.r_offset.get(LE)) {
            replace(bytes_of(&old.r_offset), &to.to_le_bytes());
        }
    }
    // The slots' section is the first that is added.
    let section = file.sections.len() as u16;
    let table = full_table(file.data).unwrap_or_default();
    for old in file.symbols.iter().chain(table.iter()) {
        let is_object = is_address(old) && old.st_size(LE) > 0;
        if let Some(to) = moved(old.st_value(LE)).filter(|_| is_object) {
            replace(bytes_of(&old.st_value), &to.to_le_bytes());
            replace(bytes_of(&old.st_shndx), &section.to_le_bytes());
        }
    }
    Some(bytes)
}
