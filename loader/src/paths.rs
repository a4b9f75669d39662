//! Paths that the dynamic loader interprets, and where a guarded file came from.

use alloc::vec::Vec;

/// An ELF dynamic tag that names a string: the folder that `$ORIGIN` stood for in the input.
pub const FORMER_ORIGIN_TAG: u32 = 0x6057_5644;

/// An ELF dynamic tag that names a string: the path of the library that this copy is loaded for.
pub const ORIGINAL_TAG: u32 = 0x6057_5645;

/// An ELF dynamic tag that names a string: the path that a copy in `weavec-run`'s cache seems to have.
pub const STAND_IN_TAG: u32 = 0x6057_5650;

pub const ORIGIN: &str = "ORIGIN";

/// Replaces `$NAME` and `${NAME}` with each name's value.
pub fn expand(text: &[u8], values: &[(&str, &[u8])]) -> Vec<u8> {
    let mut pieces = text.split(|&byte| byte == b'$');
    let mut expanded = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let known =
            (values.iter()).find_map(|&(name, value)| Some((value, after_token(piece, name)?)));
        let (value, rest) = known.unwrap_or((b"$", piece));
        expanded.extend(value.iter().chain(rest));
    }
    expanded
}

fn after_token<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    if let Some(braced) = text.strip_prefix(b"{") {
        return braced.strip_prefix(name.as_bytes())?.strip_prefix(b"}");
    }
    let rest = text.strip_prefix(name.as_bytes())?;
    let goes_on = (rest.first()).is_some_and(|&next| next.is_ascii_alphanumeric() || next == b'_');
    (!goes_on).then_some(rest)
}
