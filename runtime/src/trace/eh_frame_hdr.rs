//! Finds unwinding rules through an ELF file's `.eh_frame_hdr`.

use gimli::{BaseAddresses, EhFrameHdr};

use super::eh_frame::{rule_in_entry, table_at};
use super::rule::Rule;
use crate::module::Module;

/// The rule for the frame that is executing the instruction at `address`.
pub fn rule_at(address: usize) -> Option<Rule> {
    let header_at = Module::at(address)?.unwind_index()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header_at as u64);
    let header = EhFrameHdr::from(table_at(header_at))
        .parse(&bases, size_of::<usize>() as u8)
        .ok()?;
    let entry_at = header.table()?.lookup(address as u64, &bases).ok()?;
    let entry_at = entry_at.direct().ok()? as usize;
    // SAFETY: the index gave it.
    unsafe { rule_in_entry(entry_at, address) }
}
