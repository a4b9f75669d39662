use std::fmt;
use std::ops::{Add, AddAssign, Sub};

/// A link-time address. Arithmetic wraps, since damaged input may hold any value.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    pub fn offset(self, distance: i64) -> Self {
        Self(self.0.wrapping_add_signed(distance))
    }

    pub fn align_up(self, alignment: u64) -> Self {
        self + (self.0.wrapping_neg() % alignment)
    }
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, length: u64) -> Self {
        Self(self.0.wrapping_add(length))
    }
}

impl AddAssign<u64> for Address {
    fn add_assign(&mut self, length: u64) {
        *self = *self + length;
    }
}

impl Sub for Address {
    type Output = i64;

    fn sub(self, other: Self) -> i64 {
        self.0.wrapping_sub(other.0) as i64
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}
