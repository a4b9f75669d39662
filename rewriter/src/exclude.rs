//! The code that the user wants left unchecked.

use std::ops::Range;
use std::str::FromStr;

use rayon::prelude::*;
use weavec_arch::{AccessForm, Address, Architecture, Flow, RegisterSet, Role};
use weavec_loader::name::Name;
use weavec_loader::pattern::{Glob, Scope, parse_range};

use crate::Setting;
use crate::analyse::Function;
use crate::lift::Lifted;
use crate::program::{Addresses, Program, Ranges};

/// One `--exclude`.
#[derive(Clone, Debug)]
pub struct Exclusion {
    pub(crate) text: String,
    target: Target,
}

#[derive(Clone, Debug)]
enum Target {
    /// As in a suppression file.
    Scoped(Scope),
    /// In the input itself.
    Addresses(Range<u64>),
    FunctionOrLibrary(Glob),
}

impl FromStr for Exclusion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // `library::open` is a function in a namespace.
        let scoped = (text.split_once(':')).filter(|(_, pattern)| !pattern.starts_with(':'));
        let (scope, pattern) = scoped.map_or(("", text), |it| (it.0.trim(), it.1.trim()));
        let target = if matches!(scope, "" | "address") && pattern.starts_with("0x") {
            let malformed = "expected 0xSTART or 0xSTART-0xEND, with START below END";
            Target::Addresses(parse_range(pattern).ok_or(malformed)?)
        } else if let Some(scope) = Scope::parse(scope, pattern) {
            Target::Scoped(scope?)
        } else if let Some(Ok(scope)) = Scope::parse("address", text) {
            Target::Scoped(scope)
        } else {
            Target::FunctionOrLibrary(Glob::new(text)?)
        };
        Ok(Self {
            text: text.into(),
            target,
        })
    }
}

type Symbols<'a> = Vec<(&'a [u8], Range<Address>)>;

/// The excluded code of one file, and for each exclusion whether it named anything there.
pub fn find<'a>(
    exclusions: &[Exclusion],
    setting: &Setting,
    symbols: impl FnOnce() -> Symbols<'a>,
    lifted: &Lifted,
) -> (Ranges, Vec<bool>) {
    if exclusions.is_empty() {
        return Default::default();
    }
    let functions: Vec<_> = (symbols().into_par_iter())
        .map(|(name, extent)| (Name::new(name), extent))
        .collect();
    let named = |glob: &Glob| {
        let is_named = |name: &Name| name.spellings().iter().any(|it| glob.matches(it));
        let found = functions.iter().filter(|(name, _)| is_named(name));
        whole_functions(found.map(|(_, extent)| extent.clone()).collect(), lifted)
    };
    let is_this_file = |glob: &Glob| setting.paths.iter().any(|path| glob.matches_path(path));
    let code = Ranges::new(lifted.parts.iter().map(|part| part.range.clone()));
    let code_in = |range: &Range<u64>| {
        let asked = Ranges::new([Address(range.start)..Address(range.end)]);
        asked.without(&asked.without(&code)).to_vec()
    };

    let (mut all, mut met) = (Vec::new(), Vec::new());
    for Exclusion { text, target } in exclusions {
        let is_whole_file = match target {
            Target::Scoped(Scope::Library(glob)) => is_this_file(glob),
            // A program called `parser` is not what `parse*` means.
            Target::FunctionOrLibrary(glob) => {
                (setting.is_dependency || text.contains(".so") || text.contains(".dylib"))
                    && is_this_file(glob)
            }
            _ => false,
        };
        let found = match target {
            _ if is_whole_file => code.to_vec(),
            Target::Scoped(Scope::Function(glob)) | Target::FunctionOrLibrary(glob) => named(glob),
            Target::Scoped(Scope::Addresses(glob, range)) if is_this_file(glob) => code_in(range),
            Target::Addresses(range) if !setting.is_dependency => code_in(range),
            _ => Vec::new(),
        };
        met.push(is_whole_file || !found.is_empty());
        all.extend(found);
    }
    (Ranges::new(all), met)
}

/// Whether there is excluded code, and it can be blamed for no write to the heap: it stores only
/// to its frame and to fixed places, and calls nothing but itself.
pub fn only_reads<A: Architecture>(program: &Program, lifted: &Lifted, excluded: &Ranges) -> bool {
    let (mut decoder, mut context) = (A::decoder(&program.segments), gimli::UnwindContext::new());
    let is_harmless = |function: &Function, index: usize| {
        let instruction = &function.instructions[index];
        let frame =
            RegisterSet::from(function.cfa(index).map(|it| it.0)) | A::CONVENTION.stack_pointer;
        let may_write = instruction.access.is_some_and(|access| match access.form {
            AccessForm::Fixed => false,
            AccessForm::Plain => {
                let is_direct =
                    access.operand.index.is_none() && access.operand.registers().intersects(frame);
                access.store && !is_direct
            }
            AccessForm::Irregular | AccessForm::Unknown => true,
        });
        let stays = |target| excluded.contains(target) || function.index_of(target).is_some();
        !may_write
            && !matches!(instruction.role, Role::Barrier | Role::Unusual)
            && !matches!(instruction.flow, Flow::IndirectCall | Flow::IndirectJump)
            && instruction.flow.target().is_none_or(stays)
    };
    let has_excluded = |part: &usize| excluded.size_within(&lifted.parts[*part].range) > 0;
    let copied = lifted.functions.iter().flatten();
    let copied = Ranges::new(copied.map(|&part| lifted.parts[part].range.clone()));
    let mut functions = (lifted.functions.iter()).filter(|parts| parts.iter().any(has_excluded));
    !excluded.is_empty()
        && excluded.without(&copied).is_empty()
        && functions.all(|parts| {
            let function =
                Function::decode::<A>(program, lifted, parts, &mut decoder, &mut context);
            let is_excluded =
                |&index: &usize| excluded.contains(function.instructions[index].address);
            function.is_whole
                && (0..function.instructions.len())
                    .filter(is_excluded)
                    .all(|it| is_harmless(&function, it))
        })
}

/// Adds what symbols leave out: `.cold` parts that were stripped of theirs, and missing sizes.
fn whole_functions(extents: Vec<Range<Address>>, lifted: &Lifted) -> Vec<Range<Address>> {
    let starts = Addresses::from_iter(extents.iter().map(|extent| extent.start));
    let range_of = |part: &usize| lifted.parts[*part].range.clone();
    let functions = (lifted.functions.iter())
        .filter(|parts| parts.iter().any(|it| starts.contains(range_of(it).start)));
    (extents.into_iter())
        .filter(|extent| !extent.is_empty() && lifted.part_at(extent.start).is_some())
        .chain(functions.flatten().map(range_of))
        .collect()
}
