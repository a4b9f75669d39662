//! Chooses where a frame's redzones go.
//!
//! Optimised code forms addresses outside their objects, so its locals move as one rigid block,
//! and every address formed at or beyond the block's ends belongs to it. Only unoptimised code,
//! which names each variable by its start, has them separated.

use std::ops::Range;

use weavec_arch::{Architecture, Flow, Instruction, Operation, RegisterSet, VaListField};
use weavec_loader::abi::MIN_REDZONE;
use weavec_loader::frames::{ALLOCATION_DATA, Allocations, MIN_POISON_RUN};

use super::depth::Depths;
use super::references::{self, Reference, Use};
use super::{Description, Obstacle, Variable};
use crate::analyse::{Analysis, Function};
use crate::debug::{Compiler, DebugFunction, LocalBase};

/// A longer stretch that nothing names is not padding, and may be part of an unnamed object.
const MOST_PADDING: i64 = 24;

pub struct Layout {
    /// From the top down, each with the size of its gap.
    cuts: Vec<(i64, i64)>,
    /// Padding inside the block, as it lay in the original.
    padding: Vec<Range<i64>>,
    /// For each reference, an offset in the piece that it moves with.
    pub anchors: Vec<i64>,
    variables: Vec<Variable>,
    has_allocations: bool,
}

struct Local {
    variable: Variable,
    is_aggregate: bool,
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
    locals: Vec<Local>,
}

impl Layout {
    /// `None` if the only addresses taken are those of arguments.
    pub fn choose<A: Architecture>(
        analysis: &Analysis,
        depths: &Depths,
        references: &[Reference],
        debug: Option<&DebugFunction>,
        widest_alignment: u8,
    ) -> Result<Option<Self>, Obstacle> {
        let function = analysis.function;
        let has_allocations = !depths.allocations.is_empty();
        let is_leaf = !has_allocations
            && !function
                .instructions
                .iter()
                .any(|instruction| instruction.flow.is_call());
        let mut chooser = Chooser {
            function,
            depths,
            references,
            formed: Vec::new(),
            top: references::canary(function, references)
                .unwrap_or(0)
                .min(depths.saves),
            bottom: depths.body - if is_leaf { A::CONVENTION.red_zone } else { 0 },
            locals: debug
                .map(|debug| locals::<A>(function, depths, debug))
                .unwrap_or_default(),
        };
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
        let separated = debug.and_then(|debug| chooser.separate::<A>(debug.unoptimised?));
        let is_separated = separated.is_some();
        let (mut offsets, block) = match separated {
            Some(offsets) => (offsets, chooser.bottom..chooser.top),
            None => chooser.enclose::<A>(),
        };
        offsets
            .retain(|&cut| !chooser.is_straddled(cut) && (!has_allocations || cut > depths.body));
        offsets.sort_unstable_by(|left, right| right.cmp(left));
        offsets.dedup();
        let mut cuts: Vec<_> = offsets.into_iter().map(|cut| (cut, gap)).collect();
        cuts.extend(has_allocations.then_some((depths.body, ALLOCATION_DATA.into())));
        if cuts.is_empty() {
            return Err(Obstacle::AmbiguousAddress);
        }

        let anchors = references
            .iter()
            .zip(is_local)
            .map(|(reference, is_local)| match reference.offset {
                _ if names_allocation(reference) => depths.body,
                offset if is_local => offset.min(block.end - 1).max(block.start),
                offset if reference.is_address() && offset >= depths.body => {
                    offset.max(chooser.top)
                }
                offset => offset,
            });
        let anchors = anchors.collect();
        let padding = if is_separated {
            Vec::new()
        } else {
            chooser.padding(&block)
        };
        let variables =
            chooser.bounded_variables(debug.is_some_and(|debug| debug.unoptimised.is_some()));
        Ok(Some(Self {
            cuts,
            padding,
            anchors,
            variables,
            has_allocations,
        }))
    }

    /// How far down the byte at `offset` moves.
    pub fn shift(&self, offset: i64) -> i64 {
        self.cuts
            .iter()
            .take_while(|(cut, _)| *cut > offset)
            .map(|(_, gap)| gap)
            .sum()
    }

    pub fn growth(&self) -> i64 {
        self.shift(i64::MIN)
    }

    /// Where the frame keeps its [`Allocations`], which take the bottom of the lowest gap.
    pub fn allocations(&self) -> Option<i64> {
        self.cuts
            .last()
            .filter(|_| self.has_allocations)
            .map(|(cut, _)| cut - self.growth())
    }

    fn moved(&self, place: &Range<i64>) -> Range<i64> {
        let shift = self.shift(place.start);
        place.start - shift..place.end - shift
    }

    pub fn redzones(&self) -> Vec<Range<i64>> {
        let gaps = self.cuts.iter().map(|&(cut, gap)| {
            let end = cut - self.shift(cut);
            let kept = if self.allocations() == Some(end - gap) {
                size_of::<Allocations>() as i64
            } else {
                0
            };
            end - gap + kept..end
        });
        gaps.chain(self.padding.iter().map(|padding| self.moved(padding)))
            .collect()
    }

    pub fn describe(&self, debug: Option<&DebugFunction>) -> Description {
        let moved = |variable: &Variable| Variable {
            place: self.moved(&variable.place),
            ..variable.clone()
        };
        Description {
            function: debug.map(|debug| debug.name.clone()).unwrap_or_default(),
            redzones: self.redzones(),
            variables: self.variables.iter().map(moved).collect(),
            allocations: self.allocations(),
        }
    }
}

/// The variables that lie among the function's locals, by offset.
fn locals<A: Architecture>(
    function: &Function,
    depths: &Depths,
    debug: &DebugFunction,
) -> Vec<Local> {
    let sp = A::CONVENTION.stack_pointer;
    let frame_pointer = (0..function.instructions.len())
        .filter_map(|index| function.cfa(index))
        .find(|(register, _)| *register != sp);
    let placed = debug.locals.iter().filter_map(|local| {
        let base = match local.base {
            LocalBase::Cfa => 0,
            LocalBase::Register(register) if register == sp && depths.allocations.is_empty() => {
                depths.body
            }
            LocalBase::Register(register) => {
                -frame_pointer.filter(|(holder, _)| *holder == register)?.1
            }
        };
        let start = base.checked_add(local.offset)?;
        let place = start..start.checked_add(local.size.try_into().ok()?)?;
        let is_inside = !place.is_empty()
            && depths.body - A::CONVENTION.red_zone <= start
            && place.end <= depths.saves;
        let variable = Variable {
            place,
            name: local.name.clone(),
            scope: local.scope.clone(),
        };
        is_inside.then_some(Local {
            variable,
            is_aggregate: local.is_aggregate,
        })
    });
    let mut locals: Vec<Local> = placed.collect();
    locals.sort_by_key(|local| (local.variable.place.start, local.variable.place.end));
    locals
}

impl Chooser<'_> {
    /// Tells an address of the locals from one of the caller's arguments.
    fn belongs_to_locals<A: Architecture>(&self, reference: &Reference) -> Result<bool, Obstacle> {
        let (instructions, offset) = (&self.function.instructions, reference.offset);
        let pushed = self.depths.at[reference.index].unwrap_or(0)..self.depths.body;
        let field = || A::va_list_field(instructions, reference.index);
        // GCC saves a variadic function's registers above the canary, and fits small things there.
        let above_canary = self.top + 8..self.depths.saves;
        let is_above_used = above_canary.end - above_canary.start >= MOST_PADDING
            || !above_canary.is_empty() && self.is_accessed(above_canary.clone());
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

    /// Whether the locals reach down to the stack pointer, with no outgoing arguments under them.
    fn ends_at_stack_pointer<A: Architecture>(&self) -> bool {
        let instructions = &self.function.instructions;
        let is_dynamic = !self.depths.allocations.is_empty();
        let relevant = self.references.iter().filter(|reference| {
            reference.offset >= self.depths.body
                && reference.usage != Use::FramePointer
                && instructions[reference.index].operation != Operation::Touch
                && (!is_dynamic || reference.base == A::CONVENTION.stack_pointer)
        });
        let is_read = |reference: &Reference| match reference.usage {
            Use::Direct { store, size } => !store && !self.is_reloaded(reference, size),
            Use::Indexed { store } => !store,
            Use::Formed { to, .. } => {
                references::is_read_or_passed::<A>(&instructions[reference.index + 1..], to)
            }
            Use::Value | Use::FramePointer => true,
        };
        let may_be_argument = |reference: &Reference| {
            !is_dynamic || matches!(reference.usage, Use::Direct { store: true, .. })
        };
        let (read, written): (Vec<&Reference>, Vec<_>) =
            relevant.partition(|reference| is_read(reference));
        let lowest_read = read
            .iter()
            .map(|reference| reference.offset)
            .min()
            .unwrap_or(self.top);
        // Arguments come in whole words, so a word of which any part is read holds none.
        written
            .iter()
            .all(|reference| reference.offset >= lowest_read & !7 || !may_be_argument(reference))
            || is_dynamic && lowest_read < self.depths.body + 16
    }

    /// Whether a load only takes back what was just stored, as may happen to an argument too.
    fn is_reloaded(&self, load: &Reference, size: i64) -> bool {
        let earlier = self.function.instructions[..load.index].iter().rev();
        let start = load.index - earlier.take_while(|step| step.flow == Flow::Next).count();
        let before = &self.references[..self
            .references
            .partition_point(|other| other.index < load.index)];
        before
            .iter()
            .rev()
            .take_while(|other| other.index >= start)
            .any(|other| match other.usage {
                Use::Direct {
                    store: true,
                    size: stored,
                } => other.offset < load.offset + size && load.offset < other.offset + stored,
                _ => false,
            })
    }

    /// The variables that an address may lead to.
    fn exposed(&self) -> impl Iterator<Item = &Range<i64>> {
        let exposed = self
            .locals
            .iter()
            .filter(|local| local.is_aggregate || self.is_formed(local.variable.place.clone()));
        exposed.map(|local| &local.variable.place)
    }

    /// The cuts at the ends of the rigid block, and the block.
    fn enclose<A: Architecture>(&self) -> (Vec<i64>, Range<i64>) {
        let lowest = self
            .exposed()
            .map(|place| place.start)
            .min()
            .filter(|&start| {
                !self.is_formed(self.bottom..start)
                    && (start - self.bottom < MOST_PADDING || !self.is_formed(i64::MIN..start))
            });
        let highest = self.exposed().map(|place| place.end).max().filter(|&end| {
            let is_named = |offset: i64| {
                self.locals
                    .iter()
                    .any(|local| local.variable.place.contains(&offset))
            };
            let unnamed = (end..self.top)
                .take(1 << 10)
                .filter(|&offset| !is_named(offset));
            end <= self.top && !self.is_formed(end..self.top) && self.top - end < 1 << 10 && {
                let unnamed: Vec<i64> = unnamed.collect();
                (unnamed.len() as i64) < MOST_PADDING
                    && !unnamed
                        .iter()
                        .any(|&offset| self.is_accessed(offset..offset + 1))
            }
        });
        let (start, end) = (lowest.unwrap_or(self.bottom), highest.unwrap_or(self.top));
        if lowest.is_some() || self.bottom < self.depths.body || self.ends_at_stack_pointer::<A>() {
            (vec![start, end], start..end)
        } else {
            (vec![end], start..end)
        }
    }

    /// The alignment padding after variables that nothing names.
    fn padding(&self, block: &Range<i64>) -> Vec<Range<i64>> {
        let mut padding: Vec<_> = self
            .exposed()
            .map(|place| place.end..self.next_start(place.end))
            .collect();
        padding.retain(|gap| {
            (i64::from(MIN_POISON_RUN)..16).contains(&(gap.end - gap.start))
                && block.start <= gap.start
                && gap.end <= block.end
                && !self.is_accessed(gap.clone())
                && !self.is_formed(gap.clone())
        });
        padding.dedup();
        padding
    }

    /// Where the next variable's bytes start, from `offset` up.
    fn next_start(&self, offset: i64) -> i64 {
        let above = self
            .locals
            .iter()
            .map(|local| &local.variable.place)
            .filter(|place| place.end > offset);
        above
            .map(|place| place.start.max(offset))
            .min()
            .unwrap_or(self.top.max(offset))
    }

    /// Cuts around each variable whose address is taken, or `None` if some address is in doubt.
    fn separate<A: Architecture>(&self, compiler: Compiler) -> Option<Vec<i64>> {
        // An attribute can optimise one function of an unoptimised file.
        let uses_frame_pointer = self
            .references
            .iter()
            .any(|reference| reference.usage == Use::FramePointer);
        let is_clang = compiler == Compiler::Clang;
        if !uses_frame_pointer || is_clang && self.may_fold_offsets() {
            return None;
        }
        let (mut cuts, mut joins) = (Vec::new(), Vec::new());
        for reference in &self.formed {
            let offset = reference.offset;
            let holders = self
                .locals
                .iter()
                .filter(|local| local.variable.place.contains(&offset));
            let holder =
                holders.max_by_key(|local| local.variable.place.end - local.variable.place.start);
            let is_indexed = match (
                reference.usage,
                self.function.instructions[reference.index].operation,
            ) {
                (Use::Indexed { .. }, _) => true,
                (
                    Use::Formed {
                        in_operand: true, ..
                    },
                    Operation::Compute { value, .. },
                ) => value.index.is_some(),
                // GCC sometimes adds an index to the frame's base, and only then the variable's offset.
                _ => return None,
            };
            match holder {
                _ if !(self.bottom..self.top).contains(&offset) => return None,
                Some(local) if is_indexed && !local.is_aggregate => return None,
                Some(local) if is_clang && !is_indexed && offset != local.variable.place.start => {
                    return None;
                }
                Some(local) => {
                    cuts.extend([local.variable.place.start, self.certain_end(local)]);
                    joins.extend(
                        (is_clang && !is_indexed)
                            .then(|| self.joins::<A>(reference, local))
                            .into_iter()
                            .flatten()
                            .flatten(),
                    );
                }
                None if is_indexed => return None,
                // A temporary stays with whatever else lies between the same two cuts.
                None => {
                    cuts.push(self.top);
                    joins.extend(is_clang.then_some(offset));
                }
            }
        }
        // Variables of different scopes may share a place.
        let is_inside = |cut| {
            self.locals
                .iter()
                .any(|local| local.variable.place.start < cut && cut < local.variable.place.end)
        };
        cuts.retain(|&cut| !joins.contains(&cut) && !is_inside(cut));
        Some(cuts)
    }

    /// An unnamed object may share the place of a variable of an inner scope, and be larger.
    fn certain_end(&self, local: &Local) -> i64 {
        let entry = self.function.instructions[self.depths.entry].address;
        let following = local.variable.place.end..self.next_start(local.variable.place.end);
        let is_outermost = local
            .variable
            .scope
            .iter()
            .any(|scope| scope.contains(&entry));
        if is_outermost || self.is_padding(&following) {
            following.start
        } else {
            following.end
        }
    }

    fn is_padding(&self, place: &Range<i64>) -> bool {
        place.is_empty()
            || place.end - place.start < MOST_PADDING && !self.is_accessed(place.clone())
    }

    /// The cuts that must go in case Clang did fold an offset into this address of `holder`: it
    /// may be the end of the variable below, or the array above less one element.
    fn joins<A: Architecture>(&self, reference: &Reference, holder: &Local) -> [Option<i64>; 2] {
        let (instructions, place) = (&self.function.instructions, &holder.variable.place);
        let below = self.exposed().find(|below| below.end == place.start);
        let is_own_argument = |below: &Range<i64>| {
            let Use::Formed { to, .. } = reference.usage else {
                return false;
            };
            let is_near = |other: &&Reference| {
                let between = &instructions
                    [other.index.min(reference.index)..other.index.max(reference.index)];
                between.iter().all(|step| step.flow == Flow::Next)
            };
            // The block that checks a canary is always folded.
            self.top == self.depths.saves
                && references::is_passed_as_is::<A>(&instructions[reference.index + 1..], to)
                && !self
                    .formed
                    .iter()
                    .filter(is_near)
                    .any(|other| below.contains(&other.offset))
        };
        let is_under_array = !holder.is_aggregate
            && self
                .locals
                .iter()
                .any(|above| above.is_aggregate && above.variable.place.start == place.end);
        [
            below
                .filter(|below| !is_own_argument(below))
                .map(|_| place.start),
            is_under_array.then_some(place.end),
        ]
    }

    /// Clang's quick selector gives a block up to the one that folds `a + n` into one offset, at an
    /// `invoke`, a `switch` or a `long double`.
    fn may_fold_offsets(&self) -> bool {
        let instructions = &self.function.instructions;
        let tests_cases = |steps: &[Instruction]| matches!((steps[0].flow, steps[1].flow), (Flow::Branch(_), Flow::Jump(to)) if to == steps[1].end());
        self.function
            .parts
            .iter()
            .any(|part| part.exceptions.is_some())
            || instructions.iter().any(|step| {
                step.flow == Flow::IndirectJump
                    || step.access.is_some_and(|access| access.size == 10)
            })
            || instructions.windows(2).any(tests_cases)
    }

    /// What library calls are bounded by. In optimised code an unnamed object may share a
    /// variable's place and be larger, so a variable keeps its size only if padding alone follows.
    fn bounded_variables(&self, is_unoptimised: bool) -> Vec<Variable> {
        let exposed = self
            .locals
            .iter()
            .filter(|local| local.is_aggregate || self.is_formed(local.variable.place.clone()));
        let bounded = exposed.filter_map(|local| {
            let mut place = local.variable.place.clone();
            for other in self.locals.iter().map(|other| &other.variable.place) {
                if other.start < place.end && place.start < other.end {
                    place = place.start.min(other.start)..place.end.max(other.end);
                }
            }
            let following = place.end..self.next_start(place.end);
            let is_exact = self.is_padding(&following)
                || is_unoptimised && self.certain_end(local) == local.variable.place.end;
            is_exact.then(|| Variable {
                place,
                ..local.variable.clone()
            })
        });
        bounded.collect()
    }
}
