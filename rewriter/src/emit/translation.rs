//! Builds the table that takes an original address to its copy at run time, in the form that
//! [`weavec_arch::translation`] describes.

use std::collections::BTreeMap;
use std::ops::Range;

use weavec_arch::translation::PAGE_SIZE;
use weavec_arch::{Address, Routine};

use super::layout::Layout;
use crate::program::size;

struct Leaf {
    base: Address,
    entries: [u16; PAGE_SIZE],
}

pub fn build(layout: &Layout, code: &Range<Address>) -> Vec<u8> {
    if layout
        .routine_address(|routine| matches!(routine, Routine::Translator { .. }))
        .is_none()
    {
        return Vec::new();
    }
    let mut leaves = BTreeMap::new();
    for (copy, placement) in layout
        .copies
        .iter()
        .zip(&layout.placements)
        .filter(|(copy, _)| copy.is_translated)
    {
        for place in &copy.places {
            let original =
                (layout.original_start(copy) - code.start) as usize + place.original as usize;
            let address = placement.start + place.offset.into();
            // Copies are in the order of their originals, so the first in a page is its lowest.
            let leaf = leaves.entry(original / PAGE_SIZE).or_insert_with(|| Leaf {
                base: address.offset(-1),
                entries: [0; PAGE_SIZE],
            });
            let entry = (address - leaf.base) << 1 | i64::from(place.has_scratch);
            leaf.entries[original % PAGE_SIZE] = entry.try_into().unwrap_or(0);
        }
    }
    let mut table = vec![0; (size(code) as usize).div_ceil(PAGE_SIZE) * 4];
    for (page, leaf) in leaves {
        let offset = table.len() as u32;
        table[page * 4..][..4].copy_from_slice(&offset.to_le_bytes());
        table.extend(
            ((leaf.base - (layout.translation_table + offset.into())) as i32).to_le_bytes(),
        );
        table.extend(leaf.entries.iter().flat_map(|entry| entry.to_le_bytes()));
    }
    table
}
