//! The words in which the table says what a function touches.

use super::text::Unit;
use crate::report::Kind;

/// An argument's position, from 0.
pub type Arg = u8;

/// A length in bytes, or for text in characters.
#[derive(Clone, Copy)]
pub enum Len {
    Fixed(u16),
    /// A `size_t` argument.
    Size(Arg),
    /// A `size_t` argument that counts items of this size.
    Items(Arg, u8),
    /// An `int` argument that counts items of this size.
    IntItems(Arg, u8),
    Product(Arg, Arg),
    Unlimited,
}

impl Len {
    pub const fn of<T>() -> Self {
        Self::Fixed(size_of::<T>() as u16)
    }
}

/// Where the arguments of a format are.
#[derive(Clone, Copy)]
pub enum Values {
    /// They follow the format.
    Variadic,
    /// A `va_list` follows the format.
    List,
}

#[derive(Clone, Copy)]
pub enum Case {
    Exact,
    Ignored,
}

/// What, in argument 1, ends a search before the terminator.
#[derive(Clone, Copy)]
pub enum Stop {
    Character,
    AnyOf,
    NoneOf,
    Substring,
}

/// One thing that a function does with memory. A null pointer always passes.
#[derive(Clone, Copy)]
#[cfg_attr(target_os = "macos", expect(dead_code, reason = "only glibc has some"))]
pub enum Use {
    // Tested before the call.
    Reads(Arg, Len),
    Writes(Arg, Len),
    /// Reads, if argument 0 is an open descriptor.
    Sends(Arg, Len),
    /// Reads a string and its terminator.
    Text(Arg, Unit),
    /// The same, but no more than so many characters.
    TextUpTo(Arg, Unit, Len),
    /// Copies as `memccpy` does.
    CopiesUntil,
    /// The ranges at arguments 0 and 1 are the same or apart.
    Apart(Kind, Len),
    /// Copies the string at argument 1 to argument 0, and pads it to the limit, if any.
    Copies(Kind, Unit, Len),
    /// Appends the string at argument 1 to the one at argument 0.
    Appends(Kind, Unit, Len),
    /// Copies or appends as `strlcpy` and `strlcat` do.
    Truncates {
        appends: bool,
    },
    /// Reads the strings at arguments 0 and 1 up to their first difference.
    Compares(Unit, Case, Len),
    /// Reads argument 0 as `atoi` does.
    ParsesDecimal,
    /// Reads argument 0 as `atof` does.
    ParsesFloat,
    /// The compiler's size for the destination, in these units. It precedes the write.
    ObjectSize(Arg, Unit),
    /// Follows the `printf` format in this argument.
    Prints(Arg, Unit, Values),
    /// The same, and writes the output to argument 0, up to a limit.
    PrintsInto(Arg, Values, Len),
    /// Gives the character in argument 0 a meaning of the program's own in `printf` formats.
    RegistersConversion,
    /// The same for the wide string in argument 0.
    RegistersModifier,

    // Tested after the call, whose result gives the extent.
    /// Reads the string at argument 0 through the match that it returns, or else all of it.
    FindsInText(Unit, Stop),
    /// Reads argument 0 up to the item that it returns, or else this many bytes.
    FindsInMemory(Unit, Len),
    /// Reads backwards, as `memrchr` does.
    FindsFromEnd,
    /// Reads the string at argument 0 up to the index that it returns.
    Spans(Unit, Stop),
    /// Reads argument 0 up to the character that it stores through argument 1.
    Parses(Unit),
    /// Writes as many bytes as it returns, up to a limit.
    Receives(Arg, Len),
    /// The same, unless the flags in the last argument discard the data.
    ReceivesMessage(Arg, Len, Arg),
    /// Writes a line to the buffer that argument 0 points to, as `getline` does.
    ReceivesLine,
    /// Writes as many items as the `int` that it returns.
    ReceivesItems(Arg, u8, Len),
    /// Writes argument 0 with as many items of this argument's size as it returns.
    ReceivesRecords(Arg),
    /// Writes as many characters as it returns and a terminator, up to a limit.
    Produces(Arg, Unit, Len),
    /// Writes a string if it returns the buffer.
    ReturnsText(Arg, Unit),
    /// Writes a string, up to a limit, if it returns 0.
    StoresText(Arg, Len),
    /// Writes the first argument, for a length that is given and returned through the second.
    StoresSized(Arg, Arg),
    /// Moves as many bytes as it returns through the `iovec`s in arguments 1 and 2.
    Vectors {
        store: bool,
    },
    /// The same through the `msghdr` in argument 1.
    Message {
        store: bool,
    },
    /// Follows the `scanf` format in this argument. With `gnu`, `%as` allocates.
    Scans {
        format: Arg,
        unit: Unit,
        values: Values,
        gnu: bool,
    },
}
