//! Rebinding on arm64. Functions are not detoured here, so an unguarded program needs the preload.

use object::elf;

/// The relocations that give a symbol's address.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [
    elf::R_AARCH64_ABS64.0,
    elf::R_AARCH64_GLOB_DAT.0,
    elf::R_AARCH64_JUMP_SLOT.0,
];

/// One store, which is atomic if it is aligned.
///
/// # Safety
/// The word may be written.
pub unsafe fn store(address: usize, word: usize) {
    // SAFETY: as the caller promises.
    unsafe { core::arch::asm!("str {}, [{}]", in(reg) word, in(reg) address, options(nostack)) };
}
