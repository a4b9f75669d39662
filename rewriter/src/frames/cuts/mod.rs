//! Chooses where a frame's redzones go, and which piece each reference moves with.

mod locals;
mod rigid;
mod separate;

use std::ops::Range;

use weavec_arch::{Architecture, Flow, RegisterSet, VaListField};
use weavec_loader::abi::MIN_REDZONE;

use super::Obstacle;
use super::depth::Depths;
use super::layout::Layout;
use super::references::{self, Reference, Use};
use crate::analyse::{Analysis, Function};
use crate::debug::{Compiler, DebugFunction};
use locals::Local;
pub use separate::unoptimised_by;

/// A longer stretch that nothing names is not padding, and may be part of an unnamed object.
const MOST_PADDING: i64 = 24;

/// How closely redzones may follow the variables that DWARF describes.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// Around each one, in unoptimised code from this compiler.
    Variables(Compiler),
    /// At the ends of the outermost, and in padding.
    Outermost,
    /// Not at all: they go at the ends of the locals.
    Ends,
}

impl Precision {
    pub fn finest<A: Architecture>(function: &Function, debug: Option<&DebugFunction>) -> Self {
        let compiler = debug.and_then(|debug| unoptimised_by::<A>(debug, &function.instructions));
        match compiler {
            Some(Compiler::Clang) if separate::may_fold_offsets::<A>(function) => Self::Outermost,
            Some(compiler) => Self::Variables(compiler),
            None if debug.is_some() => Self::Outermost,
            None => Self::Ends,
        }
    }

    pub fn coarser(self) -> Option<Self> {
        match self {
            Self::Variables(_) => Some(Self::Outermost),
            Self::Outermost => Some(Self::Ends),
            Self::Ends => None,
        }
    }
}

struct Chooser<'a> {
    function: &'a Function<'a>,
    depths: &'a Depths,
    references: &'a [Reference],
    /// The references that form addresses of locals.
    formed: Vec<Reference>,
    /// The canary or the lowest saved register.
    top: i64,
    bottom: i64,
    is_used_above_canary: bool,
    locals: Vec<Local>,
}

/// `None` if the only addresses taken are those of arguments.
pub fn choose<A: Architecture>(
    analysis: &Analysis,
    depths: &Depths,
    references: &[Reference],
    debug: Option<&DebugFunction>,
    widest_alignment: u8,
    precision: Precision,
) -> Result<Option<Layout>, Obstacle> {
    let function = analysis.function;
    let has_allocations = !depths.allocations.is_empty();
    let is_leaf = !has_allocations && depths.is_leaf;
    let mut chooser = Chooser {
        function,
        depths,
        references,
        formed: Vec::new(),
        is_used_above_canary: false,
        top: references::canary(function, references)
            .unwrap_or(0)
            .min(depths.saves),
        bottom: depths.body - if is_leaf { A::CONVENTION.red_zone } else { 0 },
        locals: debug
            .map(|debug| locals::place::<A>(function, depths, debug))
            .unwrap_or_default(),
    };
    chooser.is_used_above_canary = !chooser.is_padding(&(chooser.top + 8..depths.saves));
    // Allocations lie under the whole frame, and are all that the stack pointer then names.
    let names_allocation = |reference: &Reference| {
        has_allocations
            && reference.base == A::CONVENTION.stack_pointer
            && reference.offset >= depths.body
            && depths.at[reference.index] <= Some(depths.body)
    };
    let mut is_local = Vec::with_capacity(references.len());
    for reference in references {
        is_local.push(
            reference.is_address()
                && !names_allocation(reference)
                && chooser.belongs_to_locals::<A>(reference)?,
        );
    }
    chooser.formed = references
        .iter()
        .zip(&is_local)
        .filter(|(_, is_local)| **is_local)
        .map(|(reference, _)| *reference)
        .collect();
    if chooser.formed.is_empty() && !has_allocations {
        return Ok(None);
    }
    if has_allocations && !chooser.ends_at_stack_pointer::<A>() {
        return Err(Obstacle::AmbiguousAddress);
    }

    let gap = i64::from(MIN_REDZONE) * if chooser.locals.is_empty() { 1 } else { 2 };
    // Code built for a wider stack boundary realigns on the way in, and then trusts every frame
    // to keep that. One whose size is a multiple of the boundary may be doing so.
    let kept = ([64, 32].into_iter())
        .filter(|&boundary| boundary <= i64::from(widest_alignment))
        .find(|boundary| is_leaf || depths.body % boundary == 0);
    if has_allocations && kept.is_some() {
        return Err(Obstacle::StackPointer);
    }
    let gap = gap.max(kept.unwrap_or(0));
    let separated = match precision {
        Precision::Variables(compiler) => chooser.separate::<A>(compiler),
        _ => None,
    };
    let is_separated = separated.is_some();
    let (mut offsets, block) = match separated {
        Some(offsets) => (offsets, chooser.bottom..chooser.top),
        None => chooser.enclose::<A>(precision != Precision::Ends),
    };
    offsets.retain(|&cut| !chooser.is_straddled(cut));
    offsets.sort_unstable_by(|left, right| right.cmp(left));
    offsets.dedup();
    if offsets.is_empty() && !has_allocations {
        return Err(Obstacle::AmbiguousAddress);
    }

    let anchors = references
        .iter()
        .zip(is_local)
        .map(|(reference, is_local)| match reference.offset {
            _ if names_allocation(reference) => depths.body,
            offset if is_local => offset.min(block.end - 1).max(block.start),
            offset if reference.is_address() && offset >= depths.body => offset.max(chooser.top),
            offset => offset,
        });
    let anchors = anchors.collect();
    let padding = if is_separated || precision == Precision::Ends {
        Vec::new()
    } else {
        chooser.padding(&block)
    };
    let variables =
        chooser.bounded_variables(debug.is_some_and(|debug| debug.unoptimised.is_some()));
    let mut layout = Layout {
        cuts: offsets.into_iter().map(|cut| (cut, gap)).collect(),
        padding,
        anchors,
        variables,
        has_allocations: false,
    };
    if has_allocations {
        layout.add_allocations(depths.body);
    }
    Ok(Some(layout))
}

impl Chooser<'_> {
    /// Tells an address of the locals from one of the caller's arguments.
    fn belongs_to_locals<A: Architecture>(&self, reference: &Reference) -> Result<bool, Obstacle> {
        let (instructions, offset) = (&self.function.instructions, reference.offset);
        let pushed = self.depths.at[reference.index].unwrap_or(0)..self.depths.body;
        let field = || A::va_list_field(instructions, reference.index);
        // GCC saves a variadic function's registers above the canary, and fits small things there.
        let above_canary = self.top + 8..self.depths.saves;
        let is_above_used = self.is_used_above_canary;
        match reference.usage {
            Use::Formed { to, .. } if offset >= 0 => {
                let is_argument = field() == Some(VaListField::StackArguments)
                    || references::is_passed_as_is::<A>(&instructions[reference.index + 1..], to);
                if is_argument {
                    Ok(false)
                } else {
                    Err(Obstacle::AmbiguousAddress)
                }
            }
            // A large argument is being copied into place.
            Use::Formed { .. }
                if offset == pushed.start
                    && !pushed.is_empty()
                    && self.is_string_copy(reference) =>
            {
                Ok(false)
            }
            _ if pushed.contains(&offset) => Err(Obstacle::AmbiguousAddress),
            // Just under the arguments, it may be one of theirs less an element.
            _ if offset > self.top && offset > -16 => Err(Obstacle::AmbiguousAddress),
            _ if is_above_used && field() == Some(VaListField::SavedRegisters) => Ok(false),
            _ if is_above_used && above_canary.contains(&offset) => Err(Obstacle::AmbiguousAddress),
            _ => Ok(true),
        }
    }

    fn is_string_copy(&self, reference: &Reference) -> bool {
        let Use::Formed { to, .. } = reference.usage else {
            return false;
        };
        let mut following = self.function.instructions[reference.index + 1..]
            .iter()
            .take_while(|step| step.flow == Flow::Next);
        let user = following.find(|step| (step.reads | step.changes).contains(to));
        user.is_some_and(|user| {
            user.changes.contains(to)
                && user.access.is_some_and(|access| {
                    access.store && access.operand.registers() == RegisterSet::from(to)
                })
        })
    }

    fn direct_accesses(&self) -> impl Iterator<Item = Range<i64>> {
        self.references
            .iter()
            .filter_map(|reference| match reference.usage {
                Use::Direct { size, .. } => Some(reference.offset..reference.offset + size),
                _ => None,
            })
    }

    fn is_accessed(&self, place: Range<i64>) -> bool {
        self.direct_accesses()
            .any(|access| access.start < place.end && place.start < access.end)
    }

    fn is_formed(&self, place: Range<i64>) -> bool {
        self.formed
            .iter()
            .any(|reference| place.contains(&reference.offset))
    }

    fn is_straddled(&self, cut: i64) -> bool {
        self.direct_accesses()
            .any(|access| access.start < cut && cut < access.end)
    }

    fn is_padding(&self, place: &Range<i64>) -> bool {
        place.is_empty()
            || place.end - place.start < MOST_PADDING && !self.is_accessed(place.clone())
    }
}
