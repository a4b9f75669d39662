//! The words that dyld writes: reading them, and adding ours in the classic form, as opcodes.

use object::LittleEndian;
use object::macho::{self, DyldInfoCommand};
use weavec_arch::Address;

use super::relink::Placement;
use super::{File, LE, chains, push_number};
use crate::emit::Slot;
use crate::error::{Error, Result};
use crate::program::{Addresses, CodePointer};

pub const DAMAGED: Error = Error::Damaged("its fixups cannot be read");

pub struct Fixups {
    /// The words that hold an address in the image. Sorted.
    pub rebases: Vec<CodePointer>,
    /// Those, and the words that are bound to a name.
    pub slots: Addresses,
}

impl Fixups {
    pub fn read(file: &File) -> Result<Self> {
        let (mut rebases, bound) = match file.dyld_info()? {
            Some(info) => classic(file, info)?,
            None => chains::read(file)?,
        };
        rebases.sort_unstable();
        rebases.dedup();
        let slots = rebases.iter().map(|it| it.slot).chain(bound).collect();
        Ok(Self { rebases, slots })
    }
}

fn classic(
    file: &File,
    info: &DyldInfoCommand<LittleEndian>,
) -> Result<(Vec<CodePointer>, Vec<Address>)> {
    // One opcode can repeat without end, but no word is fixed up more than a few times.
    let mut room = file.data.len() / 2;
    let mut word = |segment: u8, offset: u64| {
        room = room.checked_sub(1)?;
        let slot = file.loads.get(usize::from(segment))?.range().start + offset;
        Some((slot, Address(u64::from_le_bytes(file.segments.read(slot)?))))
    };
    let mut rebases = Vec::new();
    for rebase in info.rebases(LE, file.data, 8).or(Err(DAMAGED))? {
        let rebase = rebase
            .ok()
            .filter(|it| it.kind == macho::REBASE_TYPE_POINTER);
        let (slot, target) = rebase
            .and_then(|it| word(it.segment_index, it.segment_offset))
            .ok_or(DAMAGED)?;
        rebases.push(CodePointer { slot, target });
    }
    let mut bound = Vec::new();
    let streams = [
        info.binds(LE, file.data, 8),
        info.lazy_binds(LE, file.data, 8),
    ];
    for stream in streams {
        for bind in stream.or(Err(DAMAGED))? {
            bound.push(
                bind.ok()
                    .and_then(|it| word(it.segment_index, it.segment_offset))
                    .ok_or(DAMAGED)?
                    .0,
            );
        }
    }
    Ok((rebases, bound))
}

/// The opcodes that rebase our pointers, and those that bind them. Each goes before the input's,
/// which set all that they use but the addend.
pub fn opcodes(slots: &[(Address, Slot)], place: &Placement) -> Result<[Vec<u8>; 2]> {
    let segment = u8::try_from(place.pointers_segment)
        .ok()
        .filter(|&it| it <= macho::BIND_IMMEDIATE_MASK);
    let segment = segment.ok_or(Error::Limit("it has too many segments".into()))?;
    let (mut rebases, mut binds) = (Vec::new(), Vec::new());
    for &(at, slot) in slots {
        let offset = (at - place.added.start) as u64;
        match slot {
            Slot::Address(_) => {
                rebases.push(macho::REBASE_OPCODE_SET_TYPE_IMM.0 | macho::REBASE_TYPE_POINTER.0);
                rebases.push(macho::REBASE_OPCODE_SET_SEGMENT_AND_OFFSET_ULEB.0 | segment);
                push_number(&mut rebases, offset);
                rebases.push(macho::REBASE_OPCODE_DO_REBASE_IMM_TIMES.0 | 1);
            }
            Slot::Import(entry) => {
                binds.push(macho::BIND_OPCODE_SET_DYLIB_ORDINAL_ULEB.0);
                push_number(&mut binds, place.runtime_ordinal.into());
                binds.push(macho::BIND_OPCODE_SET_SYMBOL_TRAILING_FLAGS_IMM.0);
                binds.extend(format!("_{}\0", entry.symbol()).bytes());
                binds.push(macho::BIND_OPCODE_SET_TYPE_IMM.0 | macho::BIND_TYPE_POINTER.0);
                binds.push(macho::BIND_OPCODE_SET_SEGMENT_AND_OFFSET_ULEB.0 | segment);
                push_number(&mut binds, offset);
                binds.push(macho::BIND_OPCODE_DO_BIND.0);
            }
        }
    }
    Ok([rebases, binds])
}
