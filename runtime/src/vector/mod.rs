//! The few vector operations that the heap, the sweep and the guards share. They need nothing
//! beyond each architecture's baseline.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;

pub use machine::{Vector, prefetch, prefetch_far, words_near};

/// The shortest in use.
pub const CACHE_LINE: usize = 64;
/// How many items each test takes. It gives a bit for each, the lowest for the first.
pub const LANES: usize = 16;

/// The masks of as many tests as fill a word. `test` is told the number of its first item.
#[inline(always)]
pub fn gather_masks(test: impl Fn(usize) -> u32) -> u64 {
    let part = |index: usize| u64::from(test(index * LANES)) << (index * LANES);
    part(0) | part(1) | part(2) | part(3)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(lanes: impl DoubleEndedIterator<Item = bool>) -> u32 {
        lanes.rfold(0, |mask, lane| mask << 1 | u32::from(lane))
    }

    #[test]
    fn each_test_agrees_with_a_plain_loop() {
        let mut random = fastrand::Rng::with_seed(3);
        let range = 0x6800_8000_0000..0x6802_0000_1000;
        for _ in 0..1000 {
            let bytes: [u8; LANES] = core::array::from_fn(|_| random.u8(0xF4..0xF7));
            let words: [usize; LANES] = core::array::from_fn(|_| match random.bool() {
                true => random.usize(0x67FE << 32..0x6805 << 32),
                false => random.usize(..1 << 56),
            });
            // SAFETY: both arrays are long enough.
            let (equal, near) = unsafe {
                (
                    Vector::load(bytes.as_ptr() as usize).equal_to(0xF5),
                    words_near(words.as_ptr() as usize, &range),
                )
            };
            assert_eq!(equal, mask(bytes.iter().map(|&byte| byte == 0xF5)));
            let is_near = |word: &usize| (0x6800..=0x6802).contains(&(word >> 32));
            assert_eq!(near, mask(words.iter().map(is_near)));
        }
    }
}
