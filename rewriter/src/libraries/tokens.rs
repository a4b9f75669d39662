//! `$ORIGIN` and its kin, and keeping them true for a file that is written to another folder.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use weavec_loader::paths::{self, ORIGIN};

use super::{LinkChanges, Links, SearchPath};
use crate::error::{Error, Result};

pub fn expand(text: &OsStr, values: &[(&str, &OsStr)]) -> OsString {
    let values = Vec::from_iter(values.iter().map(|(name, value)| (*name, value.as_bytes())));
    OsString::from_vec(paths::expand(text.as_bytes(), &values))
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
        former_origin: links.opens_by_origin.then(|| old.into()),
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
