//! What `printf` touches. Past a conversion that is not understood, nothing is assumed.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Class, Cursor, Length, word_at};
use crate::guards::bounds::{self, UNBOUNDED};
use crate::guards::call::Call;
use crate::guards::glance;
use crate::guards::table::stdio;
use crate::guards::text::Unit;
use crate::guards::uses::{Arg, Values};
use crate::guards::va_list::VaList;
use crate::report::system::keeping_errno;
use crate::stack;

/// The characters to which the program has given a meaning of its own.
static REGISTERED: [AtomicBool; 256] = [const { AtomicBool::new(false) }; _];

pub fn register(character: u32) {
    if let Some(flag) = REGISTERED.get(character as usize) {
        flag.store(true, Relaxed);
    }
}

/// Where a width, a precision or the value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Absent,
    Literal(usize),
    Next,
    Index(usize),
}

struct Conversion {
    width: Source,
    precision: Source,
    value: Source,
    class: Class,
    length: Length,
    letter: u8,
    /// It may use the locale's digits or separators.
    is_localised: bool,
}

impl Conversion {
    /// Reads what follows a `%`.
    #[inline(always)]
    fn parse(cursor: &mut Cursor) -> Option<Self> {
        let argument = |cursor: &mut Cursor| cursor.position().map_or(Source::Next, Source::Index);
        let amount = |cursor: &mut Cursor| match cursor.skip(b'*') {
            true => Some(argument(cursor)),
            false => cursor.number().map(Source::Literal),
        };
        let is_registered = |character: u8| REGISTERED[usize::from(character)].load(Relaxed);

        let (mut value, mut width, mut precision) = (Source::Next, Source::Absent, Source::Absent);
        let mut is_localised = false;
        // Most have nothing before their length or letter.
        if !cursor.peek().is_ascii_lowercase() {
            value = argument(cursor);
            while let Some(flag) = cursor
                .take_if(|next| matches!(next, b' ' | b'+' | b'-' | b'#' | b'0' | b'\'' | b'I'))
            {
                is_localised |= matches!(flag, b'\'' | b'I');
            }
            width = amount(cursor).unwrap_or(Source::Absent);
            if cursor.skip(b'.') {
                precision = amount(cursor).unwrap_or(Source::Literal(0));
            }
        }
        let modifier = cursor.peek();
        let length = cursor.length();
        let letter = cursor
            .take()
            .filter(|&letter| !is_registered(letter) && !is_registered(modifier))?;
        let mut class = Class::Integer;
        match letter {
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B' | b'p' => {}
            b'c' | b'C' | b's' | b'S' | b'n' => {}
            b'%' | b'm' => value = Source::Absent,
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => match (length, modifier) {
                (Length::Longest, b'L') => class = Class::LongDouble,
                // glibc's two parsers disagree about `%llf`.
                (Length::Longest, _) => return None,
                _ => class = Class::Double,
            },
            _ => return None,
        }
        Some(Self {
            width,
            precision,
            value,
            class,
            length,
            letter,
            is_localised,
        })
    }

    /// The most bytes that it gives, before width and precision, if that is easily known.
    fn most_digits(&self) -> usize {
        match (self.letter, self.length) {
            _ if self.is_localised => UNBOUNDED,
            (b'%', _) | (b'c', Length::Plain) => 1,
            (b'd' | b'i' | b'u' | b'x' | b'X', Length::Char | Length::Short | Length::Plain) => 11,
            (b'd' | b'i' | b'u' | b'x' | b'X' | b'o' | b'p', _) => 23,
            (b'e' | b'E' | b'g' | b'G', _) => 20,
            _ => UNBOUNDED,
        }
    }
}

/// The values that follow a format.
struct Arguments {
    format: Cursor,
    first: VaList,
    rest: VaList,
    /// Whether they are named by position, once one has been used.
    are_positional: Option<bool>,
}

impl Arguments {
    /// The argument if it is an integer, or `None` if the format does not say where it is.
    #[inline(always)]
    fn fetch(&mut self, source: Source, class: Class) -> Option<usize> {
        let address = match source {
            Source::Absent => return Some(usize::MAX),
            Source::Literal(number) => return Some(number),
            Source::Next if !*self.are_positional.get_or_insert(false) => self.rest.step(class),
            Source::Index(index) if *self.are_positional.get_or_insert(true) => {
                self.locate(index)?
            }
            _ => return None,
        };
        // SAFETY: the function fetches the same argument.
        Some(unsafe { word_at(address) })
    }

    /// The place of an argument depends on the types of all before it.
    #[cold]
    fn locate(&self, index: usize) -> Option<usize> {
        let (mut values, mut address) = (self.first, 0);
        for earlier in 0..=index {
            address = values.step(self.class_of(Source::Index(earlier))?);
        }
        Some(address)
    }

    fn class_of(&self, source: Source) -> Option<Class> {
        let mut cursor = self.format;
        while cursor.pass(b'%') {
            let conversion = Conversion::parse(&mut cursor)?;
            if conversion.value == source {
                return Some(conversion.class);
            } else if [conversion.width, conversion.precision].contains(&source) {
                return Some(Class::Integer);
            }
        }
        None
    }
}

pub fn check(call: &mut Call, format: Arg, unit: Unit, values: Values) {
    match unit {
        Unit::Byte => walk(call, format, Unit::Byte, values, false),
        Unit::Wide => walk(call, format, Unit::Wide, values, false),
    };
}

/// Output that might not fit is measured first, so that the call stops before the damage.
pub fn check_into(call: &mut Call, format: Arg, values: Values, limit: usize) {
    let buffer = call.arg(0);
    let size = call.notes().object_size;
    // On the stack, poison shows whether a little output fits sooner than unwinding finds the room.
    let is_roomy =
        || !stack::is_near(buffer) && bounds::room(buffer).min(size) >= limit.min(UNBOUNDED);
    if (limit <= size && glance::fits(buffer, limit)) || is_roomy() {
        return check(call, format, Unit::Byte, values);
    }
    let may_overflow = |most: usize| {
        let bytes = most.saturating_add(1).min(limit);
        bytes > size || !bounds::fits(buffer, bytes) && bounds::room(buffer) != UNBOUNDED
    };
    // A conversion of the program's own must not run twice.
    if walk(call, format, Unit::Byte, values, true).is_some_and(may_overflow) {
        let mut list = call.values(format, values);
        let arguments = [0, 0, call.arg(format), list.as_argument()];
        // SAFETY: it reads what the program's call does.
        let length = keeping_errno(|| unsafe { stdio::vsnprintf.call(arguments) }) as i32;
        if let Ok(length) = usize::try_from(length) {
            call.writes_object(buffer, 0, Unit::Byte.extent(length, limit));
        }
    }
}

/// Tests the format and its arguments. If all are understood and good, it gives a limit on the
/// length of the output, which counts strings only if it `measures`.
#[inline(always)]
fn walk(call: &mut Call, format: Arg, unit: Unit, values: Values, measures: bool) -> Option<usize> {
    let (start, first) = (call.arg(format), call.values(format, values));
    let is_variadic = matches!(values, Values::Variadic);
    if is_variadic {
        call.notes().stack_words = None;
    }
    if start == 0 || !call.reads_text(start, unit, usize::MAX) {
        return None;
    }
    // SAFETY: it was just tested.
    let mut cursor = unsafe { Cursor::new(start, unit) };
    let mut arguments = Arguments {
        format: cursor,
        first,
        rest: first,
        are_positional: None,
    };
    let mut most = 0usize;
    while cursor.pass(b'%') {
        let conversion = Conversion::parse(&mut cursor)?;
        let width = arguments.fetch(conversion.width, Class::Integer)? as i32;
        let precision = arguments.fetch(conversion.precision, Class::Integer)? as i32;
        let precision = usize::try_from(precision).ok();
        let value = arguments.fetch(conversion.value, conversion.class)?;
        let own = match conversion.letter {
            b's' | b'S' => string(call, &conversion, unit, value, precision, measures)?,
            b'n' => call
                .writes(value, conversion.length.integer_size())
                .then_some(0)?,
            _ => conversion.most_digits() + precision.unwrap_or(0),
        };
        most = most.saturating_add(own.max(width.unsigned_abs() as usize));
    }
    if is_variadic && arguments.are_positional != Some(true) {
        call.notes().stack_words = Some(arguments.rest.stack_words_since(&first));
    }
    Some(most.saturating_add(cursor.address - start))
}

/// Tests a `%s` or `%ls`, and gives a limit on its output.
#[inline(always)]
fn string(
    call: &mut Call,
    conversion: &Conversion,
    output: Unit,
    string: usize,
    precision: Option<usize>,
    measures: bool,
) -> Option<usize> {
    let unit = match conversion.length {
        // As for `%llf`, glibc's parsers disagree.
        Length::Longest => return None,
        length => length.unit(conversion.letter),
    };
    let limit = match (precision, unit, output) {
        (None, ..) => usize::MAX,
        // The precision counts bytes, of which a wide character may give several.
        (Some(bytes), Unit::Wide, Unit::Byte) => bytes.div_ceil(crate::os::longest_character()),
        (Some(characters), ..) => characters,
    };
    call.reads_text(string, unit, limit).then(|| {
        match measures && unit == Unit::Byte && string != 0 {
            // SAFETY: it was just tested.
            true => unsafe { unit.length(string, limit) },
            false => UNBOUNDED,
        }
    })
}
