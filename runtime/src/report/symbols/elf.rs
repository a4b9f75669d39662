//! Finds an ELF file's separate debug files, and reads names and lines from them all.

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;

use object::Object;
use weavec_reports::places::{self, Files, Place};

use crate::module::Module;
use crate::report::system::Mapped;

type Elf<'a> = object::read::elf::ElfFile64<'a, object::NativeEndian>;

const DEBUG_ROOT: &[u8] = b"/usr/lib/debug";

/// Its build id, and the places at each of the link-time `addresses`. `None` if the file cannot
/// be read.
pub fn places(
    _: Module,
    path: &CStr,
    addresses: &[u64],
) -> Option<(Option<String>, Vec<Vec<Place>>)> {
    let bytes = Mapped::open(path)?;
    let module = Elf::parse(&*bytes).ok()?;
    let debug_bytes = find_debug_file(&module, path.to_bytes());
    let debug = (debug_bytes.as_deref()).and_then(|bytes| Elf::parse(bytes).ok());
    let debug = debug.as_ref().unwrap_or(&module);
    let shared_bytes = find_shared_debug_file(debug);
    let shared = (shared_bytes.as_deref()).and_then(|bytes| Elf::parse(bytes).ok());
    let files = Files {
        module: &module,
        debug,
        shared: shared.as_ref(),
    };
    Some((places::build_id(&module), files.places(addresses)))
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
    open(&[places::system_debug_file(&places::hex(id))?.as_bytes()])
}

fn open(path_parts: &[&[u8]]) -> Option<Mapped> {
    Mapped::open(&CString::new(path_parts.concat()).ok()?)
}
