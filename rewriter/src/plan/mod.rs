//! Decides which accesses get a check, and where each check goes.

mod checked;
mod exclusive;
mod redirects;
mod speculation;

use std::ops::Range;

use weavec_arch::{
    Access, AccessForm, Architecture, Check, Filter, Operand, Operation, RegisterSet, Role, Shape,
};
use weavec_loader::abi::{Verb, WORD};

pub use exclusive::is_between_exclusives;
pub use redirects::{Redirect, plan_redirects};

use crate::Checks;
use crate::analyse::{Analysis, Jump, Origins};
use crate::frames::Frame;
use crate::program::{Program, Ranges};
use crate::summary::AccessCounts;
use checked::{Checked, Cover};
use speculation::Speculation;

#[derive(Default)]
pub struct Plan {
    /// Each check, with the index of the instruction that it precedes. Sorted by that.
    pub checks: Vec<(usize, Check)>,
    /// The instructions that the architecture checks in its own way. Sorted.
    pub irregular: Vec<usize>,
    pub counts: AccessCounts,
}

struct Planner<'a> {
    analysis: &'a Analysis<'a>,
    frame: &'a Frame,
    filter: Filter,
    avoids_flags: bool,
    plan: Plan,
}

pub fn plan<A: Architecture>(
    program: &Program,
    analysis: &Analysis,
    frame: &Frame,
    checks: Checks,
    excluded: &Ranges,
) -> Plan {
    if checks == Checks::None {
        return Plan::default();
    }
    let (function, graph) = (analysis.function, &analysis.graph);
    let mut planner = Planner {
        analysis,
        frame,
        filter: if checks == Checks::Filter {
            Filter::Memory
        } else {
            Filter::None
        },
        avoids_flags: A::PROBE_CHANGES_FLAGS,
        plan: Plan::default(),
    };
    let origins = Origins::solve::<A>(program, function, graph);
    let mut table_loads: Vec<usize> = (analysis.jumps.all.values())
        .filter_map(|jump| {
            if let Jump::Table { load, .. } = jump {
                Some(*load)
            } else {
                None
            }
        })
        .collect();
    table_loads.sort_unstable();

    let mut on_exit: Vec<Checked> = Vec::with_capacity(graph.blocks.len());
    for (block, mut origins) in graph.code_blocks().iter().zip(origins) {
        // Nothing is carried round a loop, which may be waiting for another thread to free.
        let earlier = block.predecessors.iter().map(|&from| on_exit.get(from));
        let mut checked = if block.is_open {
            Checked::default()
        } else {
            Checked::on_all(earlier)
        };
        for index in block.instructions.clone() {
            let instruction = &function.instructions[index];
            let mirrored = program.globals.mirrored(instruction);
            match mirrored.or(instruction.access) {
                None => {}
                Some(_) if excluded.contains(instruction.address) => {
                    planner.plan.counts.excluded += 1
                }
                Some(access) if access.form == AccessForm::Unknown => {
                    planner.plan.counts.unknown_extent += 1
                }
                Some(access)
                    if access.form == AccessForm::Fixed
                        || mirrored.is_none()
                            && planner.is_safe::<A>(program, &origins, index, &access)
                        || table_loads.binary_search(&index).is_ok() =>
                {
                    planner.plan.counts.outside_heap += 1;
                }
                Some(access) if access.form == AccessForm::Plain => {
                    planner.add(index, &access, &block.instructions, &mut checked);
                }
                Some(_) => {
                    planner.plan.irregular.push(index);
                    planner.plan.counts.checked += 1;
                }
            }
            origins.step::<A>(program, instruction);
            checked.step(instruction);
        }
        on_exit.push(checked);
    }
    exclusive::keep_clear(analysis, &mut planner.plan);
    planner.plan.checks.sort_by_key(|(before, _)| *before);
    planner.plan
}

impl Planner<'_> {
    fn is_safe<A: Architecture>(
        &self,
        program: &Program,
        origins: &Origins,
        index: usize,
        access: &Access,
    ) -> bool {
        let cfa = self
            .analysis
            .function
            .cfa(index)
            .map(|(register, _)| register);
        let frame_registers = RegisterSet::from(cfa) | A::CONVENTION.stack_pointer;
        match origins.names_frame_directly(frame_registers, &access.operand) {
            // Those forms are checked at the address that the instruction had.
            _ if access.form != AccessForm::Plain => {
                access.operand.registers().intersects(frame_registers)
            }
            Some(is_direct) if self.frame.has_redzones() => is_direct,
            _ => !origins.may_reach_heap(program, &access.operand),
        }
    }

    fn add(&mut self, index: usize, access: &Access, block: &Range<usize>, checked: &mut Checked) {
        let verb = if access.store {
            Verb::Store
        } else {
            Verb::Load
        };
        let moved = self
            .frame
            .edits
            .get(&index)
            .map_or(0, |edit| edit.displacement);
        let operand = Operand {
            displacement: access.operand.displacement + moved,
            ..access.operand
        };
        let mut check = Check {
            origin: self.analysis.function.instructions[index].address,
            shape: Shape {
                operand,
                size: access.size as u8,
                verb,
            },
            only_if: None,
            filter: self.filter,
        };
        let speculation = speculation::of(self.analysis, index, block.end);
        match (checked.cover(access), speculation) {
            (Cover::Whole, _) => self.plan.counts.covered += 1,
            (Cover::IfStricter(earlier), Speculation::None) => {
                self.plan.checks[earlier].1.shape.verb = Verb::Update;
                checked.add(access, true, None);
                self.plan.counts.covered += 1;
            }
            (_, Speculation::Unplaceable) => self.plan.counts.speculative += 1,
            (_, Speculation::Selected { before, when }) => {
                check.only_if = Some(when);
                self.plan.checks.push((before, check));
                self.plan.counts.checked += 1;
            }
            (_, Speculation::None) => {
                let strict = access.store || access.size < WORD;
                checked.add(access, strict, Some(self.plan.checks.len()));
                let mut before = index;
                if let Some(filter) = self.filter_by_result(index, access, block.end) {
                    (before, check.filter) = (index + 1, filter);
                } else if let Some(hoisted) = self.hoist(index, block.start, operand) {
                    (before, check.shape.operand) = hoisted;
                }
                self.plan.checks.push((before, check));
                self.plan.counts.checked += 1;
            }
        }
    }

    /// For a load whose result shows the poison, and can be tested right after it.
    fn filter_by_result(&self, index: usize, access: &Access, block_end: usize) -> Option<Filter> {
        const FURTHEST: usize = 12;
        let instructions = &self.analysis.function.instructions;
        let Operation::Load { to } = instructions[index].operation else {
            return None;
        };
        let is_edited = |index| {
            self.frame
                .edits
                .get(&index)
                .is_some_and(|edit| !edit.before.is_empty() || !edit.after.is_empty())
        };
        if self.filter != Filter::Memory
            || index + 1 == block_end
            || instructions[index]
                .changes
                .intersects(access.operand.registers())
            || self.avoids_flags
                && self
                    .analysis
                    .live
                    .before(index + 1)
                    .intersects(RegisterSet::FLAGS)
            || is_edited(index)
            || is_edited(index + 1)
        {
            return None;
        }
        // A wrong guess costs only time.
        let is_pointer = || {
            let following = instructions[index + 1..].iter().take(FURTHEST);
            let mut following =
                following.take_while(|step| step.flow.continues() && !step.flow.is_call());
            let is_base = |operand: Operand| {
                operand.base == Some(to) && (operand.index.is_none() || operand.scale > 1)
            };
            let user = following.find(|step| {
                step.changes.contains(to) || step.access.is_some_and(|used| is_base(used.operand))
            });
            user.and_then(|user| user.access)
                .is_some_and(|used| is_base(used.operand))
        };
        match access.size {
            1 => Some(Filter::Byte(to)),
            8 if is_pointer() => Some(Filter::Pointer(to)),
            _ => None,
        }
    }

    /// The nearest place at or before `index` where no flags need saving, and the operand there.
    fn hoist(
        &self,
        mut index: usize,
        block_start: usize,
        mut operand: Operand,
    ) -> Option<(usize, Operand)> {
        const FURTHEST: usize = 32;
        let earliest = block_start.max(index.saturating_sub(FURTHEST));
        while self.avoids_flags
            && self
                .analysis
                .live
                .before(index)
                .intersects(RegisterSet::FLAGS)
        {
            index = index.checked_sub(1).filter(|&index| index >= earliest)?;
            let passed = &self.analysis.function.instructions[index];
            let is_edited = |index| {
                self.frame.edits.get(&index).is_some_and(|edit| {
                    !edit.before.is_empty()
                        || !edit.after.is_empty()
                        || passed.changes.intersects(operand.registers())
                })
            };
            if passed.flow.is_call() || passed.role == Role::Barrier || is_edited(index) {
                return None;
            }
            if passed.changes.intersects(operand.registers()) {
                let Operation::Compute { to, value } = passed.operation else {
                    return None;
                };
                operand = operand.substitute(to, &value)?;
            }
        }
        Some((index, operand))
    }
}
