//! Proves that the bytes between two objects hold nothing.

use std::ops::Range;

use weavec_arch::Address;

use super::objects::Object;
use super::references::References;
use crate::program::{Program, size};

/// How far linkers round up a section's end.
const END_ALIGNMENT: u64 = 8;

/// A kernel may use smaller pages than the file allows for, and maps nothing past the last one.
const SMALLEST_PAGE: u64 = 4096;

pub fn find(program: &Program, objects: &[Object], references: &References) -> Vec<Range<Address>> {
    if !program.data.names_locals || !references.are_complete {
        return Vec::new();
    }
    let gaps = (objects.iter().enumerate())
        .filter(|(_, object)| object.is_bounded())
        .filter_map(|(index, object)| gap_after(program, object, objects.get(index + 1)));
    gaps.filter(|gap| is_unused(program, gap, references))
        .collect()
}

/// The bytes after an object, if alignment explains them.
fn gap_after(program: &Program, object: &Object, next: Option<&Object>) -> Option<Range<Address>> {
    let (start, section) = (object.range.end, object.section);
    let rounded = start.align_up(END_ALIGNMENT);
    let ends_section = section.range.end <= rounded;
    let end = match next {
        Some(next) if next.section.range == section.range => {
            (start.align_up(next.alignment()) == next.range.start).then_some(next.range.start)?
        }
        _ if ends_section && section.has_slack => section.range.end.align_up(SMALLEST_PAGE),
        Some(next) if ends_section && next.range.start == next.section.range.start => {
            let aligned = rounded.align_up(next.section.alignment);
            let is_writable = !program.constant.contains(start);
            (is_writable && next.range.start <= aligned).then_some(next.range.start)?
        }
        _ => return None,
    };
    Some(start..end)
}

fn is_unused(program: &Program, gap: &Range<Address>, references: &References) -> bool {
    let mut contents = (program.segments.from(gap.start).iter()).take(size(gap) as usize);
    // Constants need have no name, but a compiler names every variable.
    let has_only_names = !program.constant.contains(gap.start);
    contents.all(|&byte| byte == 0)
        && program.data.relocated.within(gap.clone()).is_empty()
        && program.data.markers.within(gap.clone()).is_empty()
        && program.debug.variables_in(gap.clone()).is_empty()
        && (references.to(gap.clone())).all(|it| has_only_names && it.is_described)
}
