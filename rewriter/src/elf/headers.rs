//! Makes room for more program headers.
//!
//! They grow in place where they can, which every kernel, debugger and `strip` understands. What
//! follows them is known only to the headers and the dynamic section, so it can move away.

use std::ops::Range;

use object::elf::{self, DynamicTag};
use object::read::elf::{FileHeader, ProgramHeader as _};
use weavec_arch::Address;

use super::file::memory_range;
use super::{File, LE, ProgramHeader};

/// Three segments to load, and perhaps one for the unwind search table.
pub const MOST_ADDED: usize = 4;
/// Only their program headers say where these are.
pub const MOVABLE: [elf::ProgramType; 3] = [elf::PT_INTERP, elf::PT_NOTE, elf::PT_GNU_PROPERTY];

/// Something that lies where the headers will grow.
#[derive(Clone)]
pub struct Obstruction {
    pub range: Range<Address>,
    /// The dynamic tag that points to it, unless a program header does.
    pub tag: Option<DynamicTag>,
}

/// What has to move, or `None` if the headers must move instead.
pub fn obstructions(file: &File) -> Option<Vec<Obstruction>> {
    let first = file.loads().next()?;
    let table_end = file.header.e_phoff(LE) + size_of_val(file.program_headers) as u64;
    let start = Address(first.p_vaddr(LE)) + table_end;
    let wanted = start..start + (MOST_ADDED * size_of::<ProgramHeader>()) as u64;
    if first.p_offset(LE) != 0 || wanted.end > Address(first.p_vaddr(LE)) + first.p_filesz(LE) {
        return None;
    }

    let mut movable = movable(file);
    movable.retain(|item| item.range.start < wanted.end && wanted.start < item.range.end);
    movable.sort_by_key(|item| (item.range.start, std::cmp::Reverse(item.range.end)));
    movable.dedup_by(|inner, outer| inner.range.end <= outer.range.end);
    let mut free_to = wanted.start;
    for item in &movable {
        const MOST_PADDING: i64 = 16;
        if !(0..MOST_PADDING).contains(&(item.range.start - free_to))
            || file
                .table::<u8>(item.range.start, (item.range.end - item.range.start) as u64)
                .is_err()
        {
            return None;
        }
        free_to = item.range.end;
    }
    (free_to.align_up(8) >= wanted.end).then_some(movable)
}

fn movable(file: &File) -> Vec<Obstruction> {
    let segments = file
        .program_headers
        .iter()
        .filter(|segment| MOVABLE.contains(&segment.p_type(LE)));
    let mut items: Vec<_> = segments
        .map(|segment| Obstruction {
            range: memory_range(segment),
            tag: None,
        })
        .collect();

    let word =
        |address: Address| u64::from(file.segments.read(address).map_or(0, u32::from_le_bytes));
    let symbols = file.symbols.len() as u64;
    for tag in [
        elf::DT_HASH,
        elf::DT_GNU_HASH,
        elf::DT_SYMTAB,
        elf::DT_STRTAB,
        elf::DT_VERSYM,
        elf::DT_RELA,
    ] {
        let Some(start) = file.address(tag) else {
            continue;
        };
        let size = match tag {
            elf::DT_HASH => 4 * (2 + word(start) + word(start + 4)),
            elf::DT_GNU_HASH => {
                let buckets = start + 16 + 8 * word(start + 8);
                let is_empty =
                    (0..word(start).min(symbols + 1)).all(|bucket| word(buckets + 4 * bucket) == 0);
                let chains = if is_empty {
                    0
                } else {
                    symbols.saturating_sub(word(start + 4))
                };
                (buckets - start) as u64 + 4 * (word(start) + chains)
            }
            elf::DT_SYMTAB => size_of_val(file.symbols) as u64,
            elf::DT_STRTAB => file.strings.len() as u64,
            elf::DT_VERSYM => 2 * symbols,
            _ => size_of_val(file.relocations) as u64,
        };
        items.push(Obstruction {
            range: start..start + size,
            tag: Some(tag),
        });
    }
    items
}

/// Kernels before 5.18 find a program's headers by assuming that addresses follow file offsets.
/// If they move, the additions are placed so that this holds.
pub fn must_follow_offsets(file: &File) -> Option<Address> {
    let first = file
        .loads()
        .next()
        .filter(|_| file.is_executable() && obstructions(file).is_none())?;
    Some(Address(first.p_vaddr(LE).wrapping_sub(first.p_offset(LE))))
}

pub fn free_space(file: &File, extent: &Range<Address>) -> Address {
    let file_end = must_follow_offsets(file).map(|base| base + file.data.len() as u64);
    extent
        .end
        .max(file_end.unwrap_or_default())
        .align_up(file.machine.page_size)
}
