//! Writes the tables that tell the runtime of an image's globals.

use weavec_loader::descriptor::{Descriptor, flags};
use weavec_loader::globals::{Global, MirroredAccess};
use zerocopy::IntoBytes;

use super::link::{Section, span};
use crate::globals::Globals;

/// Appends the tables to `constants`.
pub fn describe(globals: &Globals, constants: &mut Section, descriptor: &mut Descriptor) {
    let mut names = Vec::new();
    let table = Vec::from_iter(globals.bounded.iter().map(|(extent, name)| {
        let name_start = names.len() as u32;
        names.extend(name.bytes());
        Global {
            extent: span(extent),
            name_start,
            name_end: names.len() as u32,
        }
    }));
    let redzones = Vec::from_iter(globals.redzones.iter().map(span));
    let mirrored = Vec::from_iter(globals.mirrored.iter().map(|site| MirroredAccess {
        instruction: site.instruction.0,
        bounds: span(&site.bounds),
        shift: site.shift,
    }));
    constants.pad_to_word();
    descriptor.globals = span(&constants.append(table.as_bytes()));
    descriptor.global_redzones = span(&constants.append(redzones.as_bytes()));
    descriptor.mirrored_accesses = span(&constants.append(mirrored.as_bytes()));
    descriptor.global_names = span(&constants.append(&names));
    if globals.scans_data {
        descriptor.flags |= flags::SCANS_DATA;
    }
}
