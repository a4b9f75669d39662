//! NEON.

use core::arch::aarch64::*;
use core::arch::asm;
use core::ops::Range;

/// Asks for memory that is about to be written. Any address will do.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: it never faults.
    unsafe {
        asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
    };
}

/// Asks for memory that will be read once, a while from now.
#[inline(always)]
pub fn prefetch_far(address: usize) {
    // SAFETY: it never faults.
    unsafe {
        asm!("prfm pldl2strm, [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
    };
}

/// A bit for each lane, all of whose bits are the same.
#[inline(always)]
fn mask(lanes: uint8x16_t) -> u32 {
    // SAFETY: every AArch64 system has NEON.
    unsafe {
        let weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
        let bits = vandq_u8(lanes, weights);
        let interleaved = vzip1q_u8(bits, vextq_u8::<8>(bits, bits));
        vaddvq_u16(vreinterpretq_u16_u8(interleaved)).into()
    }
}

/// A byte in each lane.
#[derive(Clone, Copy)]
pub struct Vector(uint8x16_t);

impl Vector {
    /// # Safety
    /// The bytes are readable.
    #[inline(always)]
    pub unsafe fn load(address: usize) -> Self {
        // SAFETY: as the caller promises.
        Self(unsafe { vld1q_u8(address as *const u8) })
    }

    #[inline(always)]
    pub fn repeat(byte: u8) -> Self {
        // SAFETY: every AArch64 system has NEON.
        Self(unsafe { vdupq_n_u8(byte) })
    }

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        // SAFETY: every AArch64 system has NEON.
        Self(unsafe { vorrq_u8(self.0, other.0) })
    }

    #[inline(always)]
    pub fn xor(self, other: Self) -> Self {
        // SAFETY: every AArch64 system has NEON.
        Self(unsafe { veorq_u8(self.0, other.0) })
    }

    #[inline(always)]
    pub fn equal_to(self, byte: u8) -> u32 {
        // SAFETY: every AArch64 system has NEON.
        mask(unsafe { vceqq_u8(self.0, Self::repeat(byte).0) })
    }
}

/// The words that may point into `range`, going by their upper halves without their tags.
///
/// # Safety
/// They are readable, or a fault is caught.
#[inline(always)]
pub unsafe fn words_near(address: usize, range: &Range<usize>) -> u32 {
    let (lowest, highest) = ((range.start >> 32) as u32, (range.end >> 32) as u32);
    // SAFETY: as the caller promises.
    unsafe {
        let four = |first: usize| {
            let upper = vld2q_u32((address as *const u64).add(first).cast()).1;
            // Shifting drops the tags.
            let distances = vshlq_n_u32::<8>(vsubq_u32(upper, vdupq_n_u32(lowest)));
            vreinterpretq_u16_u32(vcleq_u32(distances, vdupq_n_u32((highest - lowest) << 8)))
        };
        let eight = |first: usize| vreinterpretq_u8_u16(vuzp1q_u16(four(first), four(first + 4)));
        mask(vuzp1q_u8(eight(0), eight(8)))
    }
}
