//! Describes an ELF file to the pipeline.

use std::ops::Range;

use object::elf;
use object::read::elf::{FileHeader, ProgramHeader, RelrIterator, SectionHeader, Sym};
use weavec_arch::Address;

use super::file::{has_flag, memory_range, section_range};
use super::{DebugFiles, File, Header, LE, LinkChanges, data, dynamic, headers};
use crate::error::{Error, Result};
use crate::globals::Globals;
use crate::program::{Addresses, CodePointer, LibraryHooks, Program, Ranges, ensure_within_reach};
use crate::unwind::Frames;

pub fn read<'a>(file: &File<'a>, links: &LinkChanges, debug: &DebugFiles) -> Result<Program<'a>> {
    let is_sound = |load: &&super::ProgramHeader| {
        load.p_filesz(LE) <= load.p_memsz(LE)
            && load
                .p_vaddr(LE)
                .checked_add(load.p_memsz(LE))
                .is_some_and(|end| end < 1 << 47)
    };
    if !file.loads().all(|load| is_sound(&load)) {
        return Err(Error::Damaged(
            "a segment has an impossible size or address",
        ));
    }
    let extent = Ranges::new(file.loads().map(memory_range)).span();
    ensure_within_reach(&extent)?;

    let position_independent = file.header.e_type(LE) == elf::ET_DYN;
    let code = code_ranges(file);
    let pointers = if position_independent {
        relocated_pointers(file)?
    } else {
        likely_pointers(file, &code)
    };
    let mut code_pointers: Vec<_> = pointers
        .iter()
        .filter(|pointer| code.contains(pointer.target))
        .copied()
        .collect();
    code_pointers.sort_unstable();

    let full_table = file.full_table();
    let symbols = || {
        file.symbols
            .iter()
            .chain(full_table.iter())
            .filter(|symbol| !symbol.is_undefined(LE))
    };
    let functions =
        symbols().filter(|symbol| matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC));
    let objects = symbols()
        .filter(|symbol| symbol.st_type() == elf::STT_OBJECT)
        .map(|symbol| {
            let start = Address(symbol.st_value(LE));
            start..start + symbol.st_size(LE)
        });
    let named = functions
        .map(|symbol| Address(symbol.st_value(LE)))
        .chain(run_by_loader(file, &code_pointers));

    let writable = Ranges::new(
        file.loads()
            .filter(|load| has_flag(load, elf::PF_W))
            .map(memory_range),
    );
    let sealed = Ranges::new(file.segment(elf::PT_GNU_RELRO).map(memory_range));
    let search_table = file
        .segment(elf::PT_GNU_EH_FRAME)
        .filter(|segment| segment.p_filesz(LE) > 0);
    let frame_section = file
        .section(".eh_frame")
        .filter(|section| section.sh_addr(LE) != 0);
    let hooks = LibraryHooks {
        initialiser: file.address(elf::DT_INIT),
        finaliser: file.address(elf::DT_FINI),
    };
    Ok(Program {
        segments: file.segments.clone(),
        position_independent,
        library: (!file.is_executable()).then_some(hooks),
        data_in_code: Ranges::new(objects.filter(|object| code.contains(object.start))),
        constant: Ranges::new([extent.clone()]).without(&writable.without(&sealed)),
        named_functions: named.filter(|&address| code.contains(address)).collect(),
        canary_slot: None,
        likely_functions: Addresses::default(),
        names_all_functions: full_table
            .iter()
            .any(|symbol| symbol.is_local() && symbol.st_type() == elf::STT_FUNC),
        pinned_code: pinned_code(file, &code, &code_pointers),
        frames: Frames::read(
            &file.segments,
            search_table.map(|segment| memory_range(segment).start),
            frame_section.map(section_range),
        )?,
        free_space: headers::free_space(file, &extent),
        page_size: file.machine.page_size,
        reserved_writable: dynamic::space_to_move(file, links),
        debug: debug.read(file),
        data: data::read(
            file,
            debug,
            if position_independent {
                pointers
            } else {
                Vec::new()
            },
        )?,
        globals: Globals::default(),
        code_pointers,
        code,
        extent,
    })
}

/// Each function's name and extent, which is empty if the symbol gives none.
pub fn function_symbols<'a>(file: &File<'a>) -> Vec<(&'a [u8], Range<Address>)> {
    let full_table = file.full_table();
    let exported = (file.symbols.iter()).map(|it| (file.string(it.st_name(LE).into()), it));
    let others =
        (full_table.iter()).filter_map(|it| Some((full_table.symbol_name(LE, it).ok()?, it)));
    let kinds = [elf::STT_FUNC, elf::STT_GNU_IFUNC, elf::STT_NOTYPE];
    (exported.chain(others))
        .filter(|(_, symbol)| !symbol.is_undefined(LE) && kinds.contains(&symbol.st_type()))
        .map(|(name, symbol)| {
            let start = Address(symbol.st_value(LE));
            (name, start..start + symbol.st_size(LE))
        })
        .collect()
}

fn code_ranges(file: &File) -> Ranges {
    let loads = file.loads().filter(|load| has_flag(load, elf::PF_X));
    let executable = Ranges::new(loads.map(|load| {
        let start = Address(load.p_vaddr(LE));
        start..start + load.p_filesz(LE)
    }));
    let holds_code = |section: &&super::SectionHeader| {
        let name = file.section_name(section);
        section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 != 0
            && !name.starts_with(b".plt")
            && name != b".iplt"
    };
    let sections = Ranges::new(file.sections.iter().filter(holds_code).map(section_range));
    if sections.is_empty() {
        executable
    } else {
        sections.without(&sections.without(&executable))
    }
}

fn relocated_pointers(file: &File) -> Result<Vec<CodePointer>> {
    let explicit = file.all_relocations().filter_map(|relocation| {
        let base = match relocation.r_type(LE, false) {
            kind if kind == file.machine.relative => 0,
            kind if kind == file.machine.absolute => {
                let symbol = file.symbols.get(relocation.r_sym(LE, false) as usize)?;
                // Another image may supply what an exported name stands for.
                symbol.is_local().then(|| symbol.st_value(LE))?
            }
            _ => return None,
        };
        let target = Address(base).offset(relocation.r_addend.get(LE));
        Some(CodePointer {
            slot: Address(relocation.r_offset.get(LE)),
            target,
        })
    });
    let packed = RelrIterator::<Header>::new(LE, file.tagged_table(elf::DT_RELR, elf::DT_RELRSZ)?);
    let packed = packed.map(Address).filter_map(|slot| {
        Some(CodePointer {
            slot,
            target: Address(u64::from_le_bytes(file.segments.read(slot)?)),
        })
    });
    Ok(explicit.chain(packed).collect())
}

/// Every aligned word that could be an address in `code`.
fn likely_pointers(file: &File, code: &Ranges) -> Vec<CodePointer> {
    let span = code.span();
    let words = file.segments.0.iter().flat_map(|segment| {
        let first = segment.address.align_up(8);
        let (words, _) = segment
            .bytes
            .get((first - segment.address) as usize..)
            .unwrap_or_default()
            .as_chunks();
        let slots = (first.0..).step_by(8).map(Address);
        slots.zip(words).map(|(slot, word)| CodePointer {
            slot,
            target: Address(u64::from_le_bytes(*word)),
        })
    });
    let is_data = |slot| file.sections.is_empty() || !code.contains(slot);
    words
        .filter(|word| span.contains(&word.target) && is_data(word.slot))
        .collect()
}

/// The entry point, initialisers, finalisers and resolvers of indirect functions.
fn run_by_loader(file: &File, pointers: &[CodePointer]) -> Vec<Address> {
    let arrays = [
        (elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
        (elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
        (elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
    ];
    let arrays = Ranges::new(arrays.into_iter().filter_map(|(start, size)| {
        let start = file.address(start)?;
        Some(start..start + file.value(size)?)
    }));
    let listed = pointers
        .iter()
        .filter(|pointer| arrays.contains(pointer.slot))
        .map(|pointer| pointer.target);
    let resolvers = (file.all_relocations())
        .filter(|relocation| relocation.r_type(LE, false) == file.machine.resolved_relative)
        .map(|relocation| Address(relocation.r_addend.get(LE) as u64));
    // A library's entry point is often just the start of its code.
    let entry = file
        .is_executable()
        .then(|| Address(file.header.e_entry(LE)));
    let single = [
        entry,
        file.address(elf::DT_INIT),
        file.address(elf::DT_FINI),
    ];
    listed
        .chain(resolvers)
        .chain(single.into_iter().flatten())
        .collect()
}

/// Code that is relocated in place, and the starts and abort handlers of restartable sequences.
fn pinned_code(file: &File, code: &Ranges, pointers: &[CodePointer]) -> Addresses {
    let relocated = file
        .all_relocations()
        .map(|relocation| Address(relocation.r_offset.get(LE)));
    let relocated = relocated.chain(
        pointers
            .iter()
            .map(|pointer| pointer.slot)
            .filter(|_| file.value(elf::DT_RELR).is_some()),
    );
    let signature = Some(file.machine.rseq_signature.to_le_bytes());
    // A sequence's descriptor ends with its start, its length and its abort handler.
    let sequences = pointers.windows(2).filter(|pair| {
        pair[1].slot == pair[0].slot + 16
            && file.segments.read(pair[1].target.offset(-4)) == signature
    });
    let sequences = sequences.flatten().map(|pointer| pointer.target);
    relocated
        .filter(|&address| code.contains(address))
        .chain(sequences)
        .collect()
}
