//! Rebuilds the trie of exported names. Its numbers vary in length, so none can change in place.

use std::ops::Range;

use object::macho::{self, LinkeditDataCommand};
use object::read::macho::ExportData;
use weavec_arch::Address;

use super::{File, LE, push_number};
use crate::error::{Error, Result};

/// A name, and what the trie says of it.
type Export = (Vec<u8>, Vec<u8>);

/// `moved` gives the new distance from the header of what was at an address.
pub fn rebuild(file: &File, moved: impl Fn(Address) -> u64) -> Result<Vec<u8>> {
    const DAMAGED: Error = Error::Damaged("its exported names cannot be read");
    let separate = file.command::<LinkeditDataCommand<_>>(&[macho::LC_DYLD_EXPORTS_TRIE])?;
    let trie = match (separate, file.dyld_info()?) {
        (Some(command), _) => command.exports_trie(LE, file.data),
        (None, Some(info)) => info.exports_trie(LE, file.data),
        (None, None) => return Ok(Vec::new()),
    };
    let mut exports = Vec::new();
    for symbol in trie.or(Err(DAMAGED))? {
        let (symbol, mut record) = (symbol.or(Err(DAMAGED))?, Vec::new());
        let is_absolute = symbol.flags().kind() == macho::EXPORT_SYMBOL_FLAGS_KIND_ABSOLUTE;
        // The name at offset zero is the header's own.
        let place = |offset| {
            if is_absolute || offset == 0 {
                offset
            } else {
                moved(file.base + offset)
            }
        };
        push_number(&mut record, symbol.flags().0);
        match *symbol.data() {
            ExportData::Regular { address } => push_number(&mut record, place(address)),
            ExportData::StubAndResolver {
                stub_address,
                resolver_address,
            } => {
                push_number(&mut record, place(stub_address));
                push_number(&mut record, place(resolver_address));
            }
            ExportData::Reexport {
                dylib_ordinal,
                import_name,
            } => {
                push_number(&mut record, dylib_ordinal);
                record.extend(import_name.iter().chain(&[0]));
            }
        }
        exports.push((symbol.into_name(), record));
        // Nodes that are shared could name without end.
        if exports.len() > file.data.len() / 4 {
            return Err(DAMAGED);
        }
    }
    exports.sort();
    exports.dedup_by(|next, kept| next.0 == kept.0);
    Ok(write(&exports))
}

struct Node<'a> {
    record: &'a [u8],
    /// Each one's text, and the node that it leads to.
    edges: Vec<(&'a [u8], usize)>,
}

/// Parents come before their children. `exports` are sorted, and no two have one name.
fn nodes(exports: &[Export]) -> Vec<Node<'_>> {
    // For each node, the exports under it and how much of their names leads to it.
    let mut found: Vec<(Range<usize>, usize)> = vec![(0..exports.len(), 0)];
    let mut nodes = Vec::new();
    while let Some((mut range, depth)) = found.get(nodes.len()).cloned() {
        let own = exports[range.clone()]
            .first()
            .filter(|it| it.0.len() == depth);
        range.start += usize::from(own.is_some());
        let mut edges = Vec::new();
        for group in exports[range.clone()].chunk_by(|left, right| left.0[depth] == right.0[depth])
        {
            let (first, last) = (&group[0].0[depth..], &group[group.len() - 1].0[depth..]);
            let shared = first
                .iter()
                .zip(last)
                .take_while(|(left, right)| left == right)
                .count();
            edges.push((&first[..shared], found.len()));
            found.push((range.start..range.start + group.len(), depth + shared));
            range.start += group.len();
        }
        let record = own.map_or(&[][..], |it| &it.1);
        nodes.push(Node { record, edges });
    }
    nodes
}

fn write(exports: &[Export]) -> Vec<u8> {
    if exports.is_empty() {
        return Vec::new();
    }
    let nodes = nodes(exports);
    let mut offsets = vec![0; nodes.len()];
    // Offsets only grow, so they settle.
    loop {
        let (mut trie, mut is_settled) = (Vec::new(), true);
        for (index, node) in nodes.iter().enumerate() {
            is_settled &= std::mem::replace(&mut offsets[index], trie.len()) == trie.len();
            push_number(&mut trie, node.record.len() as u64);
            trie.extend(node.record);
            trie.push(node.edges.len() as u8);
            for &(text, child) in &node.edges {
                trie.extend(text.iter().chain(&[0]));
                push_number(&mut trie, offsets[child] as u64);
            }
        }
        if is_settled {
            return trie;
        }
    }
}
