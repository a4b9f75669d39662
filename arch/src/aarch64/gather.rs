//! Describes and checks SVE's gathers and scatters, one active element at a time.

use weavec_loader::abi::Entry;

use super::emitter::{Emitter, two_candidates};
use super::encode::{self, Predicate, Transfer};
use super::word::*;
use crate::buffer::Target;
use crate::{Extension, Operand, Register, RegisterSet};

const LONGEST_VECTOR: i32 = 256;
const LONGEST_PREDICATE: i32 = LONGEST_VECTOR / 8;

pub struct Gather {
    pub store: bool,
    /// The log of an element's size in memory.
    pub stored: u32,
    /// Its elements have 64 bits, and not 32.
    pub is_wide: bool,
    governing: Predicate,
    /// The vector of addresses, or of offsets from `base`.
    vector: u32,
    pub base: Option<Register>,
    extension: Extension,
    is_scaled: bool,
    displacement: i32,
}

/// What the vector holds.
enum Elements {
    Addresses,
    Offsets(Extension),
}

impl Gather {
    /// `None` for one that may fault only at its first element, as that reads ahead on purpose.
    pub fn of(word: Word) -> Option<Self> {
        let (stored, is_scaled) = (word.field(23, 2), word.bit(21));
        let narrow = |position| match word.bit(position) {
            true => Elements::Offsets(Extension::Signed(32)),
            false => Elements::Offsets(Extension::Unsigned(32)),
        };
        let whole = Elements::Offsets(Extension::None);
        let store = word.field(25, 7) == 0b111_0010;
        let (is_wide, elements) = if store {
            match (word.field(13, 3), word.bit(22)) {
                (0b100 | 0b110, is_packed) => (!is_packed, narrow(14)),
                (0b101, false) => (true, whole),
                (0b101, true) => (!word.bit(21), Elements::Addresses),
                _ => return None,
            }
        } else if word.matches(0xBE00_2000, 0x8400_0000) {
            let is_wide = word.bit(30);
            match (word.bit(15), word.field(21, 2)) {
                (false, _) => (is_wide, narrow(22)),
                (true, 0b01) => (is_wide, Elements::Addresses),
                (true, 0b10 | 0b11) if is_wide => (is_wide, whole),
                _ => return None,
            }
        } else {
            return None;
        };
        let addresses = Self {
            store,
            stored,
            is_wide,
            governing: Predicate(word.field(10, 3)),
            vector: word.field(RN, 5),
            base: None,
            extension: Extension::None,
            is_scaled: false,
            displacement: (word.field(RM, 5) << stored) as i32,
        };
        match elements {
            // These numbers are other instructions': whole registers, and prefetches.
            _ if stored == 3 && !is_wide => None,
            Elements::Offsets(_) if stored == 0 && is_scaled => None,
            Elements::Offsets(extension) => Some(Self {
                vector: word.field(RM, 5),
                base: Some(word.register_or_sp(RN)),
                extension,
                is_scaled,
                displacement: 0,
                ..addresses
            }),
            Elements::Addresses => Some(addresses),
        }
    }

    /// The address of an element that is now in a register.
    pub fn operand(&self, element: Register) -> Operand {
        match self.base {
            None => Operand::at(element, self.displacement),
            Some(base) => Operand {
                index: Some(element),
                extension: self.extension,
                scale: 1 << (self.stored * u32::from(self.is_scaled)),
                ..Operand::at(base, 0)
            },
        }
    }

    /// Copies the vector and the predicate to the stack, and goes through them by doublewords.
    pub fn check(&self, out: &mut Emitter) {
        let saved @ [count, element] = two_candidates(RegisterSet::from(self.base) | IP0);
        let on_stack = |scale, displacement| Operand {
            index: Some(count),
            scale,
            ..Operand::at(SP, displacement)
        };
        out.save(saved);
        out.reserve(LONGEST_PREDICATE + LONGEST_VECTOR);
        out.push(encode::store_predicate(self.governing));
        out.add(element, SP, LONGEST_PREDICATE);
        out.push(encode::store_vector(self.vector, element));
        out.push(encode::count_doublewords(count));

        let again = out.buffer.new_label();
        out.buffer.bind(again);
        out.add(count, count, -1);
        let (load, places) = match self.is_wide {
            true => (Transfer::load(element), &[0][..]),
            false => (Transfer::load_word(element), &[4, 0][..]),
        };
        for &byte in places {
            let inactive = out.buffer.new_label();
            // A predicate has a bit for each byte of the vector.
            out.transfer(Transfer::load_byte(element), on_stack(1, 0), element);
            let test = encode::jump_unless_bit(element, byte as u32);
            out.branch(test, Target::Label(inactive));
            out.transfer(load, on_stack(8, LONGEST_PREDICATE + byte), element);
            out.call_runtime(Entry::Range { store: self.store }, |out| {
                out.address(x(0), out.rebased(self.operand(element)));
                out.set(x(1), 1 << self.stored);
            });
            out.buffer.bind(inactive);
        }
        out.branch(encode::jump_unless_zero(count), Target::Label(again));
        out.reserve(-LONGEST_PREDICATE - LONGEST_VECTOR);
        out.restore(saved);
    }
}
