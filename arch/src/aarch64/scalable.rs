//! Describes and checks the loads and stores of scalable vectors (SVE).

use weavec_loader::abi::Entry;

use super::emitter::Emitter;
use super::encode::{self, Predicate};
use super::memory::of_unknown_extent;
use super::word::*;
use crate::{Access, AccessForm, Instruction, Operand, Register, RegisterSet};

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
        let (stored, held, count) = match is_interleaved {
            true => (high, high, low + 1),
            false if high <= low => (high, low, 1),
            false if store => return None,
            // It extends the sign.
            false => (3 - high, 3 - low, 1),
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

/// Whether it described the registers too.
pub fn describe(word: Word, out: &mut Instruction) -> bool {
    let Some(contiguous) = Contiguous::of(word) else {
        let is_matrix_access = word.field(25, 7) == 0b111_0000;
        if word.bit(31) && word.field(25, 4) == 0b0010 || is_matrix_access {
            of_unknown_extent(word.register_or_sp(RN), out);
        }
        return false;
    };
    let operand = contiguous.operand();
    out.reads |= operand.registers();
    // Its reach is not its operand's, so a frame that it names must stay as it is.
    out.values |= operand.registers() & RegisterSet::of(&[SP, FP]);
    out.access = Some(Access {
        form: AccessForm::Irregular,
        operand,
        size: 1,
        store: contiguous.store,
    });
    true
}
