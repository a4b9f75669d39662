//! The pipeline: read, lift, analyse, plan checks, emit, relink.
//!
//! Each phase reads the earlier ones' results and changes none. File formats appear only in the
//! first and the last, and instruction sets only behind [`weavec_arch::Architecture`].

mod allocators;
mod analyse;
mod debug;
mod elf;
mod emit;
mod error;
mod exclude;
mod files;
mod frames;
mod globals;
mod job;
mod libraries;
mod lift;
mod macho;
mod outcome;
mod plan;
mod program;
mod progress;
mod record;
mod runtime;
mod staging;
mod summary;
mod tree;
mod unwind;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use weavec_arch::aarch64::Aarch64;
use weavec_arch::x86_64::X86_64;
use weavec_arch::{Address, Architecture};

pub use error::{Error, Result, shown};
pub use exclude::Exclusion;
pub use files::SET_ID;
pub use job::Job;
pub use libraries::{Host, Loaded, StandIn, Store, stand_in};
pub use outcome::Outcome;
pub use progress::Progress;
pub use record::{Coverage, inspect};
pub use staging::abandon_output;
pub use summary::Summary;

use analyse::{Analysis, Function};
use emit::{Additions, PartCopy};
use frames::Frame;
use lift::Lifted;
use program::{InstructionSet, Program, Segments, size};
use progress::Meter;
use runtime::Runtime;
use summary::{AccessCounts, Unguarded};

const RUNTIME_PREFIX: &str = "libweavec-rt-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Checks {
    /// Look for the poison byte inline, and ask the shadow only where it is found
    Filter,
    /// Ask the shadow at every access: much slower, but never reads the memory being checked
    Shadow,
    /// Move the code without checks or a runtime, to tell a rewriting fault from a checking fault
    None,
}

impl Checks {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Also guard the libraries that it needs, into a folder beside the output
    #[arg(long)]
    pub with_libs: bool,

    /// The root folder of the system that it runs on, where --with-libs looks for its libraries
    #[arg(long, value_name = "FOLDER", requires = "with_libs")]
    pub sysroot: Option<PathBuf>,

    /// Leave code unchecked: a function's name or glob, 0xSTART-0xEND, or a library's name
    #[arg(long = "exclude", value_name = "PATTERN")]
    pub exclusions: Vec<Exclusion>,

    /// How accesses are checked [default: shadow for a file that poisons memory through ASan's
    /// interface, otherwise filter]
    #[arg(long, value_enum)]
    pub checks: Option<Checks>,

    /// Keep the checks that were proven needless, and report `weavec.proven` if one of them fails
    #[arg(long)]
    pub verify: bool,

    /// Where its symbols and DWARF are [default: in the file, or found by build id or debug link]
    #[arg(long, value_name = "FILE")]
    pub debug_file: Option<PathBuf>,

    /// The runtime to write beside it [default: the one built in for its architecture]
    #[arg(long, value_name = "FILE")]
    pub runtime: Option<PathBuf>,

    /// The absolute folder that the runtime will be installed in [default: with the output]
    #[arg(long, value_name = "FOLDER", value_parser = absolute_folder)]
    pub runtime_dir: Option<PathBuf>,

    /// Whether the output is only for a cache, and needs no source lines for a debugger.
    #[arg(skip)]
    pub is_temporary: bool,

    #[arg(skip)]
    pub progress: Arc<Progress>,
}

fn absolute_folder(text: &str) -> Result<PathBuf, &'static str> {
    let is_plain = text.starts_with('/') && !text.contains('$');
    (is_plain.then(|| text.into())).ok_or("expected an absolute path without `$`")
}

/// A file's place among the others.
#[derive(Clone, Default)]
struct Setting {
    source: PathBuf,
    /// The names and paths that the user may know it by.
    paths: Vec<String>,
    /// Whether it is one of several files, and not the one that the user named.
    is_dependency: bool,
    /// Absolute, or from the guarded file's folder.
    runtime_folder: PathBuf,
    links: libraries::LinkChanges,
    meter: Arc<Meter>,
}

impl Setting {
    fn debug_file<'a>(&self, options: &'a Options) -> Option<&'a Path> {
        (options.debug_file.as_deref()).filter(|_| !self.is_dependency)
    }

    /// `own_folder` is what stands for the guarded file's folder.
    fn path_to(&self, runtime: &Runtime, own_folder: &str) -> PathBuf {
        Path::new(own_folder).join(self.runtime_folder.join(&runtime.name))
    }
}

struct Guarded {
    bytes: Vec<u8>,
    summary: Summary,
    /// One for each architecture that the file holds, unless checks are off.
    runtimes: Vec<Runtime>,
}

/// One architecture's image in some file format: all that the pipeline asks of it.
trait Format<'a> {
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
fn ensure_supported(input: &[u8]) -> Result<()> {
    match macho::is_macho(input) {
        true => macho::ensure_supported(input),
        false => elf::File::parse(input)?.ensure_supported(),
    }
}

/// Guards the contents of one file.
fn guard(input: &[u8], options: &Options, setting: Setting) -> Result<Guarded> {
    match macho::is_macho(input) {
        true => macho::guard(input, options, setting),
        false => guard_image(&elf::File::parse(input)?, options, setting),
    }
}

fn guard_image(file: &dyn Format, options: &Options, setting: Setting) -> Result<Guarded> {
    match file.instruction_set() {
        InstructionSet::X86_64 => guard_as::<X86_64>(file, options, setting),
        InstructionSet::Aarch64 => guard_as::<Aarch64>(file, options, setting),
    }
}

fn guard_as<A: Architecture>(
    file: &dyn Format,
    options: &Options,
    mut setting: Setting,
) -> Result<Guarded> {
    let chose_shadow = options.checks.is_none() && allocators::poisons_memory(file.segments());
    let usual = if chose_shadow {
        Checks::Shadow
    } else {
        Checks::Filter
    };
    let checks = options.checks.unwrap_or(usual);
    file.ensure_supported()?;
    let runtime = (checks != Checks::None)
        .then(|| file.link_runtime(options.runtime.as_deref(), &mut setting))
        .transpose()?;
    let program = file.read(&setting, setting.debug_file(options))?;
    let lifted = lift::lift::<A>(&program);
    setting.meter.advance(Meter::LIFTING);
    let symbols = || file.function_symbols();
    let (excluded, exclusions_met) = exclude::find(&options.exclusions, &setting, symbols, &lifted);
    let program = match checks {
        Checks::None => program,
        _ => globals::protect::<A>(program, &lifted)?,
    };
    let request = plan::Request {
        checks,
        verify: options.verify,
        excluded: &excluded,
    };
    let (mut additions, summary) = rewrite::<A>(&program, &lifted, &setting.meter, request)?;
    let summary = Summary {
        instruction_set: file.instruction_set().name(),
        checks: checks.name(),
        chose_shadow,
        private_allocators: allocators::private_allocators(file),
        exclusions_met,
        ..summary
    };
    file.keep(record::encode(&summary), &mut additions, &mut setting);
    Ok(Guarded {
        bytes: file.relink(&program, &additions, &setting, options)?,
        runtimes: Vec::from_iter(runtime),
        summary,
    })
}

fn rewrite<A: Architecture>(
    program: &Program,
    lifted: &Lifted,
    meter: &Meter,
    request: plan::Request,
) -> Result<(Additions, Summary)> {
    let plan::Request {
        checks, excluded, ..
    } = request;
    let copy_functions = || -> (Vec<Vec<PartCopy>>, (Vec<AccessCounts>, Vec<_>)) {
        let tools = || (A::decoder(&program.segments), gimli::UnwindContext::new());
        let copies = lifted
            .functions
            .par_iter()
            .map_init(tools, |(decoder, context), parts| {
                let function = Function::decode::<A>(program, lifted, parts, decoder, context);
                let analysis = Analysis::new::<A>(program, lifted, &function, decoder);
                let is_excluded =
                    |&part: &usize| excluded.size_within(&lifted.parts[part].range) > 0;
                let frame = if checks == Checks::None || parts.iter().any(is_excluded) {
                    Frame::default()
                } else {
                    frames::protect::<A>(program, lifted, &analysis, decoder)
                };
                let plan = plan::plan::<A>(program, &analysis, &frame, request);
                let mut copies =
                    emit::emit_function::<A>(program, lifted, &analysis, &frame, &plan);
                drop(analysis);
                for (copy, part) in copies.iter_mut().zip(function.parts) {
                    copy.exceptions = part.exceptions;
                }
                meter.advance(Meter::COPYING / lifted.functions.len() as f64);
                (copies, (plan.counts, frame.outcome))
            });
        copies.unzip()
    };
    let ((copies, (counts, frames)), (redirects, unredirected_entries)) =
        rayon::join(copy_functions, || {
            plan::plan_redirects::<A>(program, lifted)
        });

    let mut summary = Summary {
        functions: lifted.functions.len() as u64,
        unguarded_bytes: lifted.left_out.iter().copied().collect(),
        accesses: (checks != Checks::None).then(|| counts.into_iter().sum()),
        unredirected_entries,
        globals: program.globals.counts,
        ..Summary::default()
    };
    for outcome in frames.into_iter().flatten() {
        *summary.frames.entry(outcome).or_default() += 1;
    }
    for part in &lifted.parts {
        let mut count = |why, bytes| *summary.unguarded_bytes.entry(why).or_default() += bytes;
        let left_out = excluded.size_within(&part.range);
        if left_out > 0 {
            count(Unguarded::Excluded, left_out);
        }
        match (part.survey.obstacle, size(&part.range) - left_out) {
            (None, rest) => summary.guarded_bytes += rest,
            (Some(obstacle), rest) => count(obstacle, rest),
        }
    }
    let copies = copies.into_iter().flatten().collect();
    Ok((
        emit::link::<A>(program, lifted, copies, &redirects, checks, excluded)?,
        summary,
    ))
}
