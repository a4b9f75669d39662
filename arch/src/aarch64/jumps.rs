//! Takes an indirect jump to the copy of its target.
//!
//! A part that has such jumps gets a *pad* for each of its words, which jumps to that word's copy.
//! The pads are evenly spaced, so the target's own arithmetic finds one. Nothing needs to be known
//! of the table that the target came from, and the program's registers hold what they would have.
//! A target outside the part is jumped to as it is.

use std::ops::Range;

use weavec_loader::address_map::RunKind;

use super::emitter::Emitter;
use super::encode;
use super::word::*;
use crate::buffer::{FixupKind, FrameMark, Label, Target};
use crate::{Address, Extension, Flow, Instruction, Register, RegisterSet, Role};

/// A part no larger has its pads within an `adr` of every jump, however it grows.
const SMALL_PART: i64 = 8 << 10;

pub struct Pads {
    original: Range<Address>,
    /// For each word, its copy and whether the processor lets an indirect jump land on it.
    places: Vec<Option<(Label, bool)>>,
    has_landings: bool,
    /// No indirect jump in the part goes through either.
    scratch: [Register; 2],
    tables: Vec<Table>,
}

/// One set of pads.
#[derive(Clone, Copy)]
struct Table {
    start: Label,
    /// The jump saved the scratch registers, and each pad restores them.
    restores: bool,
    frame: FrameMark,
}

impl Pads {
    /// `None` if the part has no indirect jump.
    pub fn new(instructions: &[Instruction], labels: &[Label]) -> Option<Self> {
        let jumps = (instructions.iter()).filter(|step| step.flow == Flow::IndirectJump);
        let used = jumps
            .map(|jump| jump.reads)
            .reduce(|all, more| all | more)?;
        let original = instructions.first()?.address..instructions.last()?.end();
        let mut places = vec![None; (original.end - original.start) as usize / 4];
        for (instruction, &label) in instructions.iter().zip(labels) {
            let word = (instruction.address - original.start) as usize / 4;
            places[word] = Some((label, instruction.role == Role::Landing));
        }
        let mut free = super::emitter::candidates(used);
        Some(Self {
            has_landings: places.iter().flatten().any(|place| place.1),
            scratch: [IP0, IP1].map(|usual| free.next().unwrap_or(usual)),
            tables: Vec::new(),
            places,
            original,
        })
    }

    fn words_per_pad(&self, restores: bool) -> u8 {
        (1 + u8::from(self.has_landings) + u8::from(restores)).next_power_of_two()
    }

    /// Falls through, with nothing changed that is not `dead`, if `target` has no pad.
    pub fn jump(&mut self, out: &mut Emitter, target: Register, dead: RegisterSet) {
        let scratch @ [offset, pad] = self.scratch;
        if scratch.contains(&target) {
            return;
        }
        let restores = !dead.includes(RegisterSet::of(&scratch));
        let known = self.tables.iter().find(|it| it.restores == restores);
        let table = known.copied().unwrap_or_else(|| {
            self.tables.push(Table {
                start: out.buffer.new_label(),
                restores,
                frame: out.buffer.frame(),
            });
            self.tables[self.tables.len() - 1]
        });
        let size = self.original.end - self.original.start;
        let outside = out.buffer.new_label();
        if restores {
            out.save(scratch);
        }
        out.load_address(offset, Target::Original(self.original.start));
        out.push(encode::subtract(offset, target, offset));
        // Negative only if the offset is less than the size, and not itself negative.
        out.add(pad, offset, -size as i32);
        out.push(encode::and_not(pad, pad, offset));
        out.branch(encode::jump_unless_negative(pad), Target::Label(outside));
        let pads = Target::Label(table.start);
        if size <= SMALL_PART {
            out.push_naming(encode::near_address(pad), FixupKind::Near, pads);
        } else {
            out.load_address(pad, pads);
        }
        let scale = self.words_per_pad(restores);
        out.push(encode::add_index(pad, pad, offset, Extension::None, scale));
        out.push(encode::jump_through(pad));
        out.buffer.bind(outside);
        if restores {
            out.restore(scratch);
        }
    }

    pub fn emit(&self, out: &mut Emitter) {
        for table in &self.tables {
            out.buffer.bind(table.start);
            out.buffer
                .start_run(table.frame.original, RunKind::Inserted);
            out.buffer.set_frame(table.frame);
            let size = 4 * usize::from(self.words_per_pad(table.restores));
            for (offset, place) in (0..).step_by(4).zip(&self.places) {
                let end = out.buffer.bytes.len() + size;
                if place.is_some_and(|(_, is_landing)| is_landing) {
                    out.push(encode::JUMP_LANDING);
                }
                if table.restores {
                    // Rows for one instruction of every pad would be larger than the pads.
                    out.push(encode::pair(
                        true,
                        self.scratch,
                        encode::Indexing::After,
                        16,
                    ));
                }
                let original = Target::Original(self.original.start + offset);
                out.jump(place.map_or(original, |(label, _)| Target::Label(label)));
                out.buffer.bytes.resize(end, 0);
            }
        }
    }
}
