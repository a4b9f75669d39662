//! Keeps text from a file or a user from acting on a terminal.

use core::fmt::{self, Display, Formatter, Write};

/// Shows text with its control characters escaped.
pub struct Printable<'a>(pub &'a str);

/// Whether a character moves the cursor, starts a command, or reorders the text around it.
pub(crate) fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

impl Display for Printable<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|it| match is_control(it) {
            true => write!(out, "{}", it.escape_default()),
            false => out.write_char(it),
        })
    }
}
