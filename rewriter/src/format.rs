//! What the pipeline asks of a file format, and which format a file is in.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weavec_arch::Address;

use crate::emit::Additions;
use crate::pipeline::{Guarded, guard_image};
use crate::program::{InstructionSet, Program, Segments};
use crate::progress::Meter;
use crate::runtime::Runtime;
use crate::{Options, Result, elf, libraries, macho};

/// A file's place among the others.
#[derive(Clone, Default)]
pub struct Setting {
    pub source: PathBuf,
    /// The names and paths that the user may know it by.
    pub paths: Vec<String>,
    /// Whether it is one of several files, and not the one that the user named.
    pub is_dependency: bool,
    /// Absolute, or from the guarded file's folder.
    pub runtime_folder: PathBuf,
    pub links: libraries::LinkChanges,
    pub meter: Arc<Meter>,
}

impl Setting {
    pub fn debug_file<'a>(&self, options: &'a Options) -> Option<&'a Path> {
        (options.debug_file.as_deref()).filter(|_| !self.is_dependency)
    }

    /// `own_folder` is what stands for the guarded file's folder.
    pub fn path_to(&self, runtime: &Runtime, own_folder: &str) -> PathBuf {
        Path::new(own_folder).join(self.runtime_folder.join(&runtime.name))
    }
}

/// One architecture's image in some file format: all that the pipeline asks of it.
pub trait Format<'a> {
    fn instruction_set(&self) -> InstructionSet;

    fn is_executable(&self) -> bool;

    fn segments(&self) -> &Segments<'a>;

    /// Whether it exports a symbol of this name, as C spells it.
    fn exports(&self, name: &str) -> bool;

    /// Each function's name and extent, which is empty if the symbol gives none.
    fn function_symbols(&self) -> Vec<(&'a [u8], Range<Address>)>;

    /// Names the reason if it cannot be protected.
    fn ensure_supported(&self) -> Result<()>;

    /// Where its descriptor is, if it is guarded.
    fn descriptor(&self) -> Option<Address>;

    /// Has the output hold this text in memory, where `strip` leaves it, with a zero byte after it.
    fn keep(&self, text: String, added: &mut Additions, setting: &mut Setting);

    /// Chooses its runtime, and has `setting` load that.
    fn link_runtime(&self, given: Option<&Path>, setting: &mut Setting) -> Result<Runtime>;

    fn read(&self, setting: &Setting, debug_file: Option<&Path>) -> Result<Program<'a>>;

    fn relink(
        &self,
        program: &Program,
        added: &Additions,
        setting: &Setting,
        options: &Options,
    ) -> Result<Vec<u8>>;
}

/// Whether a file that starts with these eight bytes is in a format that holds machine code.
pub fn is_binary(head: &[u8]) -> bool {
    head.starts_with(&object::elf::ELFMAG) || macho::is_macho(head)
}

/// Says why the contents of a file cannot be guarded, as far as that shows without trying.
pub fn ensure_supported(input: &[u8]) -> Result<()> {
    match macho::is_macho(input) {
        true => macho::ensure_supported(input),
        false => elf::File::parse(input)?.ensure_supported(),
    }
}

/// Guards the contents of one file.
pub fn guard(input: &[u8], options: &Options, setting: Setting) -> Result<Guarded> {
    match macho::is_macho(input) {
        true => macho::guard(input, options, setting),
        false => guard_image(&elf::File::parse(input)?, options, setting),
    }
}
