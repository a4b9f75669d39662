//! The pipeline: read, lift, analyse, plan checks, emit, relink.
//!
//! Each phase reads the earlier ones' results and changes none. File formats appear only in the
//! first and the last, and instruction sets only behind [`Architecture`].

use rayon::prelude::*;
use weavec_arch::Architecture;
use weavec_arch::aarch64::Aarch64;
use weavec_arch::x86_64::X86_64;

use crate::analyse::{Analysis, Function};
use crate::emit::{self, Additions, PartCopy};
use crate::frames::{self, Frame};
use crate::lift::{self, Lifted};
use crate::program::{InstructionSet, Program, size};
use crate::progress::Meter;
use crate::runtime::Runtime;
use crate::summary::{AccessCounts, Unguarded};
use crate::{Checks, Format, Options, Result, Setting, Summary};
use crate::{allocators, exclude, globals, plan, record};

pub struct Guarded {
    pub bytes: Vec<u8>,
    pub summary: Summary,
    /// One for each architecture that the file holds, unless checks are off.
    pub runtimes: Vec<Runtime>,
}

pub fn guard_image(file: &dyn Format, options: &Options, setting: Setting) -> Result<Guarded> {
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
