//! Encodes the relative jumps, whose length the buffer chooses.

use iced_x86::{ConditionCode, Instruction as Iced};

use crate::Condition;
use crate::buffer::Branches;

pub const BELOW: Condition = Condition(0x2);
pub const ABOVE_OR_EQUAL: Condition = Condition(0x3);
pub const EQUAL: Condition = Condition(0x4);
pub const NOT_EQUAL: Condition = Condition(0x5);
pub const BELOW_OR_EQUAL: Condition = Condition(0x6);
pub const ABOVE: Condition = Condition(0x7);
pub const SIGN: Condition = Condition(0x8);
pub const LESS: Condition = Condition(0xC);

/// The kind of an unconditional jump; the kinds below it are conditions.
pub const ALWAYS: u8 = 0x10;

/// The condition of a `jcc`, `cmovcc` or `setcc`, as its opcode's low bits.
pub fn condition(raw: &Iced) -> Option<Condition> {
    let code = raw.condition_code();
    (code != ConditionCode::None && !raw.is_loopcc()).then(|| Condition(code as u8 - 1))
}

/// The bytes before the displacement of a jump with a 32-bit one.
pub fn write_far_opcode(code: &mut Vec<u8>, kind: u8) {
    match kind {
        ALWAYS => code.push(0xE9),
        _ => code.extend([0x0F, 0x80 | kind]),
    }
}

pub struct Jumps;

impl Branches for Jumps {
    fn size(kind: u32, distance: i64) -> u32 {
        match kind as u8 {
            _ if i8::try_from(distance - 2).is_ok() => 2,
            ALWAYS => 5,
            _ => 6,
        }
    }

    fn write(code: &mut Vec<u8>, kind: u32, size: u32, distance: i64) {
        let kind = kind as u8;
        let displacement = distance - i64::from(size);
        if size == 2 {
            code.extend([
                if kind == ALWAYS { 0xEB } else { 0x70 | kind },
                displacement as u8,
            ]);
        } else {
            write_far_opcode(code, kind);
            code.extend((displacement as i32).to_le_bytes());
        }
    }

    fn pad(code: &mut Vec<u8>, mut length: u32) {
        const NOPS: [&[u8]; 10] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0F, 0x1F, 0x00],
            &[0x0F, 0x1F, 0x40, 0],
            &[0x0F, 0x1F, 0x44, 0, 0],
            &[0x66, 0x0F, 0x1F, 0x44, 0, 0],
            &[0x0F, 0x1F, 0x80, 0, 0, 0, 0],
            &[0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x2E, 0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0],
        ];
        while length > 0 {
            let nop = NOPS[(length as usize).min(NOPS.len()) - 1];
            code.extend(nop);
            length -= nop.len() as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions, Mnemonic};

    use super::*;
    use crate::buffer::Buffer;

    /// Lays out random jumps, code and alignments, and reads the result back with a decoder.
    #[test]
    fn every_jump_reaches_its_label() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut buffer = Buffer::default();
            let labels: Vec<_> = (0..random.usize(1..60))
                .map(|_| buffer.new_label())
                .collect();
            let mut jumps = Vec::new();
            for &label in &labels {
                buffer.align(random.u32(..16));
                buffer.bind(label);
                buffer.bytes.extend(vec![0x50; random.usize(..40)]);
                let (kind, target) = (random.u8(..=ALWAYS), labels[random.usize(..labels.len())]);
                buffer.branch(kind.into(), target);
                jumps.push((kind, target));
            }
            let assembled = buffer.finish::<Jumps>();
            let decoded = Decoder::new(64, &assembled.code, DecoderOptions::NONE).into_iter();
            let found =
                decoded.filter(|raw| !matches!(raw.mnemonic(), Mnemonic::Nop | Mnemonic::Push));
            let found = found.map(|raw| {
                (
                    condition(&raw).map_or(ALWAYS, |when| when.0),
                    raw.near_branch_target(),
                )
            });
            let expected = jumps
                .iter()
                .map(|&(kind, label)| (kind, assembled.offset_of(label).into()));
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
        }
    }
}
