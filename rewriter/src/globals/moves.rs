//! Moves the objects whose every reference is certain into slots with redzones.
//!
//! Those are scalars that are only ever accessed at their fixed address, and objects that a library
//! reaches by name. An array that code reaches by its address never moves, since any address that
//! code forms may be a biased one of that array's. It gains the room that its neighbours leave.

use std::ops::Range;

use weavec_arch::{Address, Architecture, Assembler, Decode};
use weavec_loader::globals::REDZONE_REACH;

use super::area::Area;
use super::data::Binding;
use super::objects::Object;
use super::references::References;
use crate::emit::Section;
use crate::error::Result;
use crate::program::{Program, Ranges, size};

/// How far before an object its biased addresses are looked for, where nothing else rules them out.
pub const BIAS_REACH: i64 = 4096;

pub struct Move {
    pub from: Range<Address>,
    pub to: Address,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Only at its fixed address, so nothing can overrun it.
    Directly,
    /// Only through its symbol.
    ByName,
    ByAddress,
}

pub fn reach<A: Architecture>(object: &Object, references: &References) -> Reach {
    let Range { start, end } = object.range;
    let is_inside = |bytes: Range<Address>| start <= bytes.start && bytes.end <= end;
    let is_unmentioned = |range| references.to(range).next().is_none();
    match object.binding {
        Binding::LookedUp if is_unmentioned(start..end) => Reach::ByName,
        // A linker can be told to bind an export locally, and leaves no record of that.
        Binding::Exported
            if A::NAMES_DATA_DIRECTLY && object.is_scalar && is_unmentioned(start..end) =>
        {
            Reach::ByName
        }
        Binding::Exported
            if is_unmentioned(start..end)
                && (references.to(start.offset(-BIAS_REACH)..end + REDZONE_REACH))
                    .all(|it| it.is_access()) =>
        {
            Reach::ByName
        }
        _ if object.is_scalar
            && (references.to(start..end)).all(|it| it.is_access() && is_inside(it.bytes())) =>
        {
            Reach::Directly
        }
        _ => Reach::ByAddress,
    }
}

/// Sorted. `wanted` is where a redzone would be of use.
pub fn choose<'a, A: Architecture>(
    program: &Program,
    objects: impl Iterator<Item = (&'a Object<'a>, Reach)>,
    wanted: &Ranges,
    area: &mut Area,
) -> Vec<Move> {
    let may_move = |(object, reach): &(&Object, Reach)| {
        let is_worthwhile = match reach {
            // A shared base cannot be patched for one object.
            Reach::Directly => A::NAMES_DATA_DIRECTLY && wanted.size_within(&object.range) > 0,
            Reach::ByName => true,
            Reach::ByAddress => false,
        };
        is_worthwhile
            && object.is_bounded()
            && object.alignment() <= program.page_size
            && program.constant.size_within(&object.range) == 0
            && (program.data.immovable.within(object.range.clone())).is_empty()
    };
    let place = |(object, _): (&Object, Reach)| {
        let from = object.range.clone();
        let to = area.add(
            size(&from),
            object.alignment(),
            0,
            program.segments.from(from.start),
        )?;
        Some(Move { from, to })
    };
    objects.filter(may_move).filter_map(place).collect()
}

/// Makes the original code follow the moves too, since some of it still runs.
pub fn patch_code<A: Architecture>(
    program: &Program,
    moves: &[Move],
    references: &References,
) -> Result<Vec<Section>> {
    let mut decoder = A::decoder(&program.segments);
    let mut patches = Vec::new();
    for moved in moves {
        for reference in references.to(moved.from.clone()) {
            let instruction = decoder.decode(reference.origin);
            let mut assembler = A::assembler(&program.segments);
            assembler.copy(&instruction.expect("only an instruction's access lets an object move"));
            let mut copy = assembler.finish();
            let target = moved.to.offset(reference.target - moved.from.start);
            for fixup in copy.fixups {
                let field = &mut copy.code[fixup.offset as usize..];
                let at = reference.origin + fixup.offset.into();
                fixup.kind.apply(field, at, target.offset(fixup.addend))?;
            }
            patches.push(Section {
                address: reference.origin,
                bytes: copy.code,
            });
        }
    }
    Ok(patches)
}
