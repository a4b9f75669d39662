//! Reading and relinking 64-bit little-endian ELF.

mod data;
mod debug;
mod debugger;
mod dynamic;
mod file;
mod headers;
mod links;
mod read;
mod refuse;
mod relink;
pub mod runtime;
mod sections;

use std::ops::Range;
use std::path::Path;

use object::read::elf::Sym;
use object::{LittleEndian, elf};
use weavec_arch::aarch64::Aarch64;
use weavec_arch::x86_64::X86_64;
use weavec_arch::{Address, Architecture};
use weavec_loader::descriptor::DYNAMIC_TAG;

pub use file::File;
pub use links::is_for_another_machine;

use crate::emit::Additions;
use crate::error::Result;
use crate::libraries::{LinkChanges, SearchPath};
use crate::program::{InstructionSet, Program, Segments};
use crate::runtime::Runtime;
use crate::{Format, Options, Setting};
use debug::DebugFiles;

const LE: LittleEndian = LittleEndian;

type Header = elf::FileHeader64<LittleEndian>;
type ProgramHeader = elf::ProgramHeader64<LittleEndian>;
type SectionHeader = elf::SectionHeader64<LittleEndian>;
type Symbol = elf::Sym64<LittleEndian>;
type Rela = elf::Rela64<LittleEndian>;
type Dyn = elf::Dyn64<LittleEndian>;

impl<'a> Format<'a> for File<'a> {
    fn instruction_set(&self) -> InstructionSet {
        self.machine.instruction_set
    }

    fn is_executable(&self) -> bool {
        self.is_executable()
    }

    fn segments(&self) -> &Segments<'a> {
        &self.segments
    }

    fn exports(&self, name: &str) -> bool {
        (self.dynamic_symbol(name.as_bytes())).is_some_and(|it| !it.is_undefined(LE))
    }

    fn function_symbols(&self) -> Vec<(&'a [u8], Range<Address>)> {
        read::function_symbols(self)
    }

    fn ensure_supported(&self) -> Result<()> {
        refuse::by_contents(self)
    }

    fn descriptor(&self) -> Option<Address> {
        self.address(elf::DynamicTag(DYNAMIC_TAG.into()))
    }

    fn keep(&self, text: String, _: &mut Additions, setting: &mut Setting) {
        setting.links.record = text;
    }

    fn link_runtime(&self, given: Option<&Path>, setting: &mut Setting) -> Result<Runtime> {
        let runtime = runtime::choose(self.machine.instruction_set, given)?;
        let path = setting.path_to(&runtime, "$ORIGIN");
        setting.links.first_needed.insert(0, path.into());
        Ok(runtime)
    }

    fn read(&self, setting: &Setting, debug_file: Option<&Path>) -> Result<Program<'a>> {
        let debug = self.debug_files(setting, debug_file)?;
        read::read(self, &setting.links, &debug)
    }

    fn relink(
        &self,
        program: &Program,
        added: &Additions,
        setting: &Setting,
        options: &Options,
    ) -> Result<Vec<u8>> {
        // What was stripped from a file stays out of one that may be shipped, unless asked for.
        let debug = match options.embed_debug || options.is_temporary {
            true => self.debug_files(setting, setting.debug_file(options))?,
            false => DebugFiles::within(self, &setting.source),
        };
        let symbols = debugger::symbols(self, &debug, program, added);
        let dwarf = (!options.is_temporary).then(|| debugger::dwarf(self, &debug, added));
        let described = sections::Described {
            symbols,
            dwarf: dwarf.unwrap_or_default(),
        };
        relink::relink(self, program, added, &setting.links, described)
    }
}

impl File<'_> {
    fn debug_files(&self, setting: &Setting, given: Option<&Path>) -> Result<DebugFiles> {
        match given {
            Some(path) => DebugFiles::given(self, path),
            None => Ok(DebugFiles::find(self, &setting.source)),
        }
    }
}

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
