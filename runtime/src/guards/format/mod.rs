//! The formats of `printf` and `scanf`.

pub mod print;
pub mod scan;

use super::text::Unit;

/// How a value is passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    Double,
    LongDouble,
}

/// A length modifier.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Length {
    Char,
    Short,
    Plain,
    Long,
    /// glibc takes `ll`, `q` and `L` for one another.
    Longest,
}

impl Length {
    fn integer_size(self) -> usize {
        match self {
            Self::Char => 1,
            Self::Short => 2,
            Self::Plain => 4,
            Self::Long | Self::Longest => 8,
        }
    }

    /// The characters of the string or character conversion `letter`.
    fn unit(self, letter: u8) -> Unit {
        match (self, letter) {
            (Self::Long | Self::Longest, _) | (_, b'S' | b'C') => Unit::Wide,
            _ => Unit::Byte,
        }
    }
}

/// A place in a format. It never passes the terminator.
#[derive(Clone, Copy)]
struct Cursor {
    address: usize,
    unit: Unit,
}

impl Cursor {
    /// # Safety
    /// The format is terminated, or the guarded function faults on it too.
    unsafe fn new(address: usize, unit: Unit) -> Self {
        Self { address, unit }
    }

    /// Characters beyond Latin-1 have no meaning in a format, so all look alike.
    #[inline(always)]
    fn peek(self) -> u8 {
        // SAFETY: as promised to `new`.
        unsafe { self.unit.read(self.address) }.min(0xFF) as u8
    }

    #[inline(always)]
    fn take_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let character = Some(self.peek()).filter(|&next| next != 0 && is_wanted(next))?;
        self.address += self.unit as usize;
        Some(character)
    }

    #[inline(always)]
    fn take(&mut self) -> Option<u8> {
        self.take_if(|_| true)
    }

    #[inline(always)]
    fn skip(&mut self, wanted: u8) -> bool {
        self.take_if(|next| next == wanted).is_some()
    }

    /// Moves past the next `wanted`, and gives whether there was one.
    #[inline(always)]
    fn pass(&mut self, wanted: u8) -> bool {
        while self.take_if(|next| next != wanted).is_some() {}
        self.skip(wanted)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let Some(digit) = self.take_if(|next| next.is_ascii_digit()) {
            let larger = number.unwrap_or(0) * 10 + usize::from(digit - b'0');
            number = Some(larger.min(i32::MAX as usize));
        }
        number
    }

    /// The index that `N$` gives.
    #[inline(always)]
    fn position(&mut self) -> Option<usize> {
        let mut ahead = *self;
        let index = ahead
            .number()?
            .checked_sub(1)
            .filter(|_| ahead.skip(b'$'))?;
        *self = ahead;
        Some(index)
    }

    #[inline(always)]
    fn length(&mut self) -> Length {
        match self
            .take_if(|next| matches!(next, b'h' | b'l' | b'L' | b'q' | b'j' | b'z' | b'Z' | b't'))
        {
            None => Length::Plain,
            Some(b'h') if self.skip(b'h') => Length::Char,
            Some(b'h') => Length::Short,
            Some(b'l') if self.skip(b'l') => Length::Longest,
            Some(b'L' | b'q') => Length::Longest,
            Some(_) => Length::Long,
        }
    }
}

/// # Safety
/// `address` holds an argument that was passed as an integer or a pointer.
#[inline(always)]
unsafe fn word_at(address: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe { (address as *const usize).read() }
}
