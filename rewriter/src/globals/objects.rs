//! Joins symbols and DWARF into objects that do not overlap.

use std::cmp::Reverse;
use std::ops::Range;

use weavec_arch::Address;

use super::data::{Binding, DataSection};
use crate::debug::{Element, Variable};
use crate::program::{Program, size};

pub struct Object<'a> {
    pub range: Range<Address>,
    pub name: &'a str,
    pub section: &'a DataSection,
    pub binding: Binding,
    /// Proven to be one value, which no code indexes.
    pub is_scalar: bool,
    /// If it is known to be an array.
    pub element: Option<Element>,
    /// It follows a marker in its section, so code may walk from it into the next object.
    pub may_be_in_set: bool,
    /// Its type and its symbol leave its size in doubt.
    pub may_be_larger: bool,
}

impl Object<'_> {
    pub fn is_bounded(&self) -> bool {
        !self.may_be_in_set && !self.may_be_larger
    }

    /// The strictest that it may have asked for.
    pub fn alignment(&self) -> u64 {
        1 << (self.range.start.0 | self.section.alignment).trailing_zeros()
    }
}

/// Sorted. Aliases, and symbols that overlap or lie inside others, become one object.
pub fn of<'a>(program: &'a Program) -> Vec<Object<'a>> {
    let data = &program.data;
    let mut symbols = Vec::from_iter(&data.symbols);
    symbols.sort_by_key(|it| (it.range.start, Reverse(it.range.end), it.name.len()));

    let mut objects: Vec<Object> = Vec::new();
    for symbol in symbols {
        let range = symbol.range.clone();
        if let Some(outer) = objects.last_mut().filter(|it| range.start < it.range.end) {
            outer.is_scalar &= range == outer.range;
            outer.binding = outer.binding.max(symbol.binding);
            outer.range.end = outer.range.end.max(range.end);
            continue;
        }
        let mut sections = data.sections.iter();
        let Some(section) = sections.find(|it| it.range.contains(&range.start)) else {
            continue;
        };
        let described = program.debug.variables_in(range.start..range.start + 1);
        let is_scalar = |it: &Variable| {
            (it.kind).is_some_and(|kind| !kind.is_aggregate && kind.size == size(&range))
        };
        let may_be_larger = (described.iter().filter_map(|it| it.kind))
            .any(|kind| kind.size > size(&range) || kind.is_flexible && kind.size == size(&range));
        // The symbol of a function's static variable has a number or the function's name in it.
        let plain_name = described.first().filter(|_| symbol.name.contains('.'));
        objects.push(Object {
            name: plain_name.map_or(&symbol.name, |it| &it.name),
            section,
            element: described.first().and_then(|it| it.kind?.element),
            binding: symbol.binding,
            is_scalar: symbol.is_scalar || !described.is_empty() && described.iter().all(is_scalar),
            may_be_in_set: !(data.markers.within(section.range.start..range.end)).is_empty(),
            may_be_larger,
            range,
        });
    }
    objects
}
