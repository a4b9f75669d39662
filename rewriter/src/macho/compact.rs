//! Apple's compact unwind table, `__unwind_info`: one word that describes each function's frame.

use std::collections::BTreeMap;

use gimli::{EndianSlice, LittleEndian, Reader};
use weavec_arch::Address;

use crate::error::{Error, Result};
use crate::program::{InstructionSet, Segments};
use crate::unwind::Body;

const REGULAR_PAGE: u32 = 2;
const COMPRESSED_PAGE: u32 = 3;
/// As many as fit in 4 KiB.
const ENTRIES_PER_PAGE: usize = 511;
/// The header's seven words.
const HEADER_SIZE: usize = 28;

/// The bits of an encoding that hold an offset in `__eh_frame`, and of a compressed entry that hold
/// one in the code.
pub const LOW_BITS: u32 = 0x00FF_FFFF;

#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Table {
    /// Each holds from its address until the next. The last only marks the end.
    pub encodings: BTreeMap<Address, Encoding>,
    /// By the function's start.
    pub exception_tables: BTreeMap<Address, Address>,
    /// The words that point to the personality routines.
    personalities: Vec<Address>,
}

/// Zero says that nothing is known.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Encoding(u32);

impl Table {
    /// Its offsets count from `base`.
    pub fn read(section: &[u8], base: Address) -> Result<Self> {
        Self::parse(section, base).ok_or(Error::Damaged("its unwind tables cannot be read"))
    }

    fn parse(section: &[u8], base: Address) -> Option<Self> {
        let from = |offset: u32| {
            Some(EndianSlice::new(
                section.get(offset as usize..)?,
                LittleEndian,
            ))
        };
        let words = |offset: u32, count: u32| {
            let mut rest = from(offset)?;
            (0..count)
                .map(|_| rest.read_u32().ok())
                .collect::<Option<Vec<_>>>()
        };
        let address = |offset: u32| base + offset.into();
        let [
            1,
            common,
            commons,
            personality,
            personalities,
            index,
            indices,
        ] = words(0, 7)?[..]
        else {
            return None;
        };
        let (common, index) = (
            words(common, commons)?,
            words(index, indices.checked_mul(3)?)?,
        );
        let (index, _) = index.as_chunks::<3>();
        let mut table = Self {
            personalities: Vec::from_iter(
                words(personality, personalities)?.into_iter().map(address),
            ),
            ..Self::default()
        };
        let Some(([_, _, first], [end, _, last])) =
            index.first().copied().zip(index.last().copied())
        else {
            return Some(table);
        };
        for &[function, at] in words(first, last.checked_sub(first)? / 4)?.as_chunks().0 {
            table
                .exception_tables
                .insert(address(function), address(at));
        }

        // Pages that overlap could describe more functions than there is memory for.
        let mut room = section.len() / 4;
        for &[start, page, _] in &index[..index.len() - 1] {
            let mut header = from(page)?;
            let kind = header.read_u32().ok()?;
            let mut array = |width: u32| {
                let (offset, count) = (header.read_u16().ok()?, header.read_u16().ok()?);
                room = room.checked_sub(count.into())?;
                words(page.checked_add(offset.into())?, u32::from(count) * width)
            };
            match kind {
                REGULAR_PAGE => {
                    for &[function, encoding] in array(2)?.as_chunks().0 {
                        table
                            .encodings
                            .insert(address(function), Encoding(encoding));
                    }
                }
                COMPRESSED_PAGE => {
                    let (entries, own) = (array(1)?, array(1)?);
                    for entry in entries {
                        let encoding = common.iter().chain(&own).nth(entry as usize >> 24)?;
                        let function = address(start) + (entry & LOW_BITS).into();
                        table.encodings.insert(function, Encoding(*encoding));
                    }
                }
                _ => return None,
            }
        }
        table.encodings.split_off(&address(end));
        table.encodings.insert(address(end), Encoding::default());
        Some(table)
    }

    pub fn encoding_at(&self, address: Address) -> Encoding {
        let entry = self.encodings.range(..=address).next_back();
        entry.map_or(Encoding::default(), |(_, &encoding)| encoding)
    }

    pub fn personality(&self, encoding: Encoding) -> Option<Address> {
        let index = encoding.field(28, 2).checked_sub(1)?;
        self.personalities.get(index as usize).copied()
    }

    /// Its length does not depend on `base`.
    pub fn write(&self, base: Address) -> Vec<u8> {
        let offset = |address: Address| (address - base) as u32;
        let entries = Vec::from_iter(&self.encodings);
        let (end, entries) =
            (entries.split_last()).map_or((base, &[][..]), |(last, rest)| (*last.0, rest));
        let pages = entries.chunks(ENTRIES_PER_PAGE);

        let index_at = HEADER_SIZE + 4 * self.personalities.len();
        let tables_at = index_at + 12 * (pages.len() + 1);
        let tables = Vec::from_iter(self.exception_tables.range(..end));
        let tables_from =
            |start| (tables_at + 8 * tables.partition_point(|it| *it.0 < start)) as u32;
        let pages_at = tables_from(end);

        let header = [
            1,
            HEADER_SIZE,
            0,
            HEADER_SIZE,
            self.personalities.len(),
            index_at,
            pages.len() + 1,
        ];
        let mut words = Vec::from(header.map(|it| it as u32));
        words.extend(self.personalities.iter().copied().map(offset));
        let mut contents = Vec::new();
        for page in pages {
            let start = *page[0].0;
            words.extend([
                offset(start),
                pages_at + 4 * contents.len() as u32,
                tables_from(start),
            ]);
            // Its entries follow these eight bytes.
            contents.extend([REGULAR_PAGE, 8 | (page.len() as u32) << 16]);
            contents.extend(page.iter().flat_map(|it| [offset(*it.0), it.1.0]));
        }
        words.extend([offset(end), 0, pages_at]);
        words.extend(tables.iter().flat_map(|it| [offset(*it.0), offset(*it.1)]));
        words
            .into_iter()
            .chain(contents)
            .flat_map(u32::to_le_bytes)
            .collect()
    }
}

impl Encoding {
    /// Sends the unwinder to `__eh_frame`, which it searches from `offset` on.
    pub fn described_from(offset: u32, instruction_set: InstructionSet) -> Self {
        let mode = match instruction_set {
            InstructionSet::X86_64 => 4,
            InstructionSet::Aarch64 => 3,
        };
        Self(mode << 24 | offset)
    }

    fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    pub fn is_absent(self) -> bool {
        self.field(24, 4) == 0
    }

    pub fn has_exception_table(self) -> bool {
        self.field(30, 1) != 0
    }

    /// The frame of the function at `start`. `None` if only `__eh_frame` may say.
    pub fn body(
        self,
        instruction_set: InstructionSet,
        start: Address,
        code: &Segments,
    ) -> Option<Body> {
        match (instruction_set, self.field(24, 4)) {
            (InstructionSet::X86_64, 1) => self.x86_64_framed(),
            (InstructionSet::X86_64, 2) => self.x86_64_frameless(8 * self.field(16, 8)),
            // The size is in the instruction that makes the frame.
            (InstructionSet::X86_64, 3) => {
                let size = u32::from_le_bytes(code.read(start + self.field(16, 8).into())?);
                self.x86_64_frameless(size.checked_add(8 * self.field(13, 3))?)
            }
            (InstructionSet::Aarch64, 2) => {
                Some(self.aarch64(Some(16 * self.field(12, 12) as i32)))
            }
            (InstructionSet::Aarch64, 4) => Some(self.aarch64(None)),
            _ => None,
        }
    }

    fn x86_64_framed(self) -> Option<Body> {
        let mut saves = vec![(RBP, -16)];
        let lowest = -16 - 8 * self.field(16, 8) as i32;
        for slot in 0..5 {
            if let Some(number) = self.field(3 * slot, 3).checked_sub(1) {
                saves.push((
                    *X86_64_SAVED.get(number as usize)?,
                    lowest + 8 * slot as i32,
                ));
            }
        }
        Some(Body { size: None, saves })
    }

    /// The order of the pushes is a number whose digits each choose among the registers left.
    fn x86_64_frameless(self, size: u32) -> Option<Body> {
        let count = Some(self.field(10, 3)).filter(|&it| it <= 6)?;
        let (mut left, mut order) = (X86_64_SAVED.to_vec(), self.field(0, 10));
        let mut saves = Vec::new();
        for position in 0..count {
            let weight: u32 = (position + 1..count).map(|later| 6 - later).product();
            let choice = Some((order / weight) as usize).filter(|&it| it < left.len())?;
            saves.push((left.remove(choice), -8 - 8 * (count - position) as i32));
            order %= weight;
        }
        let size = Some(size.try_into().ok()?);
        Some(Body { size, saves })
    }

    fn aarch64(self, size: Option<i32>) -> Body {
        aarch64_body(size, |pair| self.field(pair.bit, 1) != 0)
    }
}

/// Two registers that an arm64 function saves together.
#[derive(Clone, Copy)]
pub struct Pair {
    /// The column of the lower-numbered one.
    pub first: u16,
    bit: u32,
}

/// The column of `d0`.
pub const FIRST_VECTOR: u16 = 64;

/// The pairs lie downwards from the top of the frame, each with its first register higher.
pub fn aarch64_body(size: Option<i32>, is_saved: impl FnMut(&Pair) -> bool) -> Body {
    let general = (0..5).map(|pair| (19 + 2 * pair, pair));
    let vector = (0..4).map(|pair| (FIRST_VECTOR + 8 + 2 * pair, 8 + pair));
    let pairs = (general.chain(vector)).map(|(first, bit)| Pair {
        first,
        bit: bit.into(),
    });
    let record = [30, 29].into_iter().filter(|_| size.is_none());
    let columns = record.chain(
        pairs
            .filter(is_saved)
            .flat_map(|it| [it.first, it.first + 1]),
    );
    let saves = columns.zip((1..).map(|slot| -8 * slot)).collect();
    Body { size, saves }
}

const RBP: u16 = 6;
/// The columns of `rbx`, `r12` to `r15`, and `rbp`.
const X86_64_SAVED: [u16; 6] = [3, 12, 13, 14, 15, RBP];

#[cfg(test)]
mod tests {
    use super::*;

    fn saves(encoding: u32, instruction_set: InstructionSet) -> (Option<i32>, Vec<(u16, i32)>) {
        let body = Encoding(encoding).body(instruction_set, Address(0), &Segments(Vec::new()));
        body.map(|it| (it.size, it.saves)).unwrap()
    }

    /// The encodings are LLVM's for these prologues.
    #[test]
    fn encodings_give_each_register_its_place() {
        // push rbp; mov rbp, rsp; push r14; push rbx
        let framed = vec![(6, -16), (3, -32), (14, -24)];
        assert_eq!(saves(0x0102_0021, InstructionSet::X86_64), (None, framed));
        // push rbp; push r15; push r14; push rbx; push rax
        let frameless = vec![(3, -40), (14, -32), (15, -24), (6, -16)];
        assert_eq!(
            saves(0x0206_1020, InstructionSet::X86_64),
            (Some(48), frameless)
        );
        // stp d9, d8; stp x20, x19; stp x29, x30
        let pairs = vec![
            (30, -8),
            (29, -16),
            (19, -24),
            (20, -32),
            (72, -40),
            (73, -48),
        ];
        assert_eq!(saves(0x0400_0101, InstructionSet::Aarch64), (None, pairs));
    }

    #[test]
    fn a_table_of_several_pages_reads_back_from_a_lower_header() {
        let start = |index: u64| Address(0x1000 + 16 * index);
        let mut table = Table {
            encodings: (0..1200)
                .map(|it| (start(it), Encoding(it as u32)))
                .collect(),
            exception_tables: (0..1200)
                .step_by(7)
                .map(|it| (start(it), start(it + 5000)))
                .collect(),
            personalities: vec![Address(0x9_0000)],
        };
        table.encodings.insert(start(1200), Encoding::default());
        let header = Address(0).offset(-0x4000);
        assert_eq!(Table::read(&table.write(header), header).unwrap(), table);
    }
}
