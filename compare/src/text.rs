//! Keeps text that came from a program from acting on a terminal or a page.

/// Spells out the characters that move the cursor or reorder a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || sets_direction {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// One line of text, for an element of HTML or SVG.
pub fn markup(text: &str) -> String {
    html_escape::encode_text(&printable(text)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_but_text_gets_through() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
        assert_eq!(markup("<b>&\0"), r"&lt;b&gt;&amp;\u{0}");
    }
}
