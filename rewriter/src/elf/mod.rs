//! Reading and relinking 64-bit little-endian ELF.

mod allocators;
mod data;
mod debug;
mod dynamic;
mod file;
mod headers;
mod links;
mod read;
mod refuse;
mod relink;
mod runtime;
mod sections;

use object::{LittleEndian, elf};
use weavec_arch::Architecture;
use weavec_arch::aarch64::Aarch64;
use weavec_arch::x86_64::X86_64;

pub use allocators::private_allocators;
pub use debug::DebugFiles;
pub use file::File;
pub use links::{LinkChanges, Links, SearchPath, is_for_another_machine};
pub use read::{function_symbols, poisons_memory, read};
pub use refuse::by_contents as ensure_supported;
pub use relink::relink;
pub use runtime::Runtime;

use crate::program::InstructionSet;

const LE: LittleEndian = LittleEndian;

type Header = elf::FileHeader64<LittleEndian>;
type ProgramHeader = elf::ProgramHeader64<LittleEndian>;
type SectionHeader = elf::SectionHeader64<LittleEndian>;
type Symbol = elf::Sym64<LittleEndian>;
type Rela = elf::Rela64<LittleEndian>;
type Dyn = elf::Dyn64<LittleEndian>;

/// What differs between architectures in an ELF file.
pub struct Machine {
    instruction_set: InstructionSet,
    convention: weavec_arch::Convention,
    /// The largest that a kernel may use.
    page_size: u64,
    relative: elf::RelocationType,
    resolved_relative: elf::RelocationType,
    absolute: elf::RelocationType,
    import: elf::RelocationType,
    /// What precedes the abort handler of a restartable sequence.
    rseq_signature: u32,
}

impl Machine {
    fn of(machine: elf::Machine) -> Option<Self> {
        match machine {
            elf::EM_X86_64 => Some(Self {
                instruction_set: InstructionSet::X86_64,
                convention: X86_64::CONVENTION,
                page_size: 4096,
                relative: elf::R_X86_64_RELATIVE,
                resolved_relative: elf::R_X86_64_IRELATIVE,
                absolute: elf::R_X86_64_64,
                import: elf::R_X86_64_GLOB_DAT,
                rseq_signature: 0x5305_3053,
            }),
            elf::EM_AARCH64 => Some(Self {
                instruction_set: InstructionSet::Aarch64,
                convention: Aarch64::CONVENTION,
                page_size: 64 << 10,
                relative: elf::R_AARCH64_RELATIVE,
                resolved_relative: elf::R_AARCH64_IRELATIVE,
                absolute: elf::R_AARCH64_ABS64,
                import: elf::R_AARCH64_GLOB_DAT,
                rseq_signature: 0xD428_BC00,
            }),
            _ => None,
        }
    }
}
