//! `$ORIGIN` and its kin, and keeping them true for a file that is written to another folder.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::elf::{LinkChanges, Links, SearchPath};
use crate::error::{Error, Result};

pub const ORIGIN: &str = "ORIGIN";

/// Replaces `$NAME` and `${NAME}` with each name's value.
pub fn expand(text: &OsStr, values: &[(&str, &OsStr)]) -> OsString {
    let mut pieces = text.as_bytes().split(|&byte| byte == b'$');
    let mut expanded = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let known = (values.iter())
            .find_map(|(name, value)| Some((value.as_bytes(), after_token(piece, name)?)));
        let (value, rest) = known.unwrap_or((b"$", piece));
        expanded.extend([value, rest].concat());
    }
    OsString::from_vec(expanded)
}

fn after_token<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    if let Some(braced) = text.strip_prefix(b"{") {
        return braced.strip_prefix(name.as_bytes())?.strip_prefix(b"}");
    }
    let rest = text.strip_prefix(name.as_bytes())?;
    let goes_on = (rest.first()).is_some_and(|&next| next.is_ascii_alphanumeric() || next == b'_');
    (!goes_on).then_some(rest)
}

pub fn has_origin(text: &OsStr) -> bool {
    expand(text, &[(ORIGIN, OsStr::new(""))]) != text
}

pub fn split<'a>(list: &'a OsStr, separators: &'a [u8]) -> impl Iterator<Item = &'a OsStr> {
    let entries = list.as_bytes().split(|byte| separators.contains(byte));
    // An empty entry is the working folder, but an empty list has no entries.
    entries.filter(|_| !list.is_empty()).map(OsStr::from_bytes)
}

/// The changes that let a file from the folder `old` find the same libraries from `new`.
///
/// What lies beside the new file comes first, so that guarded copies put there are used.
pub fn after_move(links: &Links, old: &Path, new: &Path) -> Result<LinkChanges> {
    let from = |folder: &Path, text: &OsStr| expand(text, &[(ORIGIN, folder.as_os_str())]);
    let extend = |list: &OsStr| {
        if old.as_os_str().as_bytes().contains(&b':') {
            return Err(Error::unsupported(
                "it finds libraries through $ORIGIN, and a search path cannot name its folder, which has a colon in its name",
            ));
        }
        let entries = split(list, b":").flat_map(|entry| {
            let former = has_origin(entry).then(|| from(old, entry));
            [entry.to_owned()].into_iter().chain(former)
        });
        Ok(Vec::from_iter(entries).join(OsStr::new(":")))
    };
    let is_lost = |name: &&OsString| has_origin(name) && !Path::new(&from(new, name)).is_file();
    Ok(LinkChanges {
        renamed: (links.needed.iter().filter(is_lost))
            .map(|name| (name.clone(), from(old, name)))
            .collect(),
        search_path: match &links.search_path {
            Some(SearchPath::Rpath(list)) if has_origin(list) => {
                Some(SearchPath::Rpath(extend(list)?))
            }
            Some(SearchPath::Runpath(list)) if has_origin(list) => {
                Some(SearchPath::Runpath(extend(list)?))
            }
            _ => None,
        },
        ..LinkChanges::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_tokens_expand() {
        let values = [(ORIGIN, OsStr::new("/o")), ("LIB", OsStr::new("$ORIGIN"))];
        for (text, expected) in [
            ("$ORIGIN/../x", "/o/../x"),
            ("a${ORIGIN}b$ORIGIN-c", "a/ob/o-c"),
            (
                "$ORIGINAL/$ORIGIN_/${ORIGIN/$",
                "$ORIGINAL/$ORIGIN_/${ORIGIN/$",
            ),
            ("$$LIB", "$$ORIGIN"),
        ] {
            assert_eq!(expand(text.as_ref(), &values), expected);
        }
    }

    #[test]
    fn each_relative_folder_is_followed_by_its_old_place() {
        let links = Links {
            search_path: Some(SearchPath::Runpath("$ORIGIN/$LIB:/opt::${ORIGIN}".into())),
            ..Links::default()
        };
        let changes = after_move(&links, "/old".as_ref(), "/new".as_ref()).unwrap();
        let expected = "$ORIGIN/$LIB:/old/$LIB:/opt::${ORIGIN}:/old";
        assert_eq!(
            changes.search_path,
            Some(SearchPath::Runpath(expected.into()))
        );
    }
}
