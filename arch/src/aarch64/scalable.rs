//! Describes and checks the loads and stores of scalable vectors (SVE).

use weavec_loader::abi::Entry;

use super::emitter::Emitter;
use super::encode::{self, Predicate};
use super::gather::Gather;
use super::memory::{irregular, of_unknown_extent};
use super::word::*;
use crate::buffer::Target;
use crate::{Instruction, Operand, Register};

/// A predicated access to consecutive elements, which never faults on an inactive one.
pub struct Contiguous {
    store: bool,
    /// The logs of an element's size in memory, and in its register.
    stored: u32,
    held: u32,
    /// How many registers are interleaved.
    count: i32,
    governing: Predicate,
    base: Register,
    /// In elements.
    index: Option<Register>,
    /// In whole accesses.
    steps: i32,
}

impl Contiguous {
    pub fn of(word: Word) -> Option<Self> {
        let (high, low) = (word.field(23, 2), word.field(21, 2));
        let store = match word.field(25, 7) {
            0b101_0010 => false,
            0b111_0010 => true,
            _ => return None,
        };
        let (is_indexed, is_interleaved) = match (store, word.field(13, 3), word.bit(20)) {
            (_, 0b010, _) => (true, false),
            (false, 0b110, _) | (true, 0b011, _) => (true, true),
            (false, 0b101, false) | (true, 0b111, false) => (false, false),
            (false, 0b111, false) | (true, 0b111, true) => (false, true),
            _ => return None,
        };
        let ((stored, held), count) = match is_interleaved {
            true => ((high, high), low + 1),
            false if store && high > low => return None,
            false => (loaded_sizes(high, low), 1),
        };
        Some(Self {
            store,
            stored,
            held,
            count: count as i32,
            governing: Predicate(word.field(10, 3)),
            base: word.register_or_sp(RN),
            index: word.register(RM).filter(|_| is_indexed),
            steps: if is_indexed { 0 } else { word.signed(16, 4) },
        })
    }

    fn operand(&self) -> Operand {
        Operand {
            index: self.index,
            scale: 1 << self.stored,
            ..Operand::at(self.base, 0)
        }
    }

    /// Checks as many elements as are active, from the first that is. That is all of them, unless
    /// the predicate has holes.
    pub fn check(&self, out: &mut Emitter) {
        const SPARE: Predicate = Predicate(15);
        const LONGEST_PREDICATE: i32 = 32;
        let [start, length, first, size] = [x(0), x(1), IP0, LR];
        let entry = Entry::Range { store: self.store };
        out.call_runtime(entry, |out| {
            out.address(start, out.rebased(self.operand()));
            out.reserve(LONGEST_PREDICATE);
            out.push(encode::store_predicate(SPARE));
            out.push(encode::all_true(SPARE, self.held));
            out.push(encode::count_active(length, SPARE, self.held));
            out.push(encode::keep_before_first(SPARE, self.governing));
            out.push(encode::count_active(first, SPARE, self.held));
            out.push(encode::load_predicate(SPARE));
            out.reserve(-LONGEST_PREDICATE);

            out.set(size, self.steps);
            out.push(encode::multiply_add(first, length, size, Some(first)));
            out.set(size, self.count << self.stored);
            out.push(encode::multiply_add(start, first, size, Some(start)));
            out.push(encode::count_active(length, self.governing, self.held));
            out.push(encode::multiply_add(length, length, size, None));
        });
    }
}

/// A load of one element for every active lane.
pub struct Broadcast {
    stored: u32,
    held: u32,
    governing: Predicate,
    operand: Operand,
}

impl Broadcast {
    pub fn of(word: Word) -> Option<Self> {
        let (stored, held) = loaded_sizes(word.field(23, 2), word.field(13, 2));
        word.matches(0xFE40_8000, 0x8440_8000).then(|| Self {
            stored,
            held,
            governing: Predicate(word.field(10, 3)),
            operand: Operand::at(
                word.register_or_sp(RN),
                (word.field(16, 6) << stored) as i32,
            ),
        })
    }

    /// It touches nothing if no lane is active.
    pub fn set_length(&self, out: &mut Emitter, length: Register) {
        let done = out.buffer.new_label();
        out.push(encode::count_active(length, self.governing, self.held));
        out.branch(encode::jump_if_zero(length), Target::Label(done));
        out.set(length, 1 << self.stored);
        out.buffer.bind(done);
    }
}

/// The logs of an element's size in memory and in its register, from the halves of a load's type.
fn loaded_sizes(high: u32, low: u32) -> (u32, u32) {
    match high <= low {
        true => (high, low),
        // It extends the sign.
        false => (3 - high, 3 - low),
    }
}

/// Whether it described the registers too.
pub fn describe(word: Word, out: &mut Instruction) -> bool {
    let (operand, store) = if let Some(contiguous) = Contiguous::of(word) {
        (contiguous.operand(), contiguous.store)
    } else if let Some(broadcast) = Broadcast::of(word) {
        (broadcast.operand, false)
    } else if let Some(Gather { base, store, .. }) = Gather::of(word) {
        (
            Operand {
                base,
                ..Operand::at(SP, 0)
            },
            store,
        )
    } else {
        let is_matrix_access = word.field(25, 7) == 0b111_0000;
        if word.bit(31) && word.field(25, 4) == 0b0010 || is_matrix_access {
            of_unknown_extent(word.register_or_sp(RN), out);
        }
        return false;
    };
    irregular(operand, 1, store, out);
    true
}
