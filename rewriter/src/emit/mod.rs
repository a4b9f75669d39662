//! Writes the guarded copies, and lays out everything that is added to the image.

mod function;
mod globals;
mod layout;
mod link;
mod translation;

use weavec_arch::buffer::{Assembled, Target};
use weavec_arch::{Address, TableFormat};

pub use function::emit_function;
pub use layout::Slot;
pub use link::{Additions, Section, link};

use crate::frames::Description;
use crate::unwind::{ExceptionTable, Steps};

/// The guarded copy of one part, not yet given an address.
pub struct PartCopy<'a> {
    pub part: usize,
    pub assembled: Assembled,
    /// By address.
    pub places: Vec<Place>,
    /// Where the part's own instructions end and its cold code starts.
    pub body_size: u32,
    pub tables: Vec<TableCopy>,
    pub steps: Option<Steps>,
    pub exceptions: Option<ExceptionTable<'a>>,
    pub frame: Option<Description>,
    /// Whether a translated jump may come here.
    pub is_translated: bool,
}

/// Where an instruction's copy, or its first check, starts.
#[derive(Clone, Copy)]
pub struct Place {
    /// From the start of the part.
    pub original: u32,
    pub offset: u32,
    /// A translated jump may arrive with the flags and its scratch register changed.
    pub has_scratch: bool,
}

pub struct TableCopy {
    /// What the entries of a relative table are relative to.
    pub original: Address,
    pub format: TableFormat,
    pub entries: Vec<Target>,
}
