//! Bounds an image's globals, and gives them redzones where that is proven to be harmless.
//!
//! Redzones go in [`padding`], in the bytes that objects leave when they move, and around the slots
//! that they move to ([`moves`]). Where there is no room for one, [`mirrors`] may stand in.

mod area;
mod bases;
mod counts;
mod data;
mod mirrors;
mod moves;
mod objects;
mod padding;
mod references;

use std::ops::Range;

use weavec_arch::{Access, Address, Architecture, Instruction};
use weavec_loader::abi::POISON;
use weavec_loader::globals::REDZONE_REACH;

pub use counts::GlobalCounts;
pub use data::{Binding, Data, DataSection, DataSymbol};

use crate::emit::Section;
use crate::error::Result;
use crate::lift::Lifted;
use crate::program::{Addresses, Program, Ranges, size};
use area::Area;
use moves::{BIAS_REACH, Move, Reach};
use objects::Object;
use references::{References, Use};

/// How far apart a scanner's mentions of the data's start and end may be.
const SCANNER_SPAN: i64 = 256;

#[derive(Default)]
pub struct Globals {
    /// Each one's place in the guarded image, and its name. Sorted.
    pub bounded: Vec<(Range<Address>, String)>,
    pub redzones: Ranges,
    /// The accesses that are checked in a mirror. Sorted.
    pub mirrored: Vec<mirrors::Site>,
    /// Mirrors and the slots of objects that moved, on pages of their own after the image.
    pub area: Option<Section>,
    /// Changes to the original bytes.
    pub patches: Vec<Section>,
    /// Whether the image's code may read whole data segments.
    pub scans_data: bool,
    pub counts: GlobalCounts,
    moves: Vec<Move>,
    /// The objects that have a redzone, with their surroundings.
    watched: Ranges,
    /// The instructions that set a base from which code forms a watched address.
    watched_bases: Addresses,
}

impl Globals {
    /// Where the byte that was at `address` is in the guarded image.
    pub fn place_of(&self, address: Address) -> Address {
        let next = self.moves.partition_point(|it| it.from.end <= address);
        let moved = self.moves.get(next).filter(|it| it.from.contains(&address));
        moved.map_or(address, |it| it.to.offset(address - it.from.start))
    }

    /// The access to check in place of the instruction's own, if that has a mirror.
    pub fn mirrored(&self, instruction: &Instruction) -> Option<Access> {
        let index = (self.mirrored).binary_search_by_key(&instruction.address, |it| it.instruction);
        let (shift, access) = (self.mirrored[index.ok()?].shift, instruction.access?);
        let operand = access.operand.moved(shift)?;
        Some(Access { operand, ..access })
    }

    /// Whether accesses through an address that code forms need checks, although it is the image's.
    pub fn watches(&self, address: Address) -> bool {
        self.watched.contains(address)
    }

    /// The same for the address that an instruction puts in a register, and any sum of it.
    pub fn watches_result(&self, instruction: &Instruction) -> bool {
        instruction.reference.is_some_and(|it| self.watches(it))
            || self.watched_bases.contains(instruction.address)
    }
}

/// The program with its globals protected, and its free space after their slots.
pub fn protect<'a, A: Architecture>(program: Program<'a>, lifted: &Lifted) -> Result<Program<'a>> {
    let globals = plan::<A>(&program, lifted)?;
    let end = (globals.area.as_ref()).map_or(program.free_space, Section::end);
    Ok(Program {
        free_space: end.align_up(program.page_size),
        globals,
        ..program
    })
}

fn plan<A: Architecture>(program: &Program, lifted: &Lifted) -> Result<Globals> {
    let (data, objects) = (&program.data, objects::of(program));
    let bounds = (data.starts.all().iter().chain(data.ends.all())).map(|&it| it..it + 1);
    let nearby = objects
        .iter()
        .map(|it| around(&it.range, BIAS_REACH as u64));
    let references = &References::find::<A>(program, lifted, &Ranges::new(nearby.chain(bounds)));
    let mut globals = Globals {
        scans_data: data.looks_for_segments || spans_own_data(program, references),
        ..Globals::default()
    };
    globals.counts.in_sets = data.in_other_sections;
    if globals.scans_data {
        globals.counts.scanned = objects.len() as u64;
        return Ok(globals);
    }

    let reach = |object| match references.are_complete {
        true => moves::reach::<A>(object, references),
        false => Reach::ByAddress,
    };
    let reached = Vec::from_iter(objects.iter().map(|object| (object, reach(object))));
    let exposed =
        (reached.iter()).filter(|(it, reach)| it.is_bounded() && *reach != Reach::Directly);
    let wanted = Ranges::new(exposed.map(|(it, _)| around(&it.range, REDZONE_REACH)));
    let candidates = reached.iter().copied().filter(|_| !data.exports_bounds);
    let mut area = Area::at(program.free_space);
    globals.moves = moves::choose::<A>(program, candidates, &wanted, &mut area);
    globals.patches = moves::patch_code::<A>(program, &globals.moves, references)?;
    if program.position_independent || !A::NAMES_DATA_DIRECTLY {
        let stays = |it: &&Object| globals.place_of(it.range.start) == it.range.start;
        let staying = Vec::from_iter(objects.iter().filter(stays));
        globals.mirrored = mirrors::find::<A>(program, lifted, &staying, &mut area);
    }

    let (area, in_area) = area.finish().unzip();
    let in_area = in_area.unwrap_or_default();
    let mut unused = padding::find(program, &objects, references);
    unused.extend(globals.moves.iter().map(|it| it.from.clone()));
    globals.add_bounds(
        &reached,
        &Ranges::new(unused.iter().chain(&in_area).cloned()),
    );
    let unused = Ranges::new(unused);
    let beside_objects = unused.without(&unused.without(&globals.watched));
    globals.redzones = Ranges::new(beside_objects.iter().cloned().chain(in_area));
    globals.area = area;
    if !A::NAMES_DATA_DIRECTLY {
        let formed = references.all().iter().filter(|it| !it.is_access());
        let watched = formed.filter(|it| globals.watched.size_within(&it.bytes()) > 0);
        globals.watched_bases = watched.map(|it| it.origin).collect();
    }

    let is_sealed = |at| program.constant.contains(at) && !program.segments.from(at).is_empty();
    let sealed = (globals.redzones.iter()).filter(|it| is_sealed(it.start));
    globals.patches.extend(sealed.map(|redzone| Section {
        address: redzone.start,
        bytes: vec![POISON; size(redzone) as usize],
    }));
    Ok(globals)
}

impl Globals {
    /// Lists and counts the objects, and watches those that have `unused` bytes close by.
    fn add_bounds(&mut self, objects: &[(&Object, Reach)], unused: &Ranges) {
        let mut watched = Vec::new();
        for &(object, reach) in objects {
            let start = self.place_of(object.range.start);
            let range = start..start + size(&object.range);
            let sides = [start.offset(-1), range.end].map(|it| unused.contains(it));
            let counts = &mut self.counts;
            *match reach {
                _ if object.may_be_in_set => &mut counts.in_sets,
                _ if object.may_be_larger => &mut counts.of_doubtful_size,
                Reach::Directly => &mut counts.reached_directly,
                _ if sides == [true; 2] => &mut counts.with_redzones,
                _ => &mut counts.lacking_a_redzone,
            } += 1;
            if object.is_bounded() && reach != Reach::Directly {
                let surroundings = around(&range, REDZONE_REACH);
                watched.extend((unused.size_within(&surroundings) > 0).then_some(surroundings));
                self.bounded.push((range, object.name.into()));
            }
        }
        self.bounded.sort_by_key(|(range, _)| range.start);
        self.watched = Ranges::new(watched);
    }
}

fn around(range: &Range<Address>, distance: u64) -> Range<Address> {
    Address(range.start.0.saturating_sub(distance))..range.end + distance
}

/// Whether some code or record names both a start and an end of the image's data.
fn spans_own_data(program: &Program, references: &References) -> bool {
    let mentions = |addresses: &[Address]| {
        let all = addresses.iter().flat_map(|&it| references.to(it..it + 1));
        Vec::from_iter(all.filter(|it| it.kind == Use::Formed))
    };
    let (starts, ends) = (&program.data.starts, &program.data.ends);
    let mut ends = mentions(ends.all());
    ends.sort_by_key(|end| end.origin);
    mentions(starts.all()).iter().any(|start| {
        let first = ends.partition_point(|end| end.origin - start.origin < -SCANNER_SPAN);
        (ends[first..].iter())
            .take_while(|end| end.origin - start.origin <= SCANNER_SPAN)
            .any(|end| end.target > start.target)
    })
}
