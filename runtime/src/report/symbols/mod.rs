//! Turns return addresses into original addresses, functions and source lines.

#[cfg_attr(target_os = "linux", path = "elf.rs")]
#[cfg_attr(target_os = "macos", path = "macho.rs")]
mod format;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use weavec_reports::{Address, Report, places};

use crate::images;
use crate::module::Module;
pub use weavec_loader::name::Name;
pub use weavec_reports::places::Place;

pub struct Frame {
    /// Its address and module, with no function or source.
    pub at: weavec_reports::Frame,
    /// Inlined functions first, innermost first. Never empty.
    pub places: Vec<Place>,
}

impl Frame {
    /// The module's path, and the link-time address in it.
    pub fn module(&self) -> Option<(&str, u64)> {
        Some((self.at.module.as_ref()?, self.at.offset?.0))
    }

    fn address(&self) -> usize {
        self.at.address.0 as usize
    }
}

/// The frames of some return addresses.
pub struct Symbols(BTreeMap<usize, Frame>);

impl Symbols {
    /// Reads each module's files once.
    pub fn resolve(return_addresses: impl IntoIterator<Item = usize>) -> Self {
        let unresolved = |pc: usize| Frame {
            at: weavec_reports::Frame {
                address: Address(images::original(pc.wrapping_sub(1)) as u64),
                ..Default::default()
            },
            places: alloc::vec![Place::default()],
        };
        let mut frames =
            BTreeMap::from_iter(return_addresses.into_iter().map(|pc| (pc, unresolved(pc))));
        let mut pending = Vec::from_iter(frames.values_mut());
        while let Some(first) = pending.first() {
            let module = Module::at(first.address());
            let same = pending.extract_if(.., |frame| Module::at(frame.address()) == module);
            let mut same = Vec::from_iter(same);
            if let Some(module) = module {
                resolve_in(module, &mut same);
            }
        }
        Self(frames)
    }

    /// `return_address` is one of those that were resolved.
    pub fn frame(&self, return_address: usize) -> &Frame {
        &self.0[&return_address]
    }

    /// The frames that a report shows for these, inlined calls and all.
    pub fn stack(&self, return_addresses: &[usize]) -> Vec<weavec_reports::Frame> {
        let frames = return_addresses.iter().map(|pc| self.frame(*pc));
        (frames.flat_map(|frame| places::frames(&frame.at, &frame.places))).collect()
    }

    /// Gives a report its stack, in which the one at index `site` is to blame.
    pub fn set_stack(&self, report: &mut Report, return_addresses: &[usize], site: usize) {
        let (inner, outer) = return_addresses.split_at(site);
        report.stack = self.stack(inner);
        report.site = report.stack.len();
        report.stack.extend(self.stack(outer));
    }
}

fn resolve_in(module: Module, frames: &mut [&mut Frame]) {
    let path = module.path();
    let offset = |frame: &Frame| frame.address().wrapping_sub(module.bias()) as u64;
    let offsets = Vec::from_iter(frames.iter().map(|frame| offset(frame)));
    let (build_id, places) = format::places(module, &path, &offsets).unwrap_or_default();
    let mut places = places.into_iter();
    for frame in frames {
        frame.at.module = Some(path.to_string_lossy().into());
        frame.at.offset = Some(Address(offset(frame)));
        frame.at.build_id = build_id.clone();
        if let Some(places) = places.next() {
            frame.places = places;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Caller;

    #[test]
    fn an_inlined_call_shows_both_functions_and_its_line() {
        let (pc, line) = (Caller::here().pc, line!());
        let symbols = Symbols::resolve([pc, 0x10]);
        let [inner, outers @ ..] = &symbols.frame(pc).places[..] else {
            panic!("no frame");
        };
        let name = |place: &Place| place.function.as_ref().unwrap().full.clone();
        assert!(name(inner).ends_with("::here"));
        // This function may itself be inlined into the harness.
        let is_this = |place: &&Place| name(place).ends_with("shows_both_functions_and_its_line");
        let outer = outers.iter().find(is_this).expect("this function is named");
        let source = outer.source.as_ref().unwrap().to_string();
        assert!(source.contains(&format!("symbols/mod.rs:{line}:")));
        assert!(symbols.frame(0x10).module().is_none());
    }
}
