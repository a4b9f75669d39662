//! The instructions that send a function's callers elsewhere.

use alloc::vec::Vec;

use object::elf;

/// The relocations that give a symbol's address.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [
    elf::R_AARCH64_ABS64.0,
    elf::R_AARCH64_GLOB_DAT.0,
    elf::R_AARCH64_JUMP_SLOT.0,
];

/// How far a branch is sure to go.
pub const REACH: usize = 120 << 20;
/// The bytes of a function that a detour replaces.
pub const PROLOGUE: usize = 8;

const BTI_C: u32 = 0xD503_245F;
/// `ldr xN, .+8`, without the register.
const LOAD_NEXT_BUT_ONE: u32 = 0x5800_0040;
const BR_X17: u32 = 0xD61F_0220;

/// One store, which is atomic if it is aligned. The word may hold instructions.
///
/// # Safety
/// The word may be written.
pub unsafe fn store(address: usize, word: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        core::arch::asm!("str {}, [{}]", in(reg) word, in(reg) address, options(nostack));
        crate::os::publish_code(address..address + size_of::<usize>());
    }
}

fn branch(from: usize, to: usize) -> u32 {
    0x1400_0000 | (to.wrapping_sub(from) as u32 >> 2 & 0x03FF_FFFF)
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

    fn push(&mut self, instruction: u32) {
        self.code.extend(instruction.to_le_bytes());
    }

    fn jump(&mut self, target: usize) {
        self.push(branch(self.here(), target));
    }

    /// The address and the word that make the function at `entry` jump to `target`.
    pub fn detour(&mut self, entry: usize, _: &[u8], target: usize) -> (usize, usize) {
        let jump = branch(entry + 4, self.here());
        self.push(LOAD_NEXT_BUT_ONE | 17);
        self.push(BR_X17);
        self.code.extend(target.to_le_bytes());
        (entry, BTI_C as usize | (jump as usize) << 32)
    }

    /// A way into the function at `entry` that goes around its detour. `None` unless it starts
    /// with instructions of the kinds that compilers put there.
    pub fn bypass(&mut self, entry: usize, prologue: &[u8]) -> Option<usize> {
        let bypass = self.here();
        for (index, bytes) in prologue.as_chunks().0.iter().enumerate() {
            let (pc, word) = (entry + 4 * index, u32::from_le_bytes(*bytes));
            let signed_19_bits = ((word << 8) as i32 >> 13) as isize;
            if word & 0x7E00_0000 == 0x3400_0000 {
                // `cbz` or `cbnz` becomes its opposite, over a branch.
                self.push((word & 0xFF00_001F ^ 1 << 24) | 2 << 5);
                self.jump(pc.wrapping_add_signed(signed_19_bits * 4));
            } else if word & 0x9F00_0000 == 0x9000_0000 {
                // `adrp` becomes a load of its page.
                let pages = signed_19_bits * 4 + (word >> 29 & 3) as isize;
                self.push(LOAD_NEXT_BUT_ONE | word & 31);
                self.jump(self.here() + 12);
                let page = (pc & !0xFFF).wrapping_add_signed(pages << 12);
                self.code.extend(page.to_le_bytes());
            } else {
                is_movable(word).then(|| self.push(word))?;
            }
        }
        self.jump(entry + PROLOGUE);
        Some(bypass)
    }
}

/// Whether an instruction does the same anywhere.
fn is_movable(word: u32) -> bool {
    let is_system = word >> 24 == 0xD5;
    let is_branch = word & 0x1C00_0000 == 0x1400_0000 && !is_system;
    let is_adr = word & 0x1F00_0000 == 0x1000_0000;
    let is_literal = word & 0x3B00_0000 == 0x1800_0000;
    !(is_branch || is_adr || is_literal)
}
