//! Size classes. A slot is a block followed by its redzone, and a slab is a run of equal slots.

use weavec_loader::abi::MIN_REDZONE;

use super::space::UNIT;
use crate::os::PAGE;

/// The alignment of every block.
pub const GRANULE: usize = 16;
/// Larger blocks get a mapping of their own.
const MAX_STRIDE: usize = 256 << 10;
pub const MAX_REDZONE: usize = 2048;
/// Strides go up by a granule to here, and then in `STEPS` steps for each doubling.
pub const LINEAR_LIMIT: usize = 256;
const STEPS: usize = 8;
pub const MAX_SLOTS: usize = UNIT / (2 * GRANULE);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(u8);

impl Class {
    pub const COUNT: usize = Self::of_stride(MAX_STRIDE).index() + 1;

    /// The class for a block, if it is small enough to have one.
    #[inline(always)]
    pub fn of(size: usize, alignment: usize) -> Option<Self> {
        if size <= LINEAR_LIMIT - MIN_REDZONE as usize && alignment <= GRANULE {
            return Some(Self::of_stride(size.max(1) + MIN_REDZONE as usize));
        }
        if size > MAX_STRIDE - MAX_REDZONE || alignment > PAGE {
            return None;
        }
        // Rounding a multiple of the alignment up to a stride leaves a multiple of it.
        let stride = size + redzone(size);
        Some(Self::of_stride((stride + alignment - 1) & !(alignment - 1)))
    }

    #[inline(always)]
    const fn of_stride(least: usize) -> Self {
        let last = least - 1;
        if least <= LINEAR_LIMIT {
            return Self((last / GRANULE) as u8);
        }
        let shift = last.ilog2() - STEPS.ilog2();
        Self(((shift - GRANULE.ilog2()) as usize * STEPS + (last >> shift)) as u8)
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    pub fn stride(self) -> usize {
        let index = self.index();
        if index < LINEAR_LIMIT / GRANULE {
            return (index + 1) * GRANULE;
        }
        ((index % STEPS + STEPS + 1) * GRANULE) << (index / STEPS - 1)
    }

    /// The redzone before a slab's first slot. It gives every slot the stride's alignment.
    pub fn lead(self) -> usize {
        let stride = self.stride();
        let alignment = (1 << stride.trailing_zeros()).min(PAGE);
        redzone(stride).next_multiple_of(alignment)
    }

    /// The fewest units that make a slab of which at most an eighth is left over.
    pub fn slab_units(self) -> usize {
        let mut units = (self.lead() + self.stride()).div_ceil(UNIT);
        while self.slots_in(units) * self.stride() * 8 < units * UNIT * 7 {
            units += 1;
        }
        units
    }

    pub fn slots_in(self, units: usize) -> usize {
        (units * UNIT - self.lead()) / self.stride()
    }
}

/// The least redzone after a block.
#[inline(always)]
pub fn redzone(size: usize) -> usize {
    (size / 16).clamp(MIN_REDZONE as usize, MAX_REDZONE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_class_fits_its_blocks_snugly_and_aligned() {
        for alignment in (4..=12).map(|shift| 1 << shift) {
            for size in 0..=MAX_STRIDE - MAX_REDZONE {
                let class = Class::of(size, alignment).unwrap();
                let (stride, least) = (class.stride(), size.max(1) + redzone(size));
                assert!(class.index() < Class::COUNT);
                assert!(stride >= least && stride <= least + least / 8 + alignment);
                assert_eq!((stride % alignment, class.lead() % alignment), (0, 0));
            }
        }
    }

    #[test]
    fn every_slab_fits_a_bitmap_and_a_chunk() {
        for class in (1..Class::COUNT).map(|index| Class(index as u8)) {
            assert!((1..=MAX_SLOTS).contains(&class.slots_in(class.slab_units())));
            assert!(class.slab_units() <= 32);
        }
    }
}
