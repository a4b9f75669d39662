//! Measuring strings without leaving their objects.

use super::bounds::{self, UNBOUNDED};
use super::table::strings;
use super::uses::{Case, Stop};
use crate::os::PAGE;

/// The most room for which measuring a string costs about as little as any search in it.
pub const SHORT: usize = 1024;

/// The size of a character.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Byte = 1,
    Wide = size_of::<libc::wchar_t>() as isize,
}

impl Unit {
    pub fn bytes(self, characters: usize) -> usize {
        characters.saturating_mul(self as usize)
    }

    /// How many whole characters these bytes hold.
    pub fn within(self, bytes: usize) -> usize {
        match self {
            Self::Byte => bytes,
            Self::Wide => bytes / Self::Wide as usize,
        }
    }

    /// # Safety
    /// The character is readable.
    #[inline(always)]
    pub unsafe fn read(self, address: usize) -> u32 {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Self::Byte => (address as *const u8).read().into(),
                Self::Wide => (address as *const u32).read_unaligned(),
            }
        }
    }

    /// The length of a string, up to `limit`.
    ///
    /// # Safety
    /// It is readable that far, or the guarded function faults on it too.
    #[inline]
    pub unsafe fn length(self, string: usize, limit: usize) -> usize {
        let measure = match self {
            Self::Byte => &strings::strnlen,
            Self::Wide => &strings::wcsnlen,
        };
        // SAFETY: as the caller promises.
        unsafe { measure.call([string, limit.min(UNBOUNDED), 0, 0]) }
    }

    /// The length of a string, up to `limit` or the end of its object.
    ///
    /// # Safety
    /// The guarded function reads it too.
    pub unsafe fn length_in_bounds(self, string: usize, limit: usize) -> usize {
        // SAFETY: as the caller promises.
        unsafe { self.length(string, limit.min(self.within(bounds::room(string)))) }
    }

    /// The bytes that it takes to find that a string has this length, looking no further than
    /// `limit` characters.
    pub fn extent(self, length: usize, limit: usize) -> usize {
        self.bytes((length + 1).min(limit))
    }

    /// Whether a search for `wanted` ends within `count` characters.
    ///
    /// # Safety
    /// They are readable, and so is `wanted` if it is a string.
    pub unsafe fn search_ends(
        self,
        string: usize,
        count: usize,
        stop: Stop,
        wanted: usize,
    ) -> bool {
        // SAFETY: as the caller promises.
        unsafe {
            let at = |string: usize, index: usize| self.read(string + self.bytes(index));
            let listed = || {
                (0..)
                    .map(|index| at(wanted, index))
                    .take_while(|&each| each != 0)
            };
            // Ignoring case can only make it end sooner, which accuses nobody.
            let fold = |character: u32| character | 0x20;
            let ends_at = |index: usize| match stop {
                Stop::Character if self == Self::Byte => {
                    at(string, index) == u32::from(wanted as u8)
                }
                Stop::Character => at(string, index) == wanted as u32,
                Stop::AnyOf => listed().any(|each| each == at(string, index)),
                Stop::NoneOf => listed().all(|each| each != at(string, index)),
                Stop::Substring => (index..)
                    .zip(listed())
                    .all(|(index, each)| index < count && fold(each) == fold(at(string, index))),
            };
            self.length(string, count) < count || (0..count).any(ends_at)
        }
    }

    /// Whether two strings are equal and unfinished after `count` characters.
    ///
    /// # Safety
    /// The guarded function compares them too.
    pub unsafe fn run_on(self, case: Case, [a, b]: [usize; 2], count: usize) -> bool {
        let compare = match (self, case) {
            (Self::Byte, Case::Exact) => &strings::strncmp,
            (Self::Byte, Case::Ignored) => &strings::strncasecmp,
            (Self::Wide, Case::Exact) => &strings::wcsncmp,
            (Self::Wide, Case::Ignored) => &strings::wcsncasecmp,
        };
        // SAFETY: as the caller promises.
        unsafe { compare.call([a, b, count, 0]) as i32 == 0 && self.length(a, count) == count }
    }
}

/// Whether a narrow string with this much room is seen at a glance to stay inside it. Most do,
/// since a block either fits its string or still ends in the zeroes that it started with.
#[inline(always)]
pub fn is_plainly_terminated(string: usize, room: usize) -> bool {
    // The program may protect any other page that lies wholly in the object.
    let is_readable =
        room != 0 && (room <= PAGE - string % PAGE || !(string + room).is_multiple_of(PAGE));
    // SAFETY: the byte is in the string's object, on its first page or on one that it shares.
    room == UNBOUNDED || (is_readable && unsafe { Unit::Byte.read(string + room - 1) } == 0)
}
