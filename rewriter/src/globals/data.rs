//! What a file says of its data, in any format.

use std::ops::Range;

use weavec_arch::Address;

use crate::program::{Addresses, CodePointer, Ranges};

#[derive(Default)]
pub struct Data {
    /// Those in which compilers put ordinary variables. Sorted.
    pub sections: Vec<DataSection>,
    /// The symbols that have a size, within `sections`.
    pub symbols: Vec<DataSymbol>,
    /// Symbols without a size, which may mark the ends of a linker set.
    pub markers: Addresses,
    /// How many objects lie in sections that the program named itself.
    pub in_other_sections: u64,
    /// Whether the symbols include those that are local to a source file.
    pub names_locals: bool,
    /// The relocated words that hold an address in the image without naming a symbol.
    pub pointers: Vec<CodePointer>,
    /// Every word that the loader writes.
    pub relocated: Addresses,
    /// Those of `relocated` whose relocation cannot be given another place.
    pub immovable: Addresses,
    /// For a program at a fixed address, everything that may hold an absolute one.
    pub unrelocated: Vec<Range<Address>>,
    /// The C library's functions that compare two labels at the end of the data, and touch neither.
    pub start_up_code: Ranges,
    /// Where code that scans the data would start, and where it would stop.
    pub starts: Addresses,
    pub ends: Addresses,
    /// It names a means of finding data segments, its own or others'.
    pub looks_for_segments: bool,
    /// Other images can find the bounds of its data, and would miss what lies elsewhere.
    pub exports_bounds: bool,
}

pub struct DataSection {
    pub range: Range<Address>,
    pub alignment: u64,
    /// Whether its segment ends with it, and the rest of the page is writable and unused.
    pub has_slack: bool,
}

pub struct DataSymbol {
    pub range: Range<Address>,
    pub name: String,
    pub binding: Binding,
    /// A single value of the C library's or its start-up code's, which DWARF does not describe.
    pub is_scalar: bool,
}

/// How the image's own code reaches an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// By its address.
    Local,
    /// A library exports it, and no relocation names it.
    Exported,
    /// A library exports it, and has the loader look it up.
    LookedUp,
}
