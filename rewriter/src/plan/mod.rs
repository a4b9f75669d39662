//! Decides which accesses get a check, and where each check goes.

mod checked;
mod exclusive;
mod order;
mod placement;
mod redirects;
mod speculation;

use std::ops::Range;

use weavec_arch::{Access, AccessForm, Architecture, Check, Filter, Operand, RegisterSet, Shape};
use weavec_loader::abi::{Verb, WORD};

pub use exclusive::is_between_exclusives;
pub use redirects::{Redirect, jump_sizes, plan_redirects};

use crate::Checks;
use crate::analyse::{Analysis, Origins};
use crate::frames::Frame;
use crate::program::{Program, Ranges};
use crate::summary::AccessCounts;
use checked::{Checked, Cover};
use order::Order;
use speculation::Speculation;

/// What the user asked for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub checks: Checks,
    /// Keep the checks that are proven needless, as tests of that proof.
    pub verify: bool,
    pub excluded: &'a Ranges,
}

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
    request: Request<'a>,
    filter: Filter,
    avoids_flags: bool,
    plan: Plan,
}

pub fn plan<A: Architecture>(
    program: &Program,
    analysis: &Analysis,
    frame: &Frame,
    request: Request,
) -> Plan {
    let filter = match request.checks {
        Checks::None => return Plan::default(),
        Checks::Filter => Filter::Memory,
        Checks::Shadow => Filter::None,
    };
    let (function, graph) = (analysis.function, &analysis.graph);
    let mut planner = Planner {
        analysis,
        frame,
        request,
        filter,
        avoids_flags: A::PROBE_CHANGES_FLAGS,
        plan: Plan::default(),
    };
    let origins = Origins::solve::<A>(program, function, graph);
    let order = Order::of(graph);
    let mut on_exit = vec![Checked::default(); graph.blocks.len()];
    for &current in &order.blocks {
        let block = &graph.blocks[current];
        let mut checked = Checked::default();
        if !order::is_open(analysis, current) {
            let earlier = block.predecessors.iter();
            let earlier = earlier.filter(|&&from| order.precedes(from, current));
            checked = Checked::on_all(earlier.map(|&from| &on_exit[from]));
            checked.keep_unchanged(|| order.changed_round(analysis, current));
        }
        let mut origins = origins[current];
        for index in block.instructions.clone() {
            planner.visit::<A>(program, &origins, index, &block.instructions, &mut checked);
            origins.step::<A>(program, &function.instructions[index]);
            checked.step(&function.instructions[index]);
        }
        on_exit[current] = checked;
    }
    exclusive::keep_clear(analysis, &mut planner.plan);
    planner.plan.checks.sort_by_key(|(before, _)| *before);
    planner.plan.irregular.sort_unstable();
    planner.plan
}

impl Planner<'_> {
    fn visit<A: Architecture>(
        &mut self,
        program: &Program,
        origins: &Origins,
        index: usize,
        block: &Range<usize>,
        checked: &mut Checked,
    ) {
        let instruction = &self.analysis.function.instructions[index];
        let mirrored = program.globals.mirrored(instruction);
        let Some(access) = mirrored.or(instruction.access) else {
            return;
        };
        if self.request.excluded.contains(instruction.address) {
            self.plan.counts.excluded += 1;
        } else if access.form == AccessForm::Unknown {
            self.plan.counts.unknown_extent += 1;
        } else if access.form == AccessForm::Fixed || self.analysis.jumps.fed_by(index).is_some() {
            self.plan.counts.outside_heap += 1;
        } else if mirrored.is_none() && self.is_safe::<A>(program, origins, index, &access) {
            self.plan.counts.outside_heap += 1;
            self.add_proof(index, &access, block.end);
        } else if access.form == AccessForm::Plain {
            self.add(index, &access, block, checked);
        } else {
            self.plan.irregular.push(index);
            self.plan.counts.checked += 1;
        }
    }

    fn is_safe<A: Architecture>(
        &self,
        program: &Program,
        origins: &Origins,
        index: usize,
        access: &Access,
    ) -> bool {
        let cfa = self.analysis.function.cfa_register(index);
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
        match (
            checked.cover(access),
            speculation::of(self.analysis, index, block.end),
        ) {
            (Cover::Whole, _) => {}
            (Cover::IfStricter(earlier), Speculation::None) => {
                self.plan.checks[earlier].1.shape.verb = Verb::Update;
                checked.add(access, true, None);
            }
            (_, speculation) => {
                let Some((mut before, mut check)) = self.check_of(index, access, speculation)
                else {
                    return self.plan.counts.speculative += 1;
                };
                if check.only_if.is_none() {
                    let strict = access.store || access.size < WORD;
                    checked.add(access, strict, Some(self.plan.checks.len()));
                    before = self.place(index, access, block.start, &mut check);
                }
                self.plan.checks.push((before, check));
                return self.plan.counts.checked += 1;
            }
        }
        self.plan.counts.covered += 1;
        self.add_proof(index, access, block.end);
    }

    /// It stays where it is, so that the checks that it relies on come first.
    fn add_proof(&mut self, index: usize, access: &Access, block_end: usize) {
        if !self.request.verify || access.form != AccessForm::Plain {
            return;
        }
        let speculation = speculation::of(self.analysis, index, block_end);
        if let Some((before, mut check)) = self.check_of(index, access, speculation) {
            check.is_proven = true;
            self.plan.checks.push((before, check));
        }
    }

    /// The check of an access, and the instruction that it precedes unless it is moved.
    fn check_of(
        &self,
        index: usize,
        access: &Access,
        speculation: Speculation,
    ) -> Option<(usize, Check)> {
        let (before, only_if) = match speculation {
            Speculation::None => (index, None),
            Speculation::Selected { before, when } => (before, Some(when)),
            Speculation::Unplaceable => return None,
        };
        let moved = (self.frame.edits.get(&index)).map_or(0, |edit| edit.displacement);
        let shape = Shape {
            operand: Operand {
                displacement: access.operand.displacement + moved,
                ..access.operand
            },
            size: access.size as u8,
            verb: if access.store {
                Verb::Store
            } else {
                Verb::Load
            },
        };
        let check = Check {
            origin: self.analysis.function.instructions[index].address,
            shape,
            only_if,
            filter: self.filter,
            is_proven: false,
        };
        Some((before, check))
    }
}
