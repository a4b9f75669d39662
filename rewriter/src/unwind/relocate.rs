//! Moves frame descriptions to another address, where they describe the same code.

use std::collections::HashMap;

use gimli::{DwEhPe, Reader};

use super::{Bytes, bytes};

/// How the descriptions that share a common entry hold their pointers.
#[derive(Clone, Copy)]
struct Encodings {
    code: DwEhPe,
    exception_table: DwEhPe,
}

struct Mover {
    moved: Vec<u8>,
    distance: i64,
}

/// The entries of an `.eh_frame`, without a terminator, as they must be `distance` bytes higher.
/// `None` if one is damaged or cannot reach from there.
pub fn relocate(section: &[u8], distance: i64) -> Option<Vec<u8>> {
    let whole = bytes(section);
    let mut mover = Mover {
        moved: section.to_vec(),
        distance,
    };
    let (mut rest, mut common) = (whole, HashMap::new());
    loop {
        let start = rest.offset_from(whole);
        let Ok(length @ 1..) = rest.read_u32() else {
            mover.moved.truncate(start);
            return Some(mover.moved);
        };
        let mut entry = rest.split(length as usize).ok()?;
        match entry.read_u32().ok()? as usize {
            0 => _ = common.insert(start, mover.common_entry(entry, whole)?),
            back => {
                let encodings = *common.get(&(start + 4).checked_sub(back)?)?;
                mover.pointer(&mut entry, whole, encodings.code)?;
                mover.pointer(&mut entry, whole, encodings.code.format())?;
                if !encodings.exception_table.is_absent() && entry.read_uleb128().ok()? > 0 {
                    mover.pointer(&mut entry, whole, encodings.exception_table)?;
                }
            }
        }
    }
}

impl Mover {
    fn common_entry(&mut self, mut entry: Bytes, whole: Bytes) -> Option<Encodings> {
        let mut encodings = Encodings {
            code: gimli::DW_EH_PE_absptr,
            exception_table: gimli::DW_EH_PE_omit,
        };
        let _version = entry.read_u8().ok()?;
        let letters = entry.read_null_terminated_slice().ok()?.slice();
        // Two alignment factors, and the return address's column, which is under 128.
        (0..3).try_for_each(|_| entry.skip_leb128().ok())?;
        for letter in letters {
            match letter {
                b'z' => entry.skip_leb128().ok()?,
                b'R' => encodings.code = DwEhPe(entry.read_u8().ok()?),
                b'L' => encodings.exception_table = DwEhPe(entry.read_u8().ok()?),
                b'P' => {
                    let encoding = DwEhPe(entry.read_u8().ok()?);
                    self.pointer(&mut entry, whole, encoding)?;
                }
                _ => {}
            }
        }
        Some(encodings)
    }

    /// Steps over a pointer, and moves it if it is relative and not null.
    fn pointer(&mut self, entry: &mut Bytes, whole: Bytes, encoding: DwEhPe) -> Option<()> {
        let at = entry.offset_from(whole);
        let (value, size) = match encoding.format() {
            gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => (entry.read_i32().ok()?.into(), 4),
            gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => {
                (entry.read_i64().ok()?, 8)
            }
            _ => return None,
        };
        if encoding.application() == gimli::DW_EH_PE_pcrel && value != 0 {
            let moved = value.checked_sub(self.distance)?;
            (size == 8 || i32::try_from(moved).is_ok()).then_some(())?;
            self.moved[at..][..size].copy_from_slice(&moved.to_le_bytes()[..size]);
        }
        Some(())
    }
}
