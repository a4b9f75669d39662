//! The sizes of types.

use std::collections::HashMap;

use gimli::constants::*;

use super::Entry;
use super::units::{LONGEST_CHAIN, Place, Units};

#[derive(Clone, Copy)]
pub struct Type {
    pub size: u64,
    pub is_aggregate: bool,
    /// It is, or ends in, an array of no stated length, so an object may be larger than `size`.
    pub is_flexible: bool,
    /// `None` unless it is an array.
    pub element: Option<Element>,
}

/// What an array's first index steps over.
#[derive(Clone, Copy)]
pub struct Element {
    pub size: u64,
    pub is_aggregate: bool,
}

pub struct Types<'u, 'a> {
    units: &'u Units<'a>,
    known: HashMap<Place, Option<Type>>,
}

impl<'u, 'a> Types<'u, 'a> {
    pub fn new(units: &'u Units<'a>) -> Self {
        let known = HashMap::new();
        Self { units, known }
    }

    /// The type of a variable. `None` if its size is not a known constant.
    pub fn of(&mut self, unit: usize, variable: &Entry<'a>) -> Option<Type> {
        self.named_by(unit, variable, DW_AT_type, 0)
    }

    fn named_by(&mut self, unit: usize, entry: &Entry<'a>, by: DwAt, depth: usize) -> Option<Type> {
        let (unit, reference) = self.units.inherited(unit, entry, by)?;
        let place = self.units.follow(unit, reference)?;
        if let Some(&known) = self.known.get(&place) {
            return known;
        }
        let found = (depth < LONGEST_CHAIN).then(|| self.measure(place, depth + 1))?;
        self.known.insert(place, found);
        found
    }

    fn measure(&mut self, place: Place, depth: usize) -> Option<Type> {
        let (unit, entry) = (place.unit, self.units.entry(place)?);
        if entry.has_attr(DW_AT_signature) {
            return self.named_by(unit, &entry, DW_AT_signature, depth);
        }
        let stated = (entry.attr(DW_AT_byte_size)).and_then(|it| it.udata_value());
        let scalar = |size| Type {
            size,
            is_aggregate: false,
            is_flexible: false,
            element: None,
        };
        #[allow(non_upper_case_globals, reason = "DWARF's own names")]
        match entry.tag() {
            DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type => {
                self.named_by(unit, &entry, DW_AT_type, depth)
            }
            // An atomic structure may be padded.
            DW_TAG_atomic_type => (self.named_by(unit, &entry, DW_AT_type, depth))
                .filter(|inner| inner.size.is_power_of_two()),
            DW_TAG_base_type | DW_TAG_enumeration_type | DW_TAG_ptr_to_member_type => {
                stated.map(scalar)
            }
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {
                Some(scalar(self.units.get(unit)?.header.address_size().into()))
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => {
                let is_field =
                    |it: &&Entry| it.tag() == DW_TAG_member && !it.has_attr(DW_AT_declaration);
                let size = stated?;
                let members = self.units.children(place)?;
                let last = (members.iter().rfind(is_field))
                    .and_then(|last| self.named_by(unit, last, DW_AT_type, depth));
                Some(Type {
                    size,
                    is_aggregate: true,
                    is_flexible: last.is_some_and(|last| last.is_flexible),
                    element: None,
                })
            }
            DW_TAG_array_type if !entry.has_attr(DW_AT_byte_stride) => {
                let element = self.named_by(unit, &entry, DW_AT_type, depth)?;
                let dimensions = self.units.children(place).filter(|it| !it.is_empty())?;
                let times = |size: u64, dimension| size.checked_mul(length(dimension)?);
                let row = dimensions[1..].iter().try_fold(element.size, times)?;
                let size = times(row, &dimensions[0])?;
                Some(Type {
                    size: stated.unwrap_or(size),
                    is_aggregate: true,
                    is_flexible: size == 0,
                    element: Some(Element {
                        size: row,
                        is_aggregate: element.is_aggregate,
                    }),
                })
            }
            _ => None,
        }
    }
}

/// Zero where none is stated, and `None` where it is computed at run time.
fn length(dimension: &Entry) -> Option<u64> {
    let starts_at_zero =
        (dimension.attr(DW_AT_lower_bound)).is_none_or(|it| it.udata_value() == Some(0));
    if dimension.tag() != DW_TAG_subrange_type || !starts_at_zero {
        return None;
    }
    match (
        dimension.attr(DW_AT_count),
        dimension.attr(DW_AT_upper_bound),
    ) {
        (Some(count), _) => count.udata_value(),
        (None, Some(last)) => Some(last.udata_value()?.wrapping_add(1)),
        (None, None) => Some(0),
    }
}
