//! Writes the frames' descriptions in the form of [`weavec_loader::frames`].

use std::collections::HashMap;
use std::ops::Range;

use weavec_loader::descriptor::Span;
use weavec_loader::frames::{FrameLayout, NO_NAME, Region};

use super::Description;

#[derive(Default)]
pub struct FrameTables<'a> {
    pub layouts: Vec<FrameLayout>,
    pub regions: Vec<Region>,
    pub names: Vec<u8>,
    name_offsets: HashMap<&'a str, u32>,
}

impl<'a> FrameTables<'a> {
    /// `code` is in offsets of the guarded code, and follows that of the last call.
    pub fn add(&mut self, code: Range<u32>, description: &'a Description) {
        let regions_start = self.regions.len() as u32;
        let region = |place: &Range<i64>, name, function, scope| Region {
            offset: place.start as i32,
            size: (place.end - place.start) as u32,
            name,
            function,
            scope,
        };
        self.regions.extend(
            description
                .redzones
                .iter()
                .map(|zone| region(zone, NO_NAME, NO_NAME, Span::default())),
        );
        for variable in &description.variables {
            let (name, function) = (self.name(&variable.name), self.name(&description.function));
            let scopes = variable.scope.iter().map(|scope| Span {
                start: scope.start.0,
                end: scope.end.0,
            });
            self.regions
                .extend(scopes.map(|scope| region(&variable.place, name, function, scope)));
        }
        self.layouts.push(FrameLayout {
            code_start: code.start,
            code_end: code.end,
            regions_start,
            regions_end: self.regions.len() as u32,
            allocations: description.allocations.unwrap_or(0) as i32,
        });
    }

    pub fn has_variables(&self) -> bool {
        !self.names.is_empty()
    }

    fn name(&mut self, name: &'a str) -> u32 {
        *self.name_offsets.entry(name).or_insert_with(|| {
            let offset = self.names.len() as u32;
            self.names.extend(name.bytes().chain([0]));
            offset
        })
    }
}
