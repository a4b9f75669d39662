//! Describes a Mach-O image to the pipeline.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};
use object::macho::{self, DataInCodeEntry, EntryPointCommand, RoutinesCommand64};
use object::read::macho::{Section, Segment};
use weavec_arch::aarch64::Aarch64;
use weavec_arch::x86_64::X86_64;
use weavec_arch::{Address, Architecture};

use super::file::{Load, section_range};
use super::fixups::Fixups;
use super::{File, LE, SectionHeader, commands, data, debug, functions};
use crate::error::{Error, Result};
use crate::globals::Globals;
use crate::program::{
    Addresses, CodePointer, InstructionSet, Program, Ranges, ensure_within_reach,
};

/// `dsym` is the image that holds its DWARF.
pub fn read<'a>(file: &File<'a>, dsym: Option<&File>) -> Result<Program<'a>> {
    match file.instruction_set {
        InstructionSet::X86_64 => read_as::<X86_64>(file, dsym),
        InstructionSet::Aarch64 => read_as::<Aarch64>(file, dsym),
    }
}

fn read_as<'a, A: Architecture>(file: &File<'a>, dsym: Option<&File>) -> Result<Program<'a>> {
    let loads = || (file.loads.iter()).filter(|it| !it.is("__PAGEZERO") && !it.is("__LINKEDIT"));
    let extent = Ranges::new(loads().map(Load::range)).span();
    ensure_within_reach(&extent)?;

    let executable = loads().filter(|it| it.allows(macho::VM_PROT_EXECUTE));
    let code = executable
        .flat_map(|it| it.sections)
        .filter(|it| holds_code(it))
        .map(|it| {
            let start = section_range(it).start;
            start..start + file.contents(it).len() as u64
        });
    let code = Ranges::new(code);
    let fixups = Fixups::read(file)?;
    let pointers = match file.is_fixed() {
        true => likely_pointers(
            loads().filter(|it| it.allows(macho::VM_PROT_WRITE)),
            &extent,
        ),
        false => fixups.rebases.clone(),
    };
    let code_pointers = Vec::from_iter(
        pointers
            .iter()
            .filter(|it| code.contains(it.target))
            .copied(),
    );

    let listed = function_starts(file)?;
    let named = file.definitions().map(|(address, _)| address);
    let run_by_loader = run_by_loader(file, &code_pointers)?;
    let starts = listed
        .iter()
        .copied()
        .chain(named)
        .chain(run_by_loader.iter().copied());
    let starts = Addresses::from_iter(starts.filter(|&it| code.contains(it)));
    let data_in_code = data_in_code(file)?;

    let stays_writable = |it: &&Load| {
        it.allows(macho::VM_PROT_WRITE) && it.header.flags(LE).0 & macho::SG_READ_ONLY.0 == 0
    };
    let writable = Ranges::new(loads().filter(stays_writable).map(Load::range));
    let debug = dsym
        .map(|it| debug::read(it, &A::CONVENTION))
        .unwrap_or_default();
    Ok(Program {
        segments: file.segments.clone(),
        // Even at a fixed address, code names everything relative to itself.
        position_independent: true,
        // dyld itself tells the runtime when an image comes and goes.
        library: None,
        constant: Ranges::new([extent.clone()]).without(&writable),
        named_functions: run_by_loader
            .into_iter()
            .filter(|&it| code.contains(it))
            .collect(),
        names_all_functions: !listed.is_empty(),
        pinned_code: fixups
            .slots
            .all()
            .iter()
            .copied()
            .filter(|&it| code.contains(it))
            .collect(),
        frames: functions::frames::<A>(
            file,
            &code,
            &data_in_code,
            &starts,
            listed.is_empty().then_some(&code_pointers),
        )?,
        canary_slot: slot_of(file, "__stack_chk_guard")?,
        likely_functions: starts,
        data: data::read(file, dsym, &debug, pointers, fixups.slots),
        globals: Globals::default(),
        free_space: extent.end.align_up(file.page_size()),
        page_size: file.page_size(),
        reserved_writable: 0,
        debug,
        data_in_code,
        code_pointers,
        code,
        extent,
    })
}

/// The linker's stubs stay as they are, and the copies call them.
fn holds_code(section: &SectionHeader) -> bool {
    let instructions = macho::S_ATTR_PURE_INSTRUCTIONS.0 | macho::S_ATTR_SOME_INSTRUCTIONS.0;
    let stubs = [
        "__stub_helper",
        "__objc_stubs",
        "__delay_stubs",
        "__delay_helper",
    ];
    section.flags(LE).0 & instructions != 0
        && section.section_type(LE) != macho::S_SYMBOL_STUBS
        && !stubs.iter().any(|it| it.as_bytes() == section.name())
}

/// Where the linker saw a label in the code, whether of a function or of a table.
pub fn function_starts(file: &File) -> Result<Vec<Address>> {
    let table = file.table(macho::LC_FUNCTION_STARTS)?.unwrap_or_default();
    let mut rest = EndianSlice::new(table, LittleEndian);
    let next = |last: &Address| Some(*last + rest.read_uleb128().ok().filter(|&it| it > 0)?);
    Ok(std::iter::successors(Some(file.base), next)
        .skip(1)
        .collect())
}

pub fn data_in_code_entries<'a>(
    file: &File<'a>,
) -> Result<&'a [DataInCodeEntry<object::LittleEndian>]> {
    let table = file.table(macho::LC_DATA_IN_CODE)?.unwrap_or_default();
    object::pod::slice_from_all_bytes(table).or(Err(Error::Damaged(
        "its table of data in code cannot be read",
    )))
}

fn data_in_code(file: &File) -> Result<Ranges> {
    Ok(Ranges::new(data_in_code_entries(file)?.iter().map(
        |entry| {
            let start = file.base + entry.offset.get(LE).into();
            start..start + entry.length.get(LE).into()
        },
    )))
}

/// The word in which dyld puts the address of an import.
fn slot_of(file: &File, name: &str) -> Result<Option<Address>> {
    let indices = file.indirect_symbols()?.as_chunks().0;
    let is_it = |index: &[u8; 4]| {
        let symbol = file
            .symbols
            .symbols()
            .get(u32::from_le_bytes(*index) as usize);
        symbol.is_some_and(|it| file.name_of(it) == name.as_bytes())
    };
    let mut tables =
        (file.sections()).filter(|it| it.section_type(LE) == macho::S_NON_LAZY_SYMBOL_POINTERS);
    Ok(tables.find_map(|section| {
        let own = indices.iter().skip(section.reserved1(LE) as usize);
        let position = own.take(section.size(LE) as usize / 8).position(is_it)?;
        Some(section_range(section).start + 8 * position as u64)
    }))
}

/// Every aligned word that could be an address in the image.
fn likely_pointers<'a>(
    loads: impl Iterator<Item = &'a Load<'a>>,
    extent: &Range<Address>,
) -> Vec<CodePointer> {
    let words = loads.flat_map(|load| {
        let slots = (load.range().start.0..).step_by(8).map(Address);
        (slots.zip(load.bytes.as_chunks().0)).map(|(slot, word)| CodePointer {
            slot,
            target: Address(u64::from_le_bytes(*word)),
        })
    });
    words.filter(|it| extent.contains(&it.target)).collect()
}

/// The entry point, initialisers and terminators.
fn run_by_loader(file: &File, pointers: &[CodePointer]) -> Result<Vec<Address>> {
    let kinds = [
        macho::S_MOD_INIT_FUNC_POINTERS,
        macho::S_MOD_TERM_FUNC_POINTERS,
    ];
    let arrays = file
        .sections()
        .filter(|it| kinds.contains(&it.section_type(LE)));
    let arrays = Ranges::new(arrays.map(section_range));
    let mut all = Vec::from_iter(
        pointers
            .iter()
            .filter(|it| arrays.contains(it.slot))
            .map(|it| it.target),
    );
    all.extend(initialiser_offsets(file).map(|(_, offset)| file.base + offset.into()));

    let main = file.command::<EntryPointCommand<_>>(&[macho::LC_MAIN])?;
    all.extend(main.map(|it| file.base + it.entryoff.get(LE)));
    let routines = file.command::<RoutinesCommand64<_>>(&[macho::LC_ROUTINES_64])?;
    all.extend(routines.map(|it| Address(it.init_address.get(LE))));
    let thread = file
        .commands
        .iter()
        .find(|it| it.cmd() == macho::LC_UNIXTHREAD);
    let counter = thread.and_then(|it| {
        it.raw_data()
            .get(commands::thread_counter_at(file)..)?
            .first_chunk()
    });
    all.extend(counter.map(|bytes| Address(u64::from_le_bytes(*bytes))));
    Ok(all)
}

/// The words that name an initialiser by its distance from the header, each with its place.
pub fn initialiser_offsets(file: &File) -> impl Iterator<Item = (Address, u32)> {
    let sections = file
        .sections()
        .filter(|it| it.section_type(LE) == macho::S_INIT_FUNC_OFFSETS);
    sections.flat_map(|section| {
        let slots = (section.addr(LE)..).step_by(4).map(Address);
        slots.zip(
            file.contents(section)
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u32::from_le_bytes),
        )
    })
}
