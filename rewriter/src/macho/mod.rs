//! Reading and relinking 64-bit Mach-O, thin or universal.

mod chains;
mod commands;
mod compact;
mod data;
mod debug;
mod exports;
mod extents;
mod file;
mod fixups;
mod functions;
mod linkedit;
mod links;
mod prologue;
mod read;
mod refuse;
mod relink;
mod runtime;
mod signature;
mod universal;
mod unwinding;

use std::ops::Range;
use std::path::Path;

use object::{LittleEndian, macho};
use weavec_arch::Address;
use weavec_loader::descriptor::MACHO_SEGMENT;

use crate::emit::Additions;
use crate::error::Result;
use crate::libraries::Links;
use crate::program::{InstructionSet, Program, Segments};
use crate::runtime::Runtime;
use crate::summary::Note;
use crate::{Format, Guarded, Options, Setting};
use file::File;

const LE: LittleEndian = LittleEndian;

const UNTRIED: &str = "this target has not yet been run on macOS";

type Header = macho::MachHeader64<LittleEndian>;
type Command<'a> = object::read::macho::LoadCommandData<'a, LittleEndian>;
type SegmentHeader = macho::SegmentCommand64<LittleEndian>;
type SectionHeader = macho::Section64<LittleEndian>;
type Symbol = macho::Nlist64<LittleEndian>;

/// Whether a file that starts with these eight bytes is Mach-O, of any architecture.
pub fn is_macho(head: &[u8]) -> bool {
    let thin = [
        macho::MH_MAGIC,
        macho::MH_CIGAM,
        macho::MH_MAGIC_64,
        macho::MH_CIGAM_64,
    ];
    universal::is_universal(head) || thin.iter().any(|it| head.starts_with(&it.to_le_bytes()))
}

/// The images for the architectures that are supported. There is at least one.
pub fn images(input: &[u8]) -> Result<Vec<File<'_>>> {
    if !universal::is_universal(input) {
        return Ok(vec![File::parse(input)?]);
    }
    let slices = universal::slices(input)?;
    let mut supported = Vec::from_iter(slices.iter().filter(|it| it.is_supported()));
    // Reading any other gives the reason.
    if supported.is_empty() {
        supported.extend(slices.last());
    }
    supported.iter().map(|it| File::parse(it.bytes)).collect()
}

pub fn links(input: &[u8]) -> Result<(Links, InstructionSet)> {
    links::of_images(&images(input)?)
}

pub fn ensure_supported(input: &[u8]) -> Result<()> {
    images(input)?.iter().try_for_each(refuse::by_contents)
}

/// Guards each image that is for a supported architecture, and keeps the others as they are.
pub fn guard(input: &[u8], options: &Options, setting: Setting) -> Result<Guarded> {
    let guard = |file: &File| {
        let mut guarded = crate::guard_image(file, options, setting.clone())?;
        guarded
            .summary
            .notes
            .push(Note::new("signed", signature::describe(file)));
        Ok(guarded)
    };
    let mut all = images(input)?
        .iter()
        .map(guard)
        .collect::<Result<Vec<_>>>()?;
    let mut notes = Vec::new();
    if universal::is_universal(input) {
        let slices = universal::slices(input)?;
        let (mut contents, mut guarded) = (Vec::new(), all.iter_mut());
        for slice in &slices {
            let name = slice.architecture();
            if let Some(guarded) = slice.is_supported().then(|| guarded.next()).flatten() {
                guarded.summary.architecture = Some(name.into());
                contents.push(&guarded.bytes[..]);
            } else {
                notes.push(Note::new(
                    "unguarded",
                    format!("its {name} image, which is kept as it is"),
                ));
                contents.push(slice.bytes);
            }
        }
        all[0].bytes = universal::join(&slices, &contents)?;
    }
    notes.push(Note::new("warning", UNTRIED));

    let mut first = all.remove(0);
    for other in all {
        let met = first
            .summary
            .exclusions_met
            .iter_mut()
            .zip(&other.summary.exclusions_met);
        met.for_each(|(met, also)| *met |= also);
        first.runtimes.extend(other.runtimes);
        first.summary.other_images.push(other.summary);
    }
    match first.summary.other_images.last_mut() {
        Some(last) => last.notes.extend(notes),
        None => first.summary.notes.extend(notes),
    }
    Ok(first)
}

impl<'a> Format<'a> for File<'a> {
    fn instruction_set(&self) -> InstructionSet {
        self.instruction_set
    }

    fn is_executable(&self) -> bool {
        self.is_executable()
    }

    fn segments(&self) -> &Segments<'a> {
        &self.segments
    }

    fn exports(&self, name: &str) -> bool {
        self.export(name).is_some()
    }

    fn function_symbols(&self) -> Vec<(&'a [u8], Range<Address>)> {
        (self
            .definitions()
            .map(|(start, it)| (self.name_of(it), start..start)))
        .collect()
    }

    fn ensure_supported(&self) -> Result<()> {
        refuse::by_contents(self)
    }

    fn descriptor(&self) -> Option<Address> {
        let constants = self.loads.iter().find(|load| load.is(MACHO_SEGMENT));
        constants.map(|load| load.range().start)
    }

    fn keep(&self, text: String, added: &mut Additions, _: &mut Setting) {
        added.constants.bytes.extend(text.bytes().chain([0]));
    }

    fn link_runtime(&self, given: Option<&Path>, setting: &mut Setting) -> Result<Runtime> {
        let runtime = runtime::choose(self.instruction_set, given)?;
        let path = setting.path_to(&runtime, "@loader_path");
        setting.links.first_needed.push(path.into());
        Ok(runtime)
    }

    fn read(&self, setting: &Setting, debug_file: Option<&Path>) -> Result<Program<'a>> {
        let dsym = match debug_file {
            Some(path) => Some(debug::given(self, path)?),
            None => debug::find(self, &setting.source),
        };
        read::read(self, dsym.as_deref().map(File::parse).transpose()?.as_ref())
    }

    fn relink(
        &self,
        program: &Program,
        added: &Additions,
        setting: &Setting,
        _: &Options,
    ) -> Result<Vec<u8>> {
        relink::relink(self, program, added, setting)
    }
}

/// As ULEB128.
fn push_number(out: &mut Vec<u8>, number: u64) {
    out.extend(gimli::leb128::write::Leb128::unsigned(number).bytes());
}
