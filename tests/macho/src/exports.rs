//! The trie of exported names.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use crate::bytes::{Cursor, part};
use crate::file::{File, lc};

const KIND: u64 = 0x3;
const ABSOLUTE: u64 = 0x2;
const REEXPORT: u64 = 0x8;
const RESOLVER: u64 = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition<'a> {
    /// At a link-time address.
    Local(u64),
    Absolute(u64),
    /// The link-time addresses of a stub, and of the function that chooses its target.
    Resolved(u64, u64),
    /// A library's ordinal, and the name there if it differs.
    Elsewhere(u64, &'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Export<'a> {
    pub flags: u64,
    pub definition: Definition<'a>,
}

pub fn read<'a>(file: &File<'a>) -> Result<BTreeMap<String, Export<'a>>> {
    let trie = match file.table(lc::EXPORTS_TRIE)? {
        [] => file.dyld_info(4)?,
        trie => trie,
    };
    walk(trie, file.base()).context("in the exports")
}

fn walk(trie: &[u8], base: u64) -> Result<BTreeMap<String, Export<'_>>> {
    let (mut exports, mut seen) = (BTreeMap::new(), BTreeSet::new());
    let mut pending = Vec::from_iter((!trie.is_empty()).then_some((0, String::new())));
    while let Some((offset, name)) = pending.pop() {
        ensure!(seen.insert(offset), "the trie has a cycle");
        let mut node = Cursor::at(trie, offset)?;
        let size = node.uleb()?;
        let (payload, mut edges) = (part(node.0, 0, size)?, Cursor::at(node.0, size)?);
        // A lookup follows the first edge that matches, and never comes back.
        let mut initials = BTreeSet::new();
        for _ in 0..edges.u8()? {
            let label = edges.text()?;
            ensure!(
                initials.insert(label.bytes().next()),
                "two edges start alike"
            );
            pending.push((edges.uleb()?, format!("{name}{label}")));
        }
        if size != 0 {
            exports.insert(name, read_export(Cursor(payload), base)?);
        }
    }
    Ok(exports)
}

fn read_export(mut payload: Cursor<'_>, base: u64) -> Result<Export<'_>> {
    let (flags, value) = (payload.uleb()?, payload.uleb()?);
    let address = |offset| base.wrapping_add(offset);
    let definition = match flags {
        _ if flags & KIND == KIND || flags >> 6 != 0 => bail!("unknown flags {flags:#x}"),
        _ if flags & REEXPORT != 0 => Definition::Elsewhere(value, payload.text()?),
        _ if flags & RESOLVER != 0 => {
            Definition::Resolved(address(value), address(payload.uleb()?))
        }
        _ if flags & KIND == ABSOLUTE => Definition::Absolute(value),
        _ => Definition::Local(address(value)),
    };
    Ok(Export { flags, definition })
}
