use std::ops::{BitAnd, BitOr, BitOrAssign, Not, Sub};

/// A general register, by its DWARF number (below 32).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

/// General registers in the low half, status flags in the high half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u64);

impl RegisterSet {
    pub const EMPTY: Self = Self(0);
    pub const GENERAL: Self = Self(u32::MAX as u64);
    /// An architecture with fewer than six flags lets one stand for the rest too.
    pub const FLAGS: Self = Self(0x3F << 32);
    pub const ALL: Self = Self(Self::GENERAL.0 | Self::FLAGS.0);

    pub const fn of(registers: &[Register]) -> Self {
        match registers {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self(1 << first.0 | Self::of(rest).0),
        }
    }

    /// Each architecture numbers its own flags.
    pub(crate) const fn flags(bits: u32) -> Self {
        Self((bits as u64) << 32)
    }

    pub fn contains(self, register: Register) -> bool {
        self.intersects(register.into())
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn includes(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }
}

impl From<Register> for RegisterSet {
    fn from(register: Register) -> Self {
        Self(1 << register.0)
    }
}

impl From<Option<Register>> for RegisterSet {
    fn from(register: Option<Register>) -> Self {
        register.map_or(Self::EMPTY, Self::from)
    }
}

impl<T: Into<RegisterSet>> BitOr<T> for RegisterSet {
    type Output = Self;

    fn bitor(self, other: T) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl<T: Into<RegisterSet>> BitOrAssign<T> for RegisterSet {
    fn bitor_assign(&mut self, other: T) {
        *self = *self | other;
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<T: Into<RegisterSet>> Sub<T> for RegisterSet {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        Self(self.0 & !other.into().0)
    }
}

impl Not for RegisterSet {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}
