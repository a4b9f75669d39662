//! Turns return addresses into original addresses, functions and source lines.

mod elf;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::system;
use crate::images;
use crate::module::Module;
pub use weavec_loader::name::Name;

/// One function that is active at an address.
#[derive(Default)]
pub struct Place {
    pub function: Option<Name>,
    /// `file:line:column`, as far as that is known.
    pub source: Option<String>,
}

pub struct Frame {
    /// In the instruction in progress, in the program's own code.
    pub address: usize,
    /// The module's path, and the link-time address in it.
    pub module: Option<(String, u64)>,
    /// Inlined functions first, innermost first. Never empty.
    pub places: Vec<Place>,
}

/// The frames of some return addresses.
pub struct Symbols(BTreeMap<usize, Frame>);

impl Symbols {
    /// Reads each module's files once.
    pub fn resolve(return_addresses: impl IntoIterator<Item = usize>) -> Self {
        let unresolved = |pc: usize| Frame {
            address: images::original(pc.wrapping_sub(1)),
            module: None,
            places: alloc::vec![Place::default()],
        };
        let mut frames =
            BTreeMap::from_iter(return_addresses.into_iter().map(|pc| (pc, unresolved(pc))));
        let mut pending = Vec::from_iter(frames.values_mut());
        while let Some(first) = pending.first() {
            let module = Module::at(first.address);
            let same = pending.extract_if(.., |frame| Module::at(frame.address) == module);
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
}

fn resolve_in(module: Module, frames: &mut [&mut Frame]) {
    let path = (module.library_path()).map_or_else(system::program_path, Into::into);
    let offset = |frame: &Frame| frame.address.wrapping_sub(module.bias()) as u64;
    let offsets = Vec::from_iter(frames.iter().map(|frame| offset(frame)));
    let mut places = elf::places(&path, &offsets).into_iter().flatten();
    for frame in frames {
        frame.module = Some((path.to_string_lossy().into(), offset(frame)));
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
        let [inner, .., outer] = &symbols.frame(pc).places[..] else {
            panic!("no inlined frame");
        };
        let name = |place: &Place| place.function.as_ref().unwrap().full.clone();
        assert!(name(inner).ends_with("::here"));
        assert!(name(outer).ends_with("tests::an_inlined_call_shows_both_functions_and_its_line"));
        let source = outer.source.as_ref().unwrap();
        assert!(source.contains(&format!("symbols/mod.rs:{line}:")));
        assert!(symbols.frame(0x10).module.is_none());
    }
}
