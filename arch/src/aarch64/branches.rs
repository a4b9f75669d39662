//! The relative branches. One that tests something reaches 1 MiB, or 32 KiB if that is a bit.
//! Beyond that it becomes its opposite, over a plain jump.

use super::encode::{JUMP, NOP};
use super::word::Word;
use crate::buffer::Branches;

/// Where a relative branch keeps its distance, and in how many bits.
fn distance_field(word: Word) -> Option<(u32, u32)> {
    match word.field(25, 6) {
        0b00_1010 | 0b00_1011 => Some((0, 26)),
        0b01_1010 => Some((5, 19)),
        0b01_1011 => Some((5, 14)),
        _ => word.matches(0xFF00_0000, 0x5400_0000).then_some((5, 19)),
    }
}

pub fn distance(word: Word) -> Option<i64> {
    distance_field(word).map(|(lowest, width)| 4 * i64::from(word.signed(lowest, width)))
}

pub fn with_distance(word: Word, distance: i64) -> Option<Word> {
    let (lowest, width) = distance_field(word).filter(|_| distance % 4 == 0)?;
    word.with_signed(lowest, width, distance / 4)
}

/// Skips the next instruction unless the conditional branch would be taken.
pub fn skip_unless(branch: Word) -> Word {
    let opposite = Word(branch.0 ^ if branch.bit(29) { 1 << 24 } else { 1 });
    with_distance(opposite, 8).expect("it is a branch")
}

/// A kind of branch is its word, with any distance.
pub struct Jumps;

impl Branches for Jumps {
    fn size(kind: u32, distance: i64) -> u32 {
        with_distance(Word(kind), distance).map_or(8, |_| 4)
    }

    fn write(code: &mut Vec<u8>, kind: u32, size: u32, distance: i64) {
        let branch = if size == 4 {
            with_distance(Word(kind), distance)
        } else {
            code.extend(skip_unless(Word(kind)).0.to_le_bytes());
            with_distance(JUMP, distance - 4)
        };
        // A function too large for this is beyond the reach of its stubs too, and is refused.
        code.extend(branch.map_or(0, |word| word.0).to_le_bytes());
    }

    fn pad(code: &mut Vec<u8>, length: u32) {
        (0..length / 4).for_each(|_| code.extend(NOP.0.to_le_bytes()));
    }
}
