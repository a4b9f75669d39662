//! Follows references between entries, across units and into the supplementary file.

use std::collections::HashMap;
use std::sync::OnceLock;

use gimli::{
    AttributeValue, DebugInfoOffset, DebugTypeSignature, DwAt, Dwarf, Unit, UnitHeader, UnitOffset,
    UnitRef, UnitType,
};

use super::{Entry, Reader};

/// More links than any compiler chains together. Damaged entries may form a cycle.
pub const LONGEST_CHAIN: usize = 32;

/// Where an entry lies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub unit: usize,
    pub offset: UnitOffset,
}

struct LazyUnit<'a> {
    dwarf: &'a Dwarf<Reader<'a>>,
    header: UnitHeader<Reader<'a>>,
    parsed: OnceLock<Option<Box<Unit<Reader<'a>>>>>,
}

pub struct Units<'a> {
    /// The file's own, then the supplementary file's, then DWARF 4's type units.
    all: Vec<LazyUnit<'a>>,
    own: std::ops::Range<usize>,
    shared: std::ops::Range<usize>,
    by_signature: HashMap<DebugTypeSignature, Place>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: &'a Dwarf<Reader<'a>>) -> Self {
        let lazy = |dwarf, header| LazyUnit {
            dwarf,
            header,
            parsed: OnceLock::new(),
        };
        let units_of = |dwarf: &'a Dwarf<Reader<'a>>| {
            let mut headers = dwarf.units();
            std::iter::from_fn(move || Some(lazy(dwarf, headers.next().ok()??)))
        };
        let mut all = Vec::from_iter(units_of(dwarf));
        let own = 0..all.len();
        all.extend(dwarf.sup().into_iter().flat_map(units_of));
        let shared = own.end..all.len();
        let mut types = dwarf.type_units();
        all.extend(std::iter::from_fn(|| {
            Some(lazy(dwarf, types.next().ok()??))
        }));

        let signatures =
            (all.iter().enumerate()).filter_map(|(unit, it)| match it.header.type_() {
                UnitType::Type {
                    type_signature,
                    type_offset: offset,
                } => Some((type_signature, Place { unit, offset })),
                _ => None,
            });
        Self {
            by_signature: signatures.collect(),
            all,
            own,
            shared,
        }
    }

    pub fn own(&self) -> std::ops::Range<usize> {
        self.own.clone()
    }

    pub fn get(&self, unit: usize) -> Option<UnitRef<'_, Reader<'a>>> {
        let lazy = &self.all[unit];
        let parse = || lazy.dwarf.unit(lazy.header).ok().map(Box::new);
        Some(
            lazy.parsed
                .get_or_init(parse)
                .as_ref()?
                .unit_ref(lazy.dwarf),
        )
    }

    pub fn entry(&self, place: Place) -> Option<Entry<'a>> {
        self.get(place.unit)?.entry(place.offset).ok()
    }

    pub fn children(&self, place: Place) -> Option<Vec<Entry<'a>>> {
        let unit = self.get(place.unit)?;
        let mut tree = unit.entries_tree(Some(place.offset)).ok()?;
        let mut nodes = tree.root().ok()?.children();
        let mut children = Vec::new();
        while let Some(node) = nodes.next().ok()? {
            children.push(node.entry().clone());
        }
        Some(children)
    }

    /// What a reference that stands in `unit` leads to.
    pub fn follow(&self, unit: usize, reference: AttributeValue<Reader<'a>>) -> Option<Place> {
        match reference {
            AttributeValue::UnitRef(offset) => Some(Place { unit, offset }),
            AttributeValue::DebugInfoRef(offset) if !self.shared.contains(&unit) => {
                self.find(self.own(), offset)
            }
            AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset) => {
                self.find(self.shared.clone(), offset)
            }
            AttributeValue::DebugTypesRef(signature) => self.by_signature.get(&signature).copied(),
            _ => None,
        }
    }

    fn find(&self, among: std::ops::Range<usize>, offset: DebugInfoOffset) -> Option<Place> {
        let before = self.all[among.clone()].partition_point(|it| it.header.offset().0 <= offset.0);
        let unit = among.start + before.checked_sub(1)?;
        let offset = offset.to_unit_offset(&self.all[unit].header)?;
        Some(Place { unit, offset })
    }

    /// An attribute of the entry, or of the one that it is an instance or definition of, with the
    /// unit in which it stands.
    pub fn inherited(
        &self,
        mut unit: usize,
        entry: &Entry<'a>,
        name: DwAt,
    ) -> Option<(usize, AttributeValue<Reader<'a>>)> {
        let mut entry = std::borrow::Cow::Borrowed(entry);
        for _ in 0..LONGEST_CHAIN {
            if let Some(value) = entry.attr_value(name) {
                return Some((unit, value));
            }
            let link = (entry.attr_value(gimli::DW_AT_abstract_origin))
                .or_else(|| entry.attr_value(gimli::DW_AT_specification))?;
            let place = self.follow(unit, link)?;
            (unit, entry) = (place.unit, std::borrow::Cow::Owned(self.entry(place)?));
        }
        None
    }

    pub fn text(&self, unit: usize, entry: &Entry<'a>, name: DwAt) -> Option<String> {
        let (unit, value) = self.inherited(unit, entry, name)?;
        let text = self.get(unit)?.attr_string(value).ok()?;
        Some(text.to_string_lossy().into_owned())
    }
}
