//! SSE2, which keeps up with memory.

use core::arch::x86_64::*;
use core::ops::Range;

/// Asks for memory that is about to be written. Any address will do.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) };
}

/// Asks for memory that will be read once, a while from now.
#[inline(always)]
pub fn prefetch_far(address: usize) {
    // SAFETY: it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address as *const i8) };
}

/// A byte in each lane.
#[derive(Clone, Copy)]
pub struct Vector(__m128i);

impl Vector {
    /// # Safety
    /// The bytes are readable.
    #[inline(always)]
    pub unsafe fn load(address: usize) -> Self {
        // SAFETY: as the caller promises.
        Self(unsafe { _mm_loadu_si128(address as *const __m128i) })
    }

    #[inline(always)]
    pub fn repeat(byte: u8) -> Self {
        // SAFETY: every x86-64 processor has SSE2.
        Self(unsafe { _mm_set1_epi8(byte as i8) })
    }

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        // SAFETY: every x86-64 processor has SSE2.
        Self(unsafe { _mm_or_si128(self.0, other.0) })
    }

    #[inline(always)]
    pub fn xor(self, other: Self) -> Self {
        // SAFETY: every x86-64 processor has SSE2.
        Self(unsafe { _mm_xor_si128(self.0, other.0) })
    }

    #[inline(always)]
    pub fn equal_to(self, byte: u8) -> u32 {
        // SAFETY: every x86-64 processor has SSE2.
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(self.0, Self::repeat(byte).0)) as u32 }
    }
}

/// The words that may point into `range`, going by their upper halves.
///
/// # Safety
/// They are readable, or a fault is caught.
#[inline(always)]
pub unsafe fn words_near(address: usize, range: &Range<usize>) -> u32 {
    let (lowest, highest) = ((range.start >> 32) as i32, (range.end >> 32) as i32);
    // SAFETY: as the caller promises.
    unsafe {
        // Adding this takes the wanted halves to the bottom of the signed range.
        let bias = _mm_set1_epi32(i32::MIN.wrapping_sub(lowest));
        let limit = _mm_set1_epi32(i32::MIN + (highest - lowest) + 1);
        let pair = |first: usize| _mm_loadu_ps((address as *const u64).add(first).cast());
        let four = |first: usize| {
            let upper = _mm_shuffle_ps::<0b11_01_11_01>(pair(first), pair(first + 2));
            _mm_cmpgt_epi32(limit, _mm_add_epi32(_mm_castps_si128(upper), bias))
        };
        let eight = |first: usize| _mm_packs_epi32(four(first), four(first + 4));
        _mm_movemask_epi8(_mm_packs_epi16(eight(0), eight(8))) as u32
    }
}
