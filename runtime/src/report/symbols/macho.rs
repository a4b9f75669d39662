//! Reads names from a Mach-O image's own symbol table, and lines from its dSYM.

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;

use weavec_reports::places::{self, Files, Place};

use super::Name;
use crate::mach::dsym;
use crate::module::Module;
use crate::report::system::Mapped;

/// Its UUID, and the places at each of the link-time `addresses`.
pub fn places(
    module: Module,
    path: &CStr,
    addresses: &[u64],
) -> Option<(Option<String>, Vec<Vec<Place>>)> {
    let image = module.image();
    let from_dsym = |candidate| {
        let bytes = Mapped::open(&CString::new(candidate).ok()?)?;
        let debug = &dsym::slice_with(&bytes, image.uuid()?)?;
        let (module, shared) = (debug, None);
        Some(
            Files {
                module,
                debug,
                shared,
            }
            .places(addresses),
        )
    };
    let mut all = (dsym::candidates(path.to_bytes())
        .into_iter()
        .find_map(from_dsym))
    .unwrap_or_else(|| {
        addresses
            .iter()
            .map(|_| [Place::default()].into())
            .collect()
    });
    for (places, &address) in all.iter_mut().zip(addresses) {
        let symbol = image.function_name(module.bias().wrapping_add(address as usize));
        places.last_mut()?.take_name(symbol.map(name));
    }
    Some((image.uuid().map(|uuid| places::hex(&uuid)), all))
}

/// The runtime's functions go by the names of those that they stand in for.
fn name(symbol: &[u8]) -> Name {
    let name = Name::new(symbol);
    let is_ours = [
        "weavec_runtime::exports::",
        "weavec_runtime::guards::table::",
    ]
    .iter()
    .any(|path| name.full.starts_with(path));
    match name.full.rsplit("::").next() {
        Some(last) if is_ours => Name::new(last.as_bytes()),
        _ => name,
    }
}
