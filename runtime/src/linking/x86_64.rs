//! The instructions that send a function's callers elsewhere.

use alloc::vec::Vec;

use object::elf;

/// The relocations that give a symbol's address.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [
    elf::R_X86_64_64.0,
    elf::R_X86_64_GLOB_DAT.0,
    elf::R_X86_64_JUMP_SLOT.0,
];

/// How far a near jump is sure to go.
pub const REACH: usize = 2000 << 20;
/// The most bytes of a function that a detour looks at.
pub const PROLOGUE: usize = 32;

const ENDBR64: [u8; 4] = [0xF3, 0x0F, 0x1E, 0xFA];
const JUMP: u8 = 0xE9;
const JUMP_SIZE: usize = 5;

/// One store, which is atomic if it stays within a cache line.
///
/// # Safety
/// The word may be written.
pub unsafe fn store(address: usize, word: usize) {
    // SAFETY: as the caller promises.
    unsafe { core::arch::asm!("mov [{}], {}", in(reg) address, in(reg) word, options(nostack)) };
}

/// Code that will lie at `start`, within reach of the functions that it serves.
pub struct Island {
    pub start: usize,
    pub code: Vec<u8>,
}

impl Island {
    fn here(&self) -> usize {
        self.start + self.code.len()
    }

    fn branch(&mut self, opcode: &[u8], target: usize) {
        self.code.extend(opcode);
        let distance = target.wrapping_sub(self.here() + 4) as u32;
        self.code.extend(distance.to_le_bytes());
    }

    /// The address and the word that make the function at `entry` jump to `target`.
    pub fn detour(&mut self, entry: usize, prologue: &[u8], target: usize) -> (usize, usize) {
        let skipped = prologue.len() - prologue.strip_prefix(&ENDBR64).unwrap_or(prologue).len();
        let distance = self.here().wrapping_sub(entry + skipped + JUMP_SIZE) as u32;
        // jmp [rip]
        self.code.extend([0xFF, 0x25, 0, 0, 0, 0]);
        self.code.extend(target.to_le_bytes());
        let mut word: [u8; 8] = core::array::from_fn(|at| prologue[skipped + at]);
        word[0] = JUMP;
        word[1..JUMP_SIZE].copy_from_slice(&distance.to_le_bytes());
        (entry + skipped, usize::from_le_bytes(word))
    }

    /// A way into the function at `entry` that goes around its detour. `None` unless it starts
    /// with instructions of the few kinds that compilers put there.
    pub fn bypass(&mut self, entry: usize, prologue: &[u8]) -> Option<usize> {
        let bypass = self.here();
        self.code.extend(ENDBR64);
        let mut rest = prologue.strip_prefix(&ENDBR64).unwrap_or(prologue);
        let overwritten = rest.len() - JUMP_SIZE;
        let address_of = |rest: &[u8]| entry + prologue.len() - rest.len();
        while rest.len() > overwritten {
            let after = |len: usize, distance: i32| {
                (address_of(rest) + len).wrapping_add_signed(distance as isize)
            };
            // cmp byte [rip + distance], value
            if let [0x80, 0x3D, a, b, c, d, value, ..] = *rest {
                // The distance counts from after the value.
                self.branch(&rest[..2], after(7, i32::from_le_bytes([a, b, c, d])) - 1);
                self.code.push(value);
                rest = &rest[7..];
                continue;
            }
            let (len, branch) = match *rest {
                [opcode @ 0x70..=0x7F, near, ..] => {
                    (2, Some((&[0x0F, opcode + 0x10][..], (near as i8).into())))
                }
                [0x0F, 0x80..=0x8F, a, b, c, d, ..] => {
                    (6, Some((&rest[..2], i32::from_le_bytes([a, b, c, d]))))
                }
                [JUMP, a, b, c, d, ..] => (5, Some((&rest[..1], i32::from_le_bytes([a, b, c, d])))),
                _ => (movable_length(rest)?, None),
            };
            match branch {
                Some((opcode, distance)) => self.branch(opcode, after(len, distance)),
                None => self.code.extend(&rest[..len]),
            }
            rest = &rest[len..];
        }
        self.branch(&[JUMP], address_of(rest));
        Some(bypass)
    }
}

/// The length of a `push`, or of a move, test or arithmetic on registers alone.
fn movable_length(code: &[u8]) -> Option<usize> {
    let prefix = usize::from(matches!(code, [0x40..=0x4F, ..]));
    let len = match code[prefix..] {
        [0x50..=0x57, ..] => 1,
        [0x31 | 0x39 | 0x85 | 0x89 | 0x8B, 0xC0..=0xFF, ..] => 2,
        [0x83, 0xC0..=0xFF, ..] => 3,
        [0x81, 0xC0..=0xFF, ..] => 6,
        _ => return None,
    };
    Some(prefix + len)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bypass(start: &[u8]) -> Option<Vec<u8>> {
        let (mut prologue, code) = (start.to_vec(), Vec::new());
        prologue.resize(PROLOGUE, 0xCC);
        let mut island = Island { start: 0, code };
        island.bypass(0x100, &prologue)?;
        Some(island.code.split_off(ENDBR64.len()))
    }

    #[test]
    fn a_moved_branch_keeps_its_target() {
        // endbr64; test rdi, rdi; je 0x119
        let moved = bypass(&[0xF3, 0x0F, 0x1E, 0xFA, 0x48, 0x85, 0xFF, 0x74, 0x10]).unwrap();
        let expected = [
            0x48, 0x85, 0xFF, 0x0F, 0x84, 0x0C, 1, 0, 0, JUMP, 0xF7, 0, 0, 0,
        ];
        assert_eq!(moved, expected);
    }

    #[test]
    fn a_moved_comparison_keeps_its_operand() {
        // cmp byte [0x117], 9
        let moved = bypass(&[0x80, 0x3D, 0x10, 0, 0, 0, 9]).unwrap();
        assert_eq!(moved[..7], [0x80, 0x3D, 0x0C, 1, 0, 0, 9]);
    }

    #[test]
    fn an_unknown_start_is_refused() {
        // push rbx; mov rax, [rip]
        assert_eq!(bypass(&[0x53, 0x48, 0x8B, 0x05, 0, 0, 0, 0]), None);
        assert_eq!(bypass(&[0xCC]), None);
    }
}
