//! The ELF files that the dynamic loader has mapped. Nothing here allocates, and lookups take no lock.

use alloc::ffi::CString;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;
use core::ops::Range;
use core::slice;

use object::elf::{DT_STRSZ, DT_STRTAB};
use weavec_loader::descriptor::{DYNAMIC_TAG, Descriptor};

/// The public start of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    pub bias: usize,
    path: *const c_char,
    /// Pairs of tag and value, up to a zero tag.
    dynamic: *const [usize; 2],
    next: *const Self,
    previous: *const Self,
}

impl LinkMap {
    pub fn next(&self) -> Option<&'static Self> {
        // SAFETY: the list links loaded files.
        unsafe { self.next.as_ref() }
    }

    pub fn previous(&self) -> Option<&'static Self> {
        // SAFETY: the list links loaded files.
        unsafe { self.previous.as_ref() }
    }

    /// `None` for the program, whose path the dynamic loader does not keep.
    pub fn path(&self) -> Option<&'static CStr> {
        // SAFETY: every link map has a name.
        Some(unsafe { CStr::from_ptr(self.path) }).filter(|path| !path.is_empty())
    }

    /// An entry of the dynamic section.
    pub fn value(&self, wanted: usize) -> Option<usize> {
        // SAFETY: the dynamic section ends with a zero tag.
        let entries = (0..).map_while(|index| unsafe { self.dynamic.wrapping_add(index).as_ref() });
        let mut entries = entries.take_while(|[tag, _]| *tag != 0);
        Some(entries.find(|[tag, _]| *tag == wanted)?[1])
    }

    /// The address of a standard table. The dynamic loader has added the bias to its entry, unless
    /// the dynamic section is read-only.
    pub fn table(&self, tag: usize) -> Option<usize> {
        let start = self.value(tag)?;
        Some(start + if start < self.bias { self.bias } else { 0 })
    }
}

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    mapping: [usize; 2],
    link_map: *const LinkMap,
    eh_frame_hdr: usize,
    reserved: [u64; 7],
}

unsafe extern "C" {
    fn _dl_find_object(address: usize, result: *mut Found) -> c_int;
}

fn find(address: usize) -> Option<Found> {
    let mut found = MaybeUninit::<Found>::zeroed();
    // SAFETY: the call fills `found`, for which zeroes are valid too.
    unsafe { (_dl_find_object(address, found.as_mut_ptr()) == 0).then(|| found.assume_init()) }
}

/// Valid until the file is unloaded, which a correct program does not do to running code.
#[derive(Clone, Copy)]
pub struct Module {
    link_map: &'static LinkMap,
    eh_frame_hdr: usize,
}

impl Module {
    pub fn at(address: usize) -> Option<Self> {
        find(address).map(|found| Self {
            // SAFETY: every file that is found has a link map.
            link_map: unsafe { &*found.link_map },
            eh_frame_hdr: found.eh_frame_hdr,
        })
    }

    pub fn program() -> Option<Self> {
        // SAFETY: `getauxval` has no preconditions.
        Self::at(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize)
    }

    /// The addresses of the file that holds `address`.
    pub fn extent_at(address: usize) -> Option<Range<usize>> {
        let found = find(address)?;
        let mut extent = found.mapping[0]..found.mapping[1];
        // A program with gaps, as is usual on arm64, is found one segment at a time.
        if let Some(program) =
            Self::program().filter(|it| core::ptr::eq(it.link_map, found.link_map))
        {
            // SAFETY: the auxiliary vector locates the program's headers.
            let headers: &[libc::Elf64_Phdr] = unsafe {
                let count = libc::getauxval(libc::AT_PHNUM) as usize;
                slice::from_raw_parts(libc::getauxval(libc::AT_PHDR) as _, count)
            };
            for load in headers.iter().filter(|it| it.p_type == libc::PT_LOAD) {
                let start = program.bias().wrapping_add(load.p_vaddr as usize);
                extent = extent.start.min(start)..extent.end.max(start + load.p_memsz as usize);
            }
        }
        Some(extent)
    }

    /// What was added to every link-time address.
    pub fn bias(self) -> usize {
        self.link_map.bias
    }

    pub fn link_map(self) -> &'static LinkMap {
        self.link_map
    }

    /// `None` for the program.
    pub fn library_path(self) -> Option<&'static CStr> {
        self.link_map.path()
    }

    /// For a copy in `weavec-run`'s cache, its original's.
    pub fn path(self) -> CString {
        crate::linking::stand_in::seeming_path(self).map_or_else(|| self.real_path(), Into::into)
    }

    pub fn real_path(self) -> CString {
        (self.library_path()).map_or_else(crate::os::program_path, Into::into)
    }

    /// The address of its `.eh_frame_hdr`.
    pub fn unwind_index(self) -> Option<usize> {
        (self.eh_frame_hdr != 0).then_some(self.eh_frame_hdr)
    }

    /// `None` unless it is guarded.
    pub fn descriptor(self) -> Option<&'static Descriptor> {
        let address = self.link_map.value(DYNAMIC_TAG as usize)?;
        // SAFETY: our tag locates a descriptor.
        Some(unsafe { &*(self.bias().wrapping_add(address) as *const Descriptor) })
    }

    /// The string that one of our dynamic tags names.
    pub fn dynamic_text(self, tag: u32) -> Option<&'static CStr> {
        let offset = self.link_map.value(tag as usize)?;
        let strings = self.link_map.table(DT_STRTAB.0 as usize)?;
        // SAFETY: the offset is that of a string in the table.
        Some(unsafe { CStr::from_ptr((strings + offset) as *const c_char) })
    }

    /// The names of its dynamic symbols, versions and dependencies.
    pub fn dynamic_names(self) -> impl Iterator<Item = &'static [u8]> {
        let start = self.link_map.table(DT_STRTAB.0 as usize);
        let table = start.zip(self.link_map.value(DT_STRSZ.0 as usize));
        // SAFETY: the table is mapped with the file.
        let bytes = table.map(|(start, len)| unsafe { slice::from_raw_parts(start as _, len) });
        bytes.unwrap_or_default().split(|&byte| byte == 0)
    }
}

/// Visits every file's loaded and `RELRO` segments, holding the dynamic loader's lock on its list.
pub fn for_each_segment(mut visit: impl FnMut(Range<usize>, &libc::Elf64_Phdr)) {
    type Visitor<'a> = &'a mut dyn FnMut(Range<usize>, &libc::Elf64_Phdr);
    extern "C" fn each(file: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader describes a mapped file, and passes the visitor on.
        let (bias, headers, visit) = unsafe {
            let headers = slice::from_raw_parts((*file).dlpi_phdr, (*file).dlpi_phnum.into());
            (
                (*file).dlpi_addr,
                headers,
                &mut *visit.cast::<Visitor<'_>>(),
            )
        };
        for header in headers {
            if matches!(header.p_type, libc::PT_LOAD | libc::PT_GNU_RELRO) {
                let start = bias.wrapping_add(header.p_vaddr) as usize;
                visit(start..start + header.p_memsz as usize, header);
            }
        }
        0
    }
    let mut visit: Visitor<'_> = &mut visit;
    // SAFETY: that is the data that the callback expects.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.link_map, other.link_map)
    }
}
