//! Asks capstone whether a word is an instruction, and which general registers it names.
//!
//! Capstone prints each instruction as it decodes it, which is slow, so answers are remembered.
//! What it says of reading and writing is often wrong (`cmp`, `movk`, atomics), and is not used.

use std::cell::RefCell;

use capstone::arch::BuildsCapstone;
use capstone::arch::arm64::ArchMode;
use capstone::{Capstone, Insn};

use super::word::{FP, LR, SP, Word, x};
use crate::{Register, RegisterSet};

const REMEMBERED_BITS: u32 = 15;

struct Disassembler {
    capstone: Capstone,
    answers: Vec<Option<(Word, Option<RegisterSet>)>>,
}

thread_local! {
    static DISASSEMBLER: RefCell<Disassembler> = RefCell::new(Disassembler {
        capstone: (Capstone::new().arm64().mode(ArchMode::Arm).build())
            .expect("capstone is built with arm64"),
        answers: vec![None; 1 << REMEMBERED_BITS],
    });
}

/// `None` if the word is no instruction.
pub fn named_registers(word: Word) -> Option<RegisterSet> {
    DISASSEMBLER.with_borrow_mut(|Disassembler { capstone, answers }| {
        let slot = word.0.wrapping_mul(0x9E37_79B1) >> (32 - REMEMBERED_BITS);
        match &mut answers[slot as usize] {
            Some((known, answer)) if *known == word => *answer,
            slot => {
                let answer = disassemble(capstone, word, |found| {
                    let operands = found.op_str().unwrap_or_default();
                    let names = operands.split(|letter: char| !letter.is_ascii_alphanumeric());
                    names.fold(RegisterSet::EMPTY, |all, name| all | general(name))
                });
                slot.insert((word, answer)).1
            }
        }
    })
}

/// As an assembler would take it, for an instruction at address 0.
#[cfg(test)]
pub fn text(word: Word) -> Option<String> {
    DISASSEMBLER.with_borrow(|disassembler| {
        disassemble(&disassembler.capstone, word, |found| {
            let parts = [found.mnemonic(), found.op_str()].map(Option::unwrap_or_default);
            parts.join(" ").trim().into()
        })
    })
}

fn disassemble<T>(capstone: &Capstone, word: Word, read: impl Fn(&Insn) -> T) -> Option<T> {
    let found = capstone.disasm_count(&word.0.to_le_bytes(), 0, 1).ok()?;
    found.first().map(read)
}

fn general(name: &str) -> Option<Register> {
    match name {
        "sp" | "wsp" => Some(SP),
        "fp" => Some(FP),
        "lr" => Some(LR),
        _ => (name.strip_prefix(['x', 'w'])?.parse().ok())
            .filter(|&number| number < SP.0)
            .map(x),
    }
}
