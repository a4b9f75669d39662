//! Compact unwind information: the section `__unwind_info`, and its encodings.

use gimli::{BaseAddresses, EhFrame, LittleEndian, UnwindSection};

/// The encoding of a run of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The first one's distance from the image's header.
    pub start: u32,
    pub encoding: u32,
}

/// How a function's frame is laid out after its prologue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// The frame pointer leads to its caller's, and the return address above that.
    Linked,
    /// It has this many bytes. On x86-64 they include the return address, and on arm64 that stays
    /// in its register. The caller's frame pointer may be saved this far from the frame's end.
    Sized { bytes: u32, fp: Option<i64> },
    /// Its FDE is at this offset in `__eh_frame`, or later.
    Dwarf(u32),
}

fn word(section: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*section.get(at..)?.first_chunk()?))
}

/// The last of `count` rows whose key is at most `wanted`.
fn search(count: usize, wanted: u32, key: impl Fn(usize) -> Option<u32>) -> Option<usize> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        match key(middle)? <= wanted {
            true => low = middle + 1,
            false => high = middle,
        }
    }
    low.checked_sub(1)
}

/// The entry for the code at `offset` from the image's header.
pub fn look_up(section: &[u8], offset: u32) -> Option<Entry> {
    const VERSION: u32 = 1;
    const REGULAR: u32 = 2;
    const COMPRESSED: u32 = 3;
    const INDEX_ROW: usize = 12;
    let word = |at| word(section, at);
    let size = |at| Some(word(at)? as usize);
    (word(0)? == VERSION).then_some(())?;
    let (common, common_count, index) = (size(4)?, size(8)?, size(20)?);
    let row = index + INDEX_ROW * search(size(24)?, offset, |row| word(index + INDEX_ROW * row))?;
    // The last row only says where the code ends, and has no page.
    let (base, page) = (word(row)?, size(row + 4).filter(|&page| page != 0)?);
    let (rows, count) = (page + (size(page + 4)? & 0xFFFF), size(page + 4)? >> 16);
    match word(page)? {
        REGULAR => {
            let row = rows + 8 * search(count, offset, |row| word(rows + 8 * row))?;
            let (start, encoding) = (word(row)?, word(row + 4)?);
            Some(Entry { start, encoding })
        }
        COMPRESSED => {
            let start = |row| base.checked_add(word(rows + 4 * row)? & 0xFF_FFFF);
            let row = search(count, offset, start)?;
            let number = size(rows + 4 * row)? >> 24;
            let encoding = word(match number.checked_sub(common_count) {
                None => common + 4 * number,
                Some(own) => page + (size(page + 8)? & 0xFFFF) + 4 * own,
            })?;
            let start = start(row)?;
            Some(Entry { start, encoding })
        }
        _ => None,
    }
}

/// The offset of the FDE for `address` in a loaded `__eh_frame`, which is at `hint` or later.
pub fn find_entry(section: &[u8], hint: usize, address: usize) -> Option<usize> {
    let bases = BaseAddresses::default().set_eh_frame(section.as_ptr().addr() as u64);
    let entries = EhFrame::new(section, LittleEndian);
    let next = |&at: &usize| Some(at + 4 + word(section, at).filter(|&len| len != 0)? as usize);
    core::iter::successors(Some(hint), next).find(|&at| {
        (entries.fde_from_offset(&bases, at.into(), EhFrame::cie_from_offset))
            .is_ok_and(|entry| entry.contains(address as u64))
    })
}

pub fn arm64_frame(encoding: u32) -> Option<Frame> {
    match encoding >> 24 & 0xF {
        2 => Some(Frame::Sized {
            bytes: (encoding >> 12 & 0xFFF) * 16,
            fp: None,
        }),
        3 => Some(Frame::Dwarf(encoding & 0xFF_FFFF)),
        4 => Some(Frame::Linked),
        _ => None,
    }
}

/// A large frame's size is in its function's code, where `immediate` reads it at an offset.
pub fn x86_64_frame(encoding: u32, immediate: impl Fn(usize) -> Option<u32>) -> Option<Frame> {
    let size = encoding >> 16 & 0xFF;
    let bytes = match encoding >> 24 & 0xF {
        1 => return Some(Frame::Linked),
        2 => size * 8,
        3 => immediate(size as usize)?.checked_add((encoding >> 13 & 7) * 8)?,
        4 => return Some(Frame::Dwarf(encoding & 0xFF_FFFF)),
        _ => return None,
    };
    let fp = pushed_rbp(encoding >> 10 & 7, encoding & 0x3FF);
    Some(Frame::Sized { bytes, fp })
}

/// Where `rbp` is among `count` pushed registers. From the lowest address up, each is a digit of
/// `permutation` that chooses among those of the six that are left, of which `rbp` is the last.
fn pushed_rbp(count: u32, permutation: u32) -> Option<i64> {
    (count <= 6).then_some(())?;
    let is_rbp = |&place: &u32| {
        let weight: u32 = (place + 1..count).map(|later| 6 - later).product();
        permutation / weight % (6 - place) == 5 - place
    };
    let place = (0..count).find(is_rbp)?;
    Some(-8 * i64::from(1 + count - place))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_page_are_searched() {
        let section = [
            &[1, 28, 1, 0, 0, 32, 3][..],
            &[0xC0],
            &[0x100, 68, 0, 0x200, 92, 0, 0x300, 0, 0],
            &[2, 8 | 2 << 16, 0x100, 0xA1, 0x140, 0xA2],
            &[3, 12 | 2 << 16, 20 | 1 << 16, 1 << 24, 0x80, 0xB1],
        ];
        let section = Vec::from_iter(section.concat().into_iter().flat_map(u32::to_le_bytes));
        let at = |offset| look_up(&section, offset).map(|it| (it.start, it.encoding));
        assert_eq!([at(0xFF), at(0x300)], [None, None]);
        assert_eq!(at(0x13F), Some((0x100, 0xA1)));
        assert_eq!(at(0x1FF), Some((0x140, 0xA2)));
        assert_eq!(at(0x200), Some((0x200, 0xB1)));
        assert_eq!(at(0x2FF), Some((0x280, 0xC0)));
        assert_eq!(look_up(&section[..section.len() - 1], 0x200), None);
    }

    #[test]
    fn frames_have_their_sizes() {
        let sized = |bytes, fp| Some(Frame::Sized { bytes, fp });
        assert_eq!(arm64_frame(0x0200_3000), sized(48, None));
        assert_eq!(arm64_frame(0x5400_0003), Some(Frame::Linked));
        assert_eq!(arm64_frame(0x0300_0014), Some(Frame::Dwarf(0x14)));
        let x86_64 = |encoding| x86_64_frame(encoding, |at| (at == 4).then_some(5000));
        // `push rbx`; `push rbp; push rbx`; all six from `rbp` down to `rbx`; `push rbx; push rbp`.
        assert_eq!(x86_64(0x0202_0400), sized(16, None));
        assert_eq!(x86_64(0x0204_0804), sized(32, Some(-16)));
        assert_eq!(x86_64(0x0208_1800), sized(64, Some(-16)));
        assert_eq!(x86_64(0x0304_6819), sized(5024, Some(-24)));
        assert_eq!([arm64_frame(0), x86_64(0)], [None, None]);
    }
}
