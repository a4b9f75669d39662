//! What `scanf` touches, which shows only in how many conversions it made.

use super::{Class, Cursor, Length, word_at};
use crate::guards::call::Call;
use crate::guards::text::Unit;
use crate::guards::uses::{Arg, Values};
use crate::guards::va_list::VaList;

/// The bytes of a `long double` that hold its value everywhere but on Apple's arm64, where it is a
/// `double`.
const LONG_DOUBLE: usize = if cfg!(all(target_os = "macos", target_arch = "aarch64")) {
    8
} else {
    10
};

enum Target {
    Bytes(usize),
    Text(Unit),
    /// `%n`, which is not counted in the result.
    Count(usize),
}

/// The conversions of a format that store something, each with the address of its argument.
struct Stores {
    cursor: Cursor,
    gnu: bool,
    first: VaList,
    rest: VaList,
    /// The most words of stack that an argument so far has needed.
    stack_words: usize,
}

impl Stores {
    /// # Safety
    /// As for [`Cursor::new`].
    unsafe fn new(format: usize, unit: Unit, gnu: bool, first: VaList) -> Self {
        // SAFETY: as the caller promises.
        let cursor = unsafe { Cursor::new(format, unit) };
        Self {
            cursor,
            gnu,
            first,
            rest: first,
            stack_words: 0,
        }
    }

    /// Reads what follows the width. `%%` gives an empty target.
    fn target(&mut self, width: Option<usize>) -> Option<Target> {
        let cursor = &mut self.cursor;
        let mut ahead = *cursor;
        let is_gnu = self.gnu && ahead.skip(b'a') && matches!(ahead.peek(), b's' | b'S' | b'[');
        let allocates = cursor.skip(if is_gnu { b'a' } else { b'm' });
        let length = cursor.length();
        let letter = cursor.take()?;
        if letter == b'[' {
            cursor.skip(b'^');
            cursor.skip(b']');
            cursor.pass(b']').then_some(())?;
        }
        Some(match letter {
            b'%' => Target::Bytes(0),
            b'c' | b'C' | b's' | b'S' | b'[' if allocates => Target::Bytes(size_of::<usize>()),
            b'c' | b'C' => Target::Bytes(length.unit(letter).bytes(width.unwrap_or(1).max(1))),
            b's' | b'S' | b'[' => Target::Text(length.unit(letter)),
            b'n' => Target::Count(length.integer_size()),
            b'p' => Target::Bytes(size_of::<usize>()),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' => Target::Bytes(length.integer_size()),
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => Target::Bytes(match length {
                Length::Longest => LONG_DOUBLE,
                Length::Long => size_of::<f64>(),
                _ => size_of::<f32>(),
            }),
            _ => return None,
        })
    }

    fn argument(&mut self, position: Option<usize>) -> usize {
        let mut counted = self.first;
        let values = match position {
            Some(index) => {
                (0..index).for_each(|_| _ = counted.step(Class::Integer));
                &mut counted
            }
            None => &mut self.rest,
        };
        let address = values.step(Class::Integer);
        self.stack_words = self.stack_words.max(values.stack_words_since(&self.first));
        address
    }
}

impl Iterator for Stores {
    /// `None` for a conversion that is not understood.
    type Item = Option<(Target, usize)>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.cursor.pass(b'%') {
            let position = self.cursor.position();
            let mut is_suppressed = false;
            while let Some(flag) = self
                .cursor
                .take_if(|next| matches!(next, b'*' | b'\'' | b'I'))
            {
                is_suppressed |= flag == b'*';
            }
            let width = self.cursor.number();
            match self.target(width) {
                None => return Some(None),
                Some(Target::Bytes(0)) => {}
                Some(_) if is_suppressed => {}
                Some(target) => return Some(Some((target, self.argument(position)))),
            }
        }
        None
    }
}

pub fn prepare(call: &mut Call, format: Arg, unit: Unit, values: Values, gnu: bool) {
    /// A format may name arguments that it never reaches, and the stack may end before them.
    const MOST_STACK_WORDS: usize = 256;
    let (start, first) = (call.arg(format), call.values(format, values));
    if start == 0 || !call.reads_text(start, unit, usize::MAX) {
        return;
    }
    // SAFETY: the format was just tested.
    let stores = || unsafe { Stores::new(start, unit, gnu, first) };
    let mut all = stores();
    let is_known = all.all(|store| store.is_some()) && all.stack_words <= MOST_STACK_WORDS;
    let notes = call.notes();
    (notes.values, notes.comes_back) = (Some(first), true);
    if matches!(values, Values::Variadic) {
        notes.stack_words = is_known.then_some(all.stack_words);
    }
    for (target, argument) in stores().map_while(|store| store.filter(|_| is_known)) {
        let limit = match target {
            Target::Bytes(size) | Target::Count(size) => size,
            Target::Text(_) => usize::MAX,
        };
        // SAFETY: it lies among the registers or within reach on the stack.
        call.may_fill(unsafe { word_at(argument) }, limit);
    }
}

pub fn check(call: &mut Call, format: Arg, unit: Unit, gnu: bool) {
    let (Some(first), Ok(mut left)) =
        (call.notes().values, u32::try_from(call.frame.result as i32))
    else {
        return;
    };
    // SAFETY: `prepare` tested the format.
    let stores = unsafe { Stores::new(call.arg(format), unit, gnu, first) };
    for (target, argument) in stores.map_while(|store| store) {
        if !matches!(target, Target::Count(_)) {
            let Some(fewer) = left.checked_sub(1) else {
                break;
            };
            left = fewer;
        }
        // SAFETY: the function has fetched the same argument.
        let pointer = unsafe { word_at(argument) };
        match target {
            Target::Bytes(size) | Target::Count(size) => _ = call.writes(pointer, size),
            Target::Text(unit) => _ = call.has_written_text(pointer, unit, usize::MAX),
        }
    }
}
