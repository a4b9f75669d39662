//! A Mach-O image as dyld has mapped it. Those of the shared cache have no file to read.

use core::ffi::CStr;
use core::ops::Range;
use core::slice;

use object::NativeEndian as Native;
use object::macho::{self, MachHeader64, Nlist64, Section64, SegmentCommand64};
use object::read::macho::{LoadCommandData, MachHeader, Nlist, Section, Segment};

const ORDER: Native = Native {};

#[derive(Clone, Copy)]
pub struct Mapped {
    header: &'static MachHeader64<Native>,
    /// What dyld added to every address in the load commands.
    pub slide: usize,
}

impl Mapped {
    /// # Safety
    /// dyld gave both, and the image stays loaded while the result is in use.
    pub unsafe fn new(header: usize, slide: usize) -> Self {
        // SAFETY: as the caller promises.
        let header = unsafe { &*(header as *const MachHeader64<Native>) };
        Self { header, slide }
    }

    /// The address of its header.
    pub fn base(self) -> usize {
        core::ptr::from_ref(self.header).addr()
    }

    pub fn is_in_shared_cache(self) -> bool {
        self.header.flags(ORDER).contains(macho::MH_DYLIB_IN_CACHE)
    }

    pub fn uuid(self) -> Option<[u8; 16]> {
        self.commands().find_map(|it| Some(it.uuid().ok()??.uuid))
    }

    /// Where its code is. Unless it is in the shared cache, all of its data too.
    pub fn extent(self) -> Range<usize> {
        let is_part = |name: &[u8]| name == b"__TEXT" || !self.is_in_shared_cache();
        let parts = self.segments().filter(|(it, _)| is_part(it.name()));
        let ends = parts.map(|(it, _)| self.place(it.vmaddr(ORDER), it.vmsize(ORDER)).end);
        self.base()..ends.fold(self.base(), usize::max)
    }

    /// The segments that the program may write.
    pub fn variables(self) -> impl Iterator<Item = Range<usize>> {
        let is_variable = |it: &&SegmentCommand64<Native>| {
            !it.flags.get(ORDER).contains(macho::SG_READ_ONLY) && it.vmsize(ORDER) != 0
        };
        let segments = self.writable_segments().filter(is_variable);
        segments.map(move |it| self.place(it.vmaddr(ORDER), it.vmsize(ORDER)))
    }

    /// The bytes in which dyld may have bound a pointer.
    pub fn bound_data(self) -> impl Iterator<Item = Range<usize>> {
        let size = |it: &SegmentCommand64<Native>| it.filesize(ORDER).min(it.vmsize(ORDER));
        (self.writable_segments()).map(move |it| self.place(it.vmaddr(ORDER), size(it)))
    }

    /// A section that is never written. The first of that name counts, as it does for dyld.
    pub fn section(self, segment: &str, name: &str) -> Option<&'static [u8]> {
        let (_, sections) = (self.segments()).find(|(it, _)| it.name() == segment.as_bytes())?;
        let found = sections.iter().find(|it| it.name() == name.as_bytes())?;
        let place = self.place(found.addr(ORDER), found.size(ORDER));
        // SAFETY: it is mapped with the image.
        Some(unsafe { slice::from_raw_parts(place.start as *const u8, place.len()) })
    }

    /// The C names of its exports, if they can take the place of other images' weak definitions.
    pub fn overriding_exports(self) -> impl Iterator<Item = &'static [u8]> {
        let overrides = self.header.flags(ORDER).contains(macho::MH_WEAK_DEFINES);
        let symbols = overrides.then(|| self.symbols()).into_iter().flatten();
        symbols.filter(|it| it.is_exported).map(|it| it.name())
    }

    /// The C name of the function that holds `address`, unless that was stripped.
    pub fn function_name(self, address: usize) -> Option<&'static [u8]> {
        let starts = self.function_starts().take_while(|&start| start <= address);
        let start = starts.last().unwrap_or(self.base() + 1);
        // Assemblers leave labels such as `ltmp0`, which have no underscore.
        let candidates = (self.symbols())
            .filter(|it| (start..=address).contains(&it.address) && it.text.starts_with(b"_"));
        let best = candidates.min_by_key(|it| (!it.address, !it.is_exported, it.name().len()));
        best.map(Symbol::name)
    }

    fn place(self, address: u64, size: u64) -> Range<usize> {
        let start = self.slide.wrapping_add(address as usize);
        start..start.wrapping_add(size as usize)
    }

    fn commands(self) -> impl Iterator<Item = LoadCommandData<'static, Native>> {
        let len = size_of_val(self.header) + self.header.sizeofcmds(ORDER) as usize;
        // SAFETY: the commands follow the header.
        let bytes: &[u8] = unsafe { slice::from_raw_parts(self.base() as *const u8, len) };
        let mut commands = self.header.load_commands(ORDER, bytes, 0).ok();
        core::iter::from_fn(move || commands.as_mut()?.next().ok()?)
    }

    /// All but `__PAGEZERO`, which does not slide.
    fn segments(
        self,
    ) -> impl Iterator<
        Item = (
            &'static SegmentCommand64<Native>,
            &'static [Section64<Native>],
        ),
    > {
        let segments = self.commands().filter_map(|command| {
            let (segment, rest) = command.segment_64().ok()??;
            Some((segment, segment.sections(ORDER, rest).ok()?))
        });
        segments.filter(|(segment, _)| segment.name() != b"__PAGEZERO")
    }

    fn writable_segments(self) -> impl Iterator<Item = &'static SegmentCommand64<Native>> {
        let segments = self.segments().map(|(segment, _)| segment);
        segments.filter(|it| it.initprot.get(ORDER).contains(macho::VM_PROT_WRITE))
    }

    /// The bytes of `__LINKEDIT` from this file offset on.
    fn link_edit(self, offset: u32) -> Option<&'static [u8]> {
        let (segment, _) = self.segments().find(|(it, _)| it.name() == b"__LINKEDIT")?;
        let place = self.place(segment.vmaddr(ORDER), segment.filesize(ORDER));
        // SAFETY: it is mapped with the image, and never written.
        let bytes = unsafe { slice::from_raw_parts(place.start as *const u8, place.len()) };
        bytes.get(u64::from(offset).checked_sub(segment.fileoff(ORDER))? as usize..)
    }

    fn function_starts(self) -> impl Iterator<Item = usize> {
        let command = self
            .commands()
            .find(|it| it.cmd() == macho::LC_FUNCTION_STARTS);
        let bytes = command.and_then(|command| {
            let data: &macho::LinkeditDataCommand<Native> = command.data().ok()?;
            (self.link_edit(data.dataoff.get(ORDER))?).get(..data.datasize.get(ORDER) as usize)
        });
        let mut bytes = gimli::EndianSlice::new(bytes.unwrap_or_default(), gimli::LittleEndian);
        let mut address = self.base();
        core::iter::from_fn(move || {
            let step = gimli::leb128::read::unsigned(&mut bytes)
                .ok()
                .filter(|&it| it != 0)?;
            address = address.checked_add(step as usize)?;
            Some(address)
        })
    }

    /// Those that it defines.
    fn symbols(self) -> impl Iterator<Item = Symbol> {
        let tables = self.commands().find_map(|command| {
            let table = command.symtab().ok()??;
            let (entries, count) = (table.symoff.get(ORDER), table.nsyms.get(ORDER) as usize);
            let (entries, _) =
                object::pod::slice_from_bytes(self.link_edit(entries)?, count).ok()?;
            Some((entries, self.link_edit(table.stroff.get(ORDER))?))
        });
        let (entries, text): (&[Nlist64<Native>], &[u8]) = tables.unwrap_or_default();
        let defined = entries.iter().filter(|entry| entry.is_definition());
        defined.map(move |entry| Symbol {
            address: self.place(entry.n_value(ORDER), 0).start,
            is_exported: entry.n_type().contains(macho::N_EXT),
            text: text.get(entry.n_strx(ORDER) as usize..).unwrap_or_default(),
        })
    }
}

#[derive(Clone, Copy)]
struct Symbol {
    address: usize,
    is_exported: bool,
    /// The string table, from its name on.
    text: &'static [u8],
}

impl Symbol {
    fn name(self) -> &'static [u8] {
        let name = CStr::from_bytes_until_nul(self.text)
            .unwrap_or_default()
            .to_bytes();
        name.strip_prefix(b"_").unwrap_or(name)
    }
}
