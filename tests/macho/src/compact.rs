//! What a compact unwind encoding says of a frame.

use anyhow::{Context, Result, bail};
use gimli::{AArch64, Register, X86_64};

use crate::bytes::bits;
use crate::file::{ARM64, File};
use crate::unwind::Entry;

/// A frame after its prologue.
pub struct Frame {
    /// The caller's stack pointer is this register plus `size`.
    pub base: Register,
    pub size: u64,
    /// Each with its distance below the caller's stack pointer, in words.
    pub saved: Vec<(Register, u64)>,
}

/// As encodings number them, from 1.
const X86_64_SAVED: [Register; 6] = [
    X86_64::RBX,
    X86_64::R12,
    X86_64::R13,
    X86_64::R14,
    X86_64::R15,
    X86_64::RBP,
];

impl Frame {
    pub fn of(entry: &Entry, file: &File<'_>) -> Result<Self> {
        let field = |lowest, count| bits(entry.encoding, lowest, count);
        let (base, size, mut saved) = match (file.cpu == ARM64, entry.mode()) {
            (true, 2) => (AArch64::SP, 16 * field(12, 12), vec![]),
            (true, 4) => (AArch64::X29, 16, vec![(AArch64::X30, 1), (AArch64::X29, 2)]),
            (false, 1) => (X86_64::RBP, 16, vec![(X86_64::RA, 1), (X86_64::RBP, 2)]),
            (false, 2) => (X86_64::RSP, 8 * field(16, 8), vec![(X86_64::RA, 1)]),
            (false, 3) => {
                // The size is the operand of an instruction in the prologue.
                let operand = file.at(entry.code.start + field(16, 8))?.u32()?;
                let size = u64::from(operand) + 8 * field(13, 3);
                (X86_64::RSP, size, vec![(X86_64::RA, 1)])
            }
            _ => bail!("unknown unwind encoding {:#x}", entry.encoding),
        };
        if file.cpu == ARM64 {
            let integers = (0..5).map(|pair| (pair, AArch64::X19.0 + 2 * pair as u16));
            let vectors = (0..4).map(|pair| (8 + pair, AArch64::V8.0 + 2 * pair as u16));
            for (_, first) in integers.chain(vectors).filter(|it| field(it.0, 1) != 0) {
                let depth = saved.len() as u64;
                saved.extend([
                    (Register(first), depth + 1),
                    (Register(first + 1), depth + 2),
                ]);
            }
        } else if base == X86_64::RBP {
            for slot in 0..5 {
                if let Some(&register) =
                    X86_64_SAVED.get((field(3 * slot, 3) as usize).wrapping_sub(1))
                {
                    saved.push((register, 2 + field(16, 8) - u64::from(slot)));
                }
            }
        } else {
            saved.extend(pushed(field(10, 3), field(0, 10))?);
        }
        Ok(Self { base, size, saved })
    }
}

/// The registers of a frameless function. `permutation` has a digit for each, lowest address
/// first, that picks among those not yet picked.
fn pushed(count: u64, mut permutation: u64) -> Result<Vec<(Register, u64)>> {
    let mut left = X86_64_SAVED.to_vec();
    let pick = |position: u64| {
        let weight: u64 = (position + 1..count).map(|later| 6 - later).product();
        let digit = permutation.checked_div(weight).map(|digit| digit as usize);
        let digit = (digit.filter(|&digit| digit < left.len())).context("a wrong permutation")?;
        permutation %= weight;
        Ok((left.remove(digit), 1 + count - position))
    };
    (0..count).map(pick).collect()
}
