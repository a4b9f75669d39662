//! Decides where jumps to the copies go in the original code.
//!
//! A jump may cover only bytes that nothing still running can branch into. A function whose
//! entries all get one is *dead*: its original never runs, and its own branches do not count.
//! An entry with no room for a far jump gets a near one, to a far one in spare bytes close by.

use std::collections::BTreeMap;
use std::ops::Range;

use weavec_arch::{Address, Architecture, Decode, RegisterSet, Role};

use crate::lift::{Lifted, Part};
use crate::program::{Addresses, Program, size};

/// How far a near jump is trusted to reach.
const NEAR_REACH: i64 = 120;

#[derive(Clone, Copy)]
pub enum Redirect {
    /// A far jump to the copy of this entry.
    ToCopy(Address),
    /// A near jump to a far one at this address.
    ToHop(Address),
}

#[derive(Clone, Copy)]
struct Site {
    entry: Address,
    /// The instruction whose copy the jump goes to.
    target: Address,
    /// After the entry's landing mark, if it has one.
    at: Address,
    part: usize,
    /// The bytes that may be covered, if the original is dead.
    room: usize,
}

struct Planner<'a> {
    program: &'a Program<'a>,
    lifted: &'a Lifted,
    /// Where code that is not copied jumps to.
    unguarded_targets: Addresses,
    jumps: BTreeMap<Address, Redirect>,
    is_spare: Vec<bool>,
    far: usize,
    alignment: usize,
}

/// The lengths of the near and the far jump. They are the same if a near one reaches every copy.
pub fn jump_sizes<A: Architecture>(program: &Program) -> [usize; 2] {
    /// Copies are seldom larger than this many times their originals.
    const GROWTH: u64 = 4;
    let ([near, far], code) = (A::ENTRY_JUMP_SIZES, program.code.span());
    let furthest = program.free_space + GROWTH * size(&code);
    let reaches = A::write_entry_jump(&mut vec![0; near], code.start, furthest.align_up(4));
    [near, if reaches.is_ok() { near } else { far }]
}

/// The jumps by their address, and how many entries that the program mentions could get none.
pub fn plan_redirects<A: Architecture>(
    program: &Program,
    lifted: &Lifted,
) -> (BTreeMap<Address, Redirect>, u64) {
    let [near, far] = jump_sizes::<A>(program);
    let decoder = &mut A::decoder(&program.segments);
    let unguarded = lifted
        .parts
        .iter()
        .filter(|part| part.survey.obstacle.is_some());
    let mut planner = Planner {
        program,
        lifted,
        unguarded_targets: unguarded
            .flat_map(|part| &part.survey.foreign_jumps)
            .copied()
            .collect(),
        jumps: BTreeMap::new(),
        is_spare: vec![false; lifted.parts.len()],
        far,
        alignment: A::INSTRUCTION_ALIGNMENT.into(),
    };

    let (mut cramped, mut missed) = (Vec::new(), Vec::new());
    for function in &lifted.functions {
        let parts = || function.iter().map(|&part| &lifted.parts[part]);
        if parts().all(|part| part.survey.is_inert && !part.survey.has_indirect_jump) {
            continue;
        }
        let sites: Vec<Site> = function
            .iter()
            .flat_map(|&part| planner.sites(part, decoder))
            .collect();
        // A far jump changes the linker's register, in which a lazy import's stub gets a value.
        if near != far && parts().any(|part| part.survey.scratch.receives) {
            missed.extend(sites);
            continue;
        }
        let is_dead = sites.iter().all(|site| site.room >= far)
            && parts().all(|part| planner.is_sealed(part));
        for site in sites {
            match if is_dead {
                site.room
            } else {
                planner.room_while_alive(&site)
            } {
                room if room >= far => {
                    _ = planner.jumps.insert(site.at, Redirect::ToCopy(site.target))
                }
                room if room >= near => cramped.push(site),
                _ => missed.push(site),
            }
        }
        let is_spare =
            is_dead && parts().all(|part| part.survey.is_clean && !part.survey.has_indirect_jump);
        function
            .iter()
            .for_each(|&part| planner.is_spare[part] = is_spare);
    }
    // Reserve all near jumps first, so that no hop takes their bytes.
    planner.jumps.extend(
        cramped
            .iter()
            .map(|site| (site.at, Redirect::ToHop(site.at))),
    );
    for site in cramped {
        if let Some(hop) = planner.find_hop(&site, decoder) {
            planner.jumps.extend([
                (site.at, Redirect::ToHop(hop)),
                (hop, Redirect::ToCopy(site.target)),
            ]);
        } else {
            planner.jumps.remove(&site.at);
            missed.push(site);
        }
    }
    let mentions = [
        &lifted.references,
        &lifted.pointer_targets,
        &program.named_functions,
    ];
    let missed = missed
        .iter()
        .filter(|site| mentions.iter().any(|set| set.contains(site.entry)));
    (planner.jumps, missed.count() as u64)
}

impl Planner<'_> {
    fn sites(&self, index: usize, decoder: &mut impl Decode) -> Vec<Site> {
        let (lifted, part) = (self.lifted, &self.lifted.parts[index]);
        let entries = lifted
            .callable_entries(part)
            .iter()
            .filter(|_| part.survey.obstacle.is_none());
        let site = |&entry: &Address| {
            let landing = decoder
                .decode(entry)
                .filter(|first| first.role == Role::Landing);
            let at = landing.map_or(entry, |landing| landing.end());
            // One that signs the return address must not run twice.
            let resumes = landing.is_some_and(|it| it.changes != RegisterSet::EMPTY);
            let mut end = at + self.far as u64;
            if end > part.range.end {
                end = end.min(self.padding_after(index, decoder).end);
            }
            let pointers = self
                .program
                .position_independent
                .then_some(&lifted.pointer_targets);
            let ways_in = [
                &lifted.entries,
                &lifted.call_targets,
                &lifted.references,
                &self.unguarded_targets,
            ];
            for set in ways_in.into_iter().chain(pointers) {
                end = set.within(at + 1..end).first().map_or(end, |&first| first);
            }
            Site {
                entry,
                target: if resumes { at } else { entry },
                at,
                part: index,
                room: (end - at).max(0) as usize,
            }
        };
        entries.map(site).collect()
    }

    /// Whether the part's original can be entered only at its entries.
    fn is_sealed(&self, part: &Part) -> bool {
        let lifted = self.lifted;
        let ways_in = [
            &lifted.call_targets,
            &lifted.references,
            &self.unguarded_targets,
        ];
        let mut ways_in = ways_in
            .into_iter()
            .flat_map(|set| set.within(part.range.clone()));
        part.survey.obstacle.is_none() && ways_in.all(|&address| lifted.entries.contains(address))
    }

    fn room_while_alive(&self, site: &Site) -> usize {
        let covered = site.at + 1..site.at + site.room as u64;
        let survey = &self.lifted.parts[site.part].survey;
        let own = survey
            .early_targets
            .iter()
            .filter(|target| covered.contains(target));
        let foreign = self.lifted.foreign_jump_targets.within(covered.clone());
        own.chain(foreign)
            .min()
            .map_or(site.room, |&first| (first - site.at) as usize)
    }

    fn padding_after(&self, index: usize, decoder: &mut impl Decode) -> Range<Address> {
        let part = &self.lifted.parts[index];
        let (start, mut end) = (part.range.end, part.range.end);
        if part.survey.foreign_jumps.contains(&start) && !self.lifted.entries.contains(start) {
            return start..end;
        }
        let limit = self
            .lifted
            .parts
            .get(index + 1)
            .map(|next| next.range.start);
        while end - start < NEAR_REACH
            && self.program.code.contains(end)
            && let Some(padding) = decoder
                .decode(end)
                .filter(|found| found.role == Role::Padding)
            && limit.is_none_or(|limit| padding.end() <= limit)
            && !self.lifted.entries.contains(end)
        {
            end = padding.end();
        }
        start..end
    }

    fn find_hop(&self, site: &Site, decoder: &mut impl Decode) -> Option<Address> {
        let reach = site.at.offset(-NEAR_REACH)..site.at.offset(NEAR_REACH);
        let parts = &self.lifted.parts;
        let first = parts.partition_point(|part| part.range.end < reach.start);
        let far = self.far as i64;
        (first..parts.len())
            .take_while(|&index| parts[index].range.start < reach.end)
            .find_map(|index| {
                let mut spare = self.padding_after(index, decoder);
                if self.is_spare[index] {
                    // Past any landing mark and the jump after it.
                    spare.start = spare.start.min(parts[index].range.start.offset(2 * far));
                }
                let is_free = |&hop: &Address| {
                    self.jumps
                        .range(hop.offset(1 - far)..hop.offset(far))
                        .next()
                        .is_none()
                        && self
                            .lifted
                            .entries
                            .within(hop.offset(-far)..hop.offset(far))
                            .is_empty()
                };
                let last = spare.end.min(reach.end).offset(-far);
                (spare.start.max(reach.start).0..=last.0)
                    .step_by(self.alignment)
                    .map(Address)
                    .find(is_free)
            })
    }
}
