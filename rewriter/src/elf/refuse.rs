//! Names the inputs that cannot be protected.

use memchr::memmem;
use object::elf;
use object::read::elf::{FileHeader, ProgramHeader, Sym};
use weavec_loader::abi::Entry;

use super::file::has_flag;
use super::{File, Header, LE, Machine};
use crate::Format;
use crate::error::{Error, Result};

pub fn by_header(data: &[u8]) -> Result<(&Header, Machine)> {
    let refusal = match data {
        [] => "it is empty",
        [b'#', b'!', ..] => "it is a script; guard the program that runs it",
        [0x7F, b'E', b'L', b'F', 1, ..] => {
            "it is a 32-bit program, and only 64-bit ones are supported"
        }
        [0x7F, b'E', b'L', b'F', _, 2, ..] => {
            "it is for a big-endian architecture, and only little-endian ones are supported"
        }
        [0x7F, b'E', b'L', b'F', ..] => return by_elf_header(data),
        _ if elf::ELFMAG.starts_with(data) => return Err(Error::Truncated("header")),
        _ => "it is not an ELF file, nor a Mach-O one",
    };
    Err(Error::unsupported(refusal))
}

fn by_elf_header(data: &[u8]) -> Result<(&Header, Machine)> {
    if data.len() < size_of::<Header>() {
        return Err(Error::Truncated("header"));
    }
    let header = Header::parse(data).map_err(|_| Error::Damaged("its ELF header is not valid"))?;
    let Some(machine) = Machine::of(header.e_machine(LE)) else {
        let number = header.e_machine(LE).0;
        return Err(Error::unsupported(format!(
            "it is for another architecture (ELF machine {number}), and only x86-64 and arm64 are supported"
        )));
    };
    match header.e_type(LE) {
        elf::ET_EXEC | elf::ET_DYN => Ok((header, machine)),
        elf::ET_REL => Err(Error::unsupported("it is an object file; link it first")),
        _ => Err(Error::unsupported(
            "it is neither a program nor a shared library",
        )),
    }
}

pub fn by_contents(file: &File) -> Result<()> {
    let defines = |name: &[u8]| {
        file.dynamic_symbol(name)
            .is_some_and(|symbol| !symbol.is_undefined(LE))
    };
    let interpreter = file
        .segment(elf::PT_INTERP)
        .and_then(|segment| segment.data(LE, file.data).ok());
    let is_musl = |name: &[u8]| memmem::find(name, b"musl").is_some();
    let code_segments = || file.loads().filter(|load| has_flag(load, elf::PF_X));

    let refusal = if file.descriptor().is_some() {
        "it is already guarded"
    } else if defines(Entry::ImageLoaded.symbol().as_bytes()) {
        "it is the runtime of guarded programs"
    } else if is_packed(file) {
        "it is packed; unpack it first"
    } else if is_go(file) {
        "it holds Go code, which looks up its own return addresses in private tables"
    } else if has_symbol(file, b"caml_frametable") || has_symbol(file, b"caml_call_gc") {
        "it holds OCaml code, which looks up its own return addresses in private tables"
    } else if code_segments().next().is_some() && code_segments().all(|load| load.p_filesz(LE) == 0)
    {
        "it holds only debug information"
    } else if file.is_executable() && interpreter.is_none() {
        "it is statically linked, so it cannot load the runtime"
    } else if file.symbols.is_empty() {
        "it has no dynamic symbol table, so it cannot load the runtime"
    } else if interpreter
        .into_iter()
        .chain(file.needed())
        .any(|name| is_musl(name) || name == b"libc.so")
    {
        "it is linked against musl, and the runtime needs glibc"
    } else if defines(b"__libc_start_main") && defines(b"gnu_get_libc_version")
        || defines(b"_rtld_global")
    {
        "it is the C library or the dynamic loader, whose calls the runtime guards instead"
    } else if [
        &b"__asan_init"[..],
        b"__tsan_init",
        b"__msan_init",
        b"__hwasan_init",
    ]
    .into_iter()
    .any(|name| {
        file.dynamic_symbol(name)
            .is_some_and(|symbol| !symbol.is_weak() || !symbol.is_undefined(LE))
    }) {
        "it was built with a compiler's sanitizer, which has a heap of its own"
    } else {
        return Ok(());
    };
    Err(Error::unsupported(refusal))
}

/// UPX signs its header. Other packers start in code that they are free to overwrite.
fn is_packed(file: &File) -> bool {
    let head = &file.data[..file.data.len().min(1024)];
    let entry = weavec_arch::Address(file.header.e_entry(LE));
    let starts_in_data = file.loads().any(|load| {
        has_flag(load, elf::PF_W)
            && has_flag(load, elf::PF_X)
            && super::file::memory_range(load).contains(&entry)
    });
    memmem::find(head, b"UPX!").is_some()
        || file.is_executable() && starts_in_data && file.sections.is_empty()
}

fn is_go(file: &File) -> bool {
    let mut data = file
        .loads()
        .filter(|load| has_flag(load, elf::PF_W))
        .filter_map(|load| load.data(LE, file.data).ok());
    [".gopclntab", ".note.go.buildid", ".go.buildinfo"]
        .into_iter()
        .any(|name| file.section(name).is_some())
        || data.any(|bytes| memmem::find(bytes, b"\xFF Go buildinf:").is_some())
}

fn has_symbol(file: &File, name: &[u8]) -> bool {
    let table = file.full_table();
    let in_full_table = (table.iter()).any(|symbol| table.symbol_name(LE, symbol) == Ok(name));
    in_full_table || file.dynamic_symbol(name).is_some()
}
