//! Names the images that cannot be protected.

use object::macho::{self, BuildVersionCommand, EncryptionInfoCommand64};
use object::read::macho::{MachHeader, Section, Segment};
use weavec_loader::abi::Entry;
use weavec_loader::descriptor::MACHO_SEGMENT;

use super::file::section_range;
use super::{File, Header, LE, commands};
use crate::error::{Error, Result};
use crate::program::InstructionSet;

/// The largest alignment that Apple's linker gives a section, as a power of two.
const STRICTEST_ALIGNMENT: u32 = 15;

pub fn by_header(data: &[u8]) -> Result<(&Header, InstructionSet)> {
    let refuse = |why: &str| Err(Error::unsupported(why));
    match data.first_chunk().copied().map(u32::from_le_bytes) {
        Some(macho::MH_MAGIC_64) => {}
        Some(macho::MH_MAGIC | macho::MH_CIGAM) => {
            return refuse("it is a 32-bit program, and only 64-bit ones are supported");
        }
        _ if data.starts_with(b"!<arch>") => {
            return refuse("it is a static library; link it first");
        }
        _ => return refuse("it is not a little-endian Mach-O image"),
    }
    let header = Header::parse(data, 0).or(Err(Error::Truncated("header")))?;
    let instruction_set = match header.cputype(LE) {
        macho::CPU_TYPE_X86_64 => InstructionSet::X86_64,
        macho::CPU_TYPE_ARM64 if header.cpusubtype(LE).id().0 <= 1 => InstructionSet::Aarch64,
        macho::CPU_TYPE_ARM64 => {
            return refuse("it is for arm64e, whose signed pointers are not supported");
        }
        _ => {
            return refuse(
                "it is for another architecture, and only x86-64 and arm64 are supported",
            );
        }
    };
    Ok((header, instruction_set))
}

pub fn by_contents(file: &File) -> Result<()> {
    let has = |kind| file.commands.iter().any(|it| it.cmd() == kind);
    let names = |names: &[&str]| names.iter().any(|name| file.symbol(name).is_some());
    let encryption = file.command::<EncryptionInfoCommand64<_>>(&[macho::LC_ENCRYPTION_INFO_64])?;
    let is_protected =
        |it: &super::file::Load| it.header.flags(LE).0 & macho::SG_PROTECTED_VERSION_1.0 != 0;
    let kind = file.header.filetype(LE);

    let refusal = if kind == macho::MH_DSYM {
        "it holds only debug information"
    } else if ![macho::MH_EXECUTE, macho::MH_DYLIB, macho::MH_BUNDLE].contains(&kind) {
        "it is neither a program, a dylib nor a bundle"
    } else if file.loads.iter().any(|it| it.is(MACHO_SEGMENT)) {
        "it is already guarded"
    } else if file.export(&Entry::Allocate.symbol()).is_some() {
        "it is the runtime of guarded programs"
    } else if encryption.is_some_and(|it| it.cryptid.get(LE) != 0)
        || file.loads.iter().any(is_protected)
    {
        "it is encrypted"
    } else if !is_for_macos(file)? {
        "it is for another of Apple's systems, and only macOS is supported"
    } else if (file.sections())
        .any(|it| [&b"__gopclntab"[..], b"__go_buildinfo"].contains(&it.name()))
    {
        "it holds Go code, which looks up its own return addresses in private tables"
    } else if names(&["caml_frametable", "caml_call_gc"]) {
        "it holds OCaml code, which looks up its own return addresses in private tables"
    } else if names(&["__asan_init", "__tsan_init"]) {
        "it was built with a compiler's sanitizer, which has a heap of its own"
    } else if file.is_executable() && !has(macho::LC_LOAD_DYLINKER) {
        "it is packed or statically linked, so it cannot load the runtime"
    } else if file.header.flags(LE).0 & macho::MH_DYLIB_IN_CACHE.0 != 0 {
        "it was taken from the system's shared cache, whose calls the runtime guards instead"
    } else if file.dyld_info()?.is_none() && !has(macho::LC_DYLD_CHAINED_FIXUPS) {
        "it has the relocations of Mac OS X 10.5 and before; link it for a later version"
    } else if let Some(other) = file
        .commands
        .iter()
        .find(|it| !commands::is_known(it.cmd()))
    {
        let number = other.cmd().0;
        return Err(Error::unsupported(format!(
            "it has a load command, {number:#x}, that this tool cannot move"
        )));
    } else {
        return by_layout(file);
    };
    Err(Error::unsupported(refusal))
}

fn is_for_macos(file: &File) -> Result<bool> {
    let others = [
        macho::LC_VERSION_MIN_IPHONEOS,
        macho::LC_VERSION_MIN_TVOS,
        macho::LC_VERSION_MIN_WATCHOS,
    ];
    let build = file.command::<BuildVersionCommand<_>>(&[macho::LC_BUILD_VERSION])?;
    let platforms = [macho::PLATFORM_MACOS, macho::PLATFORM_MACCATALYST];
    Ok(
        build.is_none_or(|it| platforms.contains(&it.platform.get(LE)))
            && !file.commands.iter().any(|it| others.contains(&it.cmd())),
    )
}

/// Relinking counts on the order that dyld asks for: `__TEXT` first, and `__LINKEDIT` last.
fn by_layout(file: &File) -> Result<()> {
    let mapped = file.loads.iter().filter(|it| it.header.vmsize(LE) > 0);
    let mapped = Vec::from_iter(mapped.skip_while(|it| it.is("__PAGEZERO")));
    let (Some(text), Some(last)) = (mapped.first(), file.loads.last()) else {
        return Err(Error::Damaged("it maps nothing"));
    };
    let headers = size_of::<Header>() + file.header.sizeofcmds(LE) as usize;
    let linkedit = last.header.fileoff(LE);
    let is_ordered = text.is("__TEXT")
        && text.header.fileoff(LE) == 0
        && text.bytes.len() >= headers
        && last.is("__LINKEDIT")
        && (mapped.windows(2)).all(|pair| pair[0].range().end <= pair[1].range().start)
        && (file.loads.iter().rev().skip(1)).all(|it| {
            it.bytes.is_empty() || it.header.fileoff(LE) + it.bytes.len() as u64 <= linkedit
        });
    let is_sound = mapped.iter().all(|load| {
        let whole = load.range();
        let is_inside = |section| {
            let range = section_range(section);
            whole.start <= range.start && (range.start..=whole.end).contains(&range.end)
        };
        (whole.start.0..1 << 47).contains(&whole.end.0)
            && whole.start.0 % file.page_size() == 0
            && (load.bytes.len() as u64 <= load.header.vmsize(LE))
            && (load.sections.iter()).all(|it| is_inside(it) && it.align(LE) <= STRICTEST_ALIGNMENT)
    });
    match (is_sound, is_ordered) {
        (false, _) => Err(Error::Damaged(
            "a segment or section has an impossible size or address",
        )),
        (_, false) => Err(Error::Damaged("its segments are out of order")),
        _ => Ok(()),
    }
}
