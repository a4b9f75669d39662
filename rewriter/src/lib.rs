//! The pipeline: read, lift, analyse, plan checks, emit, relink.
//!
//! Each phase reads the earlier ones' results and changes none. File formats appear only in the
//! first and the last, and instruction sets only behind [`weavec_arch::Architecture`].

mod analyse;
mod elf;
mod emit;
mod error;
pub mod files;
mod lift;
mod plan;
mod program;
mod summary;
mod unwind;

use rayon::prelude::*;
use weavec_arch::Architecture;
use weavec_arch::x86_64::X86_64;

pub use error::{Error, Result};
pub use summary::Summary;

use analyse::{Analysis, Function};
use emit::{Additions, PartCopy};
use program::{Program, size};
use summary::AccessCounts;

/// The name under which the runtime is written beside guarded files.
pub const RUNTIME_NAME: &str = concat!(
    "libweavec-rt-",
    env!("CARGO_PKG_VERSION"),
    "-",
    env!("RUNTIME_DIGEST"),
    ".so"
);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Checks {
    /// Look for the poison byte inline, and ask the shadow only where it is found
    #[default]
    Filter,
    /// Ask the shadow at every access: much slower, but never reads the memory being checked
    Shadow,
    /// Move the code without checks or a runtime, to tell a rewriting fault from a checking fault
    None,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub checks: Checks,
}

pub struct Guarded {
    pub bytes: Vec<u8>,
    pub summary: Summary,
}

/// Guards the contents of one file.
pub fn guard(input: &[u8], options: &Options) -> Result<Guarded> {
    let file = elf::File::parse(input)?;
    let program = elf::read(&file)?;
    let (additions, summary) = rewrite::<X86_64>(&program, options.checks)?;
    let runtime = (options.checks != Checks::None).then_some(RUNTIME_NAME);
    Ok(Guarded {
        bytes: elf::relink(&file, &program, &additions, runtime)?,
        summary,
    })
}

fn rewrite<A: Architecture>(program: &Program, checks: Checks) -> Result<(Additions, Summary)> {
    let lifted = &lift::lift::<A>(program);
    let copy_functions = || -> (Vec<Vec<PartCopy>>, Vec<AccessCounts>) {
        let tools = || (A::decoder(&program.segments), gimli::UnwindContext::new());
        let copies = lifted
            .functions
            .par_iter()
            .map_init(tools, |(decoder, context), parts| {
                let function = Function::decode::<A>(program, lifted, parts, decoder, context);
                let analysis = Analysis::new::<A>(program, lifted, &function, decoder);
                let plan = plan::plan::<A>(program, &analysis, checks);
                let mut copies = emit::emit_function::<A>(program, lifted, &analysis, &plan);
                drop(analysis);
                for (copy, part) in copies.iter_mut().zip(function.parts) {
                    copy.exceptions = part.exceptions;
                }
                (copies, plan.counts)
            });
        copies.unzip()
    };
    let ((copies, counts), (redirects, unredirected_entries)) = rayon::join(copy_functions, || {
        plan::plan_redirects::<A>(program, lifted)
    });

    let mut summary = Summary {
        functions: lifted.functions.len() as u64,
        unguarded_bytes: lifted.left_out.iter().copied().collect(),
        accesses: (checks != Checks::None).then(|| counts.into_iter().sum()),
        unredirected_entries,
        ..Summary::default()
    };
    for part in &lifted.parts {
        *match part.survey.obstacle {
            None => &mut summary.guarded_bytes,
            Some(obstacle) => summary.unguarded_bytes.entry(obstacle).or_default(),
        } += size(&part.range);
    }
    let copies = copies.into_iter().flatten().collect();
    Ok((
        emit::link::<A>(program, lifted, copies, &redirects, checks)?,
        summary,
    ))
}
