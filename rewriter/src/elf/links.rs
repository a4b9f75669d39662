//! How a file names the libraries that it needs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use memchr::memmem;
use object::elf;
use object::read::elf::ProgramHeader;

use super::{File, LE};
use crate::libraries::{Links, SearchPath};
use crate::program::InstructionSet;

impl File<'_> {
    pub fn links(&self) -> Links {
        let owned = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
        let text = |tag| self.value(tag).map(|offset| owned(self.string(offset)));
        let interpreter = (self.program_headers.iter())
            .find_map(|segment| segment.interpreter(LE, self.data).ok()?);
        let calls_dlopen = [&b"dlopen"[..], b"dlmopen"]
            .into_iter()
            .any(|name| self.dynamic_symbol(name).is_some());
        let count = |bytes, token| memmem::find_iter(bytes, token).count();
        let is_in_data = |token: &'static str| {
            let loaded = self.segments.0.iter().map(|it| count(it.bytes, token));
            loaded.sum::<usize>() > count(self.strings, token)
        };
        Links {
            is_executable: self.is_executable(),
            interpreter: interpreter.map(owned),
            soname: text(elf::DT_SONAME),
            needed: self.needed().map(owned).collect(),
            search_path: (text(elf::DT_RUNPATH).map(SearchPath::Runpath))
                .or_else(|| text(elf::DT_RPATH).map(SearchPath::Rpath)),
            shuns_default_folders: self
                .value(elf::DT_FLAGS_1)
                .is_some_and(|flags| flags & elf::DF_1_NODEFLIB.0 != 0),
            calls_dlopen,
            opens_by_origin: calls_dlopen && ["$ORIGIN", "${ORIGIN}"].into_iter().any(is_in_data),
            dyld: None,
        }
    }
}

/// Whether the dynamic loader would pass over a file that starts with `head`, and search on.
pub fn is_for_another_machine(head: &[u8], own: InstructionSet) -> bool {
    let [0x7F, b'E', b'L', b'F', class, ..] = head else {
        return false;
    };
    let machine = head.get(18..).and_then(<[u8]>::first_chunk);
    let machine = machine.map(|&bytes| elf::Machine(u16::from_le_bytes(bytes)));
    let is_other = |machine| super::Machine::of(machine).is_none_or(|it| it.instruction_set != own);
    *class != 2 || machine.is_some_and(is_other)
}
