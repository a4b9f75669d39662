//! Wraps a Mach-O image in an ELF library, so that glibc maps it and shows it to the runtime and
//! the unwinder as it would any other.
//!
//! The file, like its memory, is a page of headers, the image, and then the shell's own tables.

use std::fs;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};

use anyhow::{Result, ensure};
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};
use weavec_test_macho::file::File;

use super::host::Library;
use super::{eh_frame, machine};

const PAGE: u64 = 0x4000;

/// The dynamic tag by which the Linux runtime finds a descriptor.
const DESCRIPTOR_TAG: u64 = 0x6057_5643;

pub struct Shell {
    pub library: Library,
    /// What was added to the image's link-time addresses.
    pub slide: usize,
    /// Reports read their symbols from it.
    _file: fs::File,
}

impl Shell {
    /// Maps the image's segments, with no fixups applied.
    pub fn map(image: &File<'_>, descriptor: Option<u64>) -> Result<Self> {
        // glibc tries a library's link-time address first.
        let start = if image.can_slide() {
            0
        } else {
            image.base() - PAGE
        };
        let shift = (start + PAGE).wrapping_sub(image.base());
        // SAFETY: the name is a C string.
        let descriptor_number = unsafe { libc::memfd_create(c"shell".as_ptr(), libc::MFD_CLOEXEC) };
        ensure!(descriptor_number >= 0, std::io::Error::last_os_error());
        // SAFETY: it is new, and nothing else owns it.
        let mut file = unsafe { fs::File::from_raw_fd(descriptor_number) };
        file.write_all(&build(image, start, shift, descriptor)?)?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let library = Library::open(&path, libc::RTLD_LOCAL)?;
        let slide = library.bias().wrapping_add(shift as usize);
        ensure!(image.can_slide() || slide == 0, "its address is taken");
        Ok(Self {
            library,
            slide,
            _file: file,
        })
    }
}

/// The shell starts at `start`, and its addresses are the image's plus `shift`.
fn build(image: &File<'_>, start: u64, shift: u64, descriptor: Option<u64>) -> Result<Vec<u8>> {
    let segment = |kind, flags, offset, address, file_size, size| Elf64_Phdr {
        p_type: kind,
        p_flags: flags,
        p_offset: offset,
        p_vaddr: address,
        p_paddr: address,
        p_filesz: file_size,
        p_memsz: size,
        p_align: if kind == libc::PT_LOAD { 0x1000 } else { 8 },
    };
    let mut headers = vec![segment(libc::PT_LOAD, libc::PF_R, 0, start, PAGE, PAGE)];
    let mut image_end = 0;
    for it in image.segments.iter().filter(|it| it.protection != 0) {
        // ELF has the three bits in the other order.
        let flags = it.protection.reverse_bits() >> 29;
        let (offset, address) = (PAGE + it.file.start, it.memory.start.wrapping_add(shift));
        let (stored, size) = (it.file.end - it.file.start, it.memory.end - it.memory.start);
        headers.push(segment(libc::PT_LOAD, flags, offset, address, stored, size));
        image_end = it.memory.end.next_multiple_of(PAGE);
    }
    let mut out = vec![0; PAGE as usize];
    out.extend(image.bytes);
    out.resize(out.len().next_multiple_of(PAGE as usize), 0);

    let (tables_offset, tables_address) = (out.len() as u64, image_end.wrapping_add(shift));
    let address_of = |offset| tables_address + (offset - tables_offset);
    let unwind = append(&mut out, &eh_frame::build(image, image_end)?);
    // One null symbol, whose zeroes serve as the names too, and one empty bucket.
    let (null, hash) = (
        append(&mut out, &[0u64; 3]),
        append(&mut out, &[1u32, 1, 0, 0]),
    );
    let [null, hash] = [null, hash].map(|it| address_of(it.0));
    let (dt_hash, dt_strtab, dt_symtab, dt_strsz) = (4, 5, 6, 10);
    let mut tags = vec![
        [dt_hash, hash],
        [dt_strtab, null],
        [dt_symtab, null],
        [dt_strsz, 1],
    ];
    tags.extend(descriptor.map(|address| [DESCRIPTOR_TAG, address.wrapping_add(shift)]));
    tags.push([0, 0]);
    let dynamic = append(&mut out, &tags);
    let all = (tables_offset, out.len() as u64 - tables_offset);
    let writable = libc::PF_R | libc::PF_W;
    for (kind, (offset, size)) in [
        (libc::PT_LOAD, all),
        (libc::PT_DYNAMIC, dynamic),
        (libc::PT_GNU_EH_FRAME, unwind),
    ] {
        headers.push(segment(
            kind,
            writable,
            offset,
            address_of(offset),
            size,
            size,
        ));
    }
    headers.push(segment(libc::PT_GNU_STACK, writable, 0, 0, 0, 0));

    let sections = append_symbols(&mut out, image, shift)?;
    let header = Elf64_Ehdr {
        e_ident: *b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
        e_type: libc::ET_DYN,
        e_machine: machine::ELF_MACHINE,
        e_version: 1,
        e_entry: 0,
        e_phoff: size_of::<Elf64_Ehdr>() as u64,
        e_shoff: append(&mut out, &sections).0,
        e_flags: 0,
        e_ehsize: size_of::<Elf64_Ehdr>() as u16,
        e_phentsize: size_of::<Elf64_Phdr>() as u16,
        e_phnum: headers.len() as u16,
        e_shentsize: size_of::<Elf64_Shdr>() as u16,
        e_shnum: sections.len() as u16,
        e_shstrndx: NAMES_SECTION as u16,
    };
    let mut front = Vec::new();
    append(&mut front, &[header]);
    append(&mut front, &headers);
    out[..front.len()].copy_from_slice(&front);
    Ok(out)
}

const NAMES_SECTION: u32 = 1;

/// Gives reports the image's function names. Each is taken to reach the next.
fn append_symbols(out: &mut Vec<u8>, image: &File<'_>, shift: u64) -> Result<[Elf64_Shdr; 3]> {
    let sections = Vec::from_iter(image.sections());
    let mut functions = Vec::from_iter(image.symbols()?.into_iter().filter_map(|symbol| {
        let section = sections.get(symbol.section?)?;
        let is_function = section.has_code && section.memory.contains(&symbol.address);
        is_function.then_some((symbol.address, section.memory.end, symbol.name))
    }));
    functions.sort();
    let (mut names, mut symbols) = (vec![0], Vec::new());
    // ELF reserves the first symbol.
    functions.insert(0, (0, 0, ""));
    for (index, &(address, end, name)) in functions.iter().enumerate() {
        let end = functions.get(index + 1).map_or(end, |next| end.min(next.0));
        let global_function = 0x12;
        symbols.push(Elf64_Sym {
            st_name: names.len() as u32,
            st_info: global_function,
            st_other: 0,
            st_shndx: 1,
            st_value: address.wrapping_add(shift),
            st_size: end - address,
        });
        names.extend(name.strip_prefix('_').unwrap_or(name).bytes().chain([0]));
    }
    let section = |kind, (offset, size)| Elf64_Shdr {
        sh_name: 0,
        sh_type: kind,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: offset,
        sh_size: size,
        sh_link: NAMES_SECTION,
        sh_info: 0,
        sh_addralign: 8,
        sh_entsize: size_of::<Elf64_Sym>() as u64,
    };
    let (sht_symtab, sht_strtab) = (2, 3);
    Ok([
        section(0, (0, 0)),
        section(sht_strtab, append(out, &names)),
        section(sht_symtab, append(out, &symbols)),
    ])
}

/// Adds records that have no padding, and gives their offset and size.
fn append<T: Copy>(out: &mut Vec<u8>, records: &[T]) -> (u64, u64) {
    let (offset, size) = (out.len().next_multiple_of(8), size_of_val(records));
    out.resize(offset, 0);
    // SAFETY: every record in this file is made of integers alone.
    out.extend(unsafe { std::slice::from_raw_parts(records.as_ptr().cast::<u8>(), size) });
    (offset as u64, size as u64)
}
