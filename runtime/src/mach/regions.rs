//! Which of a Mach task's regions can hold a pointer that the program stored.

use core::ops::Range;

use crate::os::Sharing;

/// The tags of regions that hold no roots: I/O Kit's device memory, the ring in which the system's
/// allocator lists its free ranges for the kernel, and graphics memory.
const SKIPPED_TAGS: [u32; 4] = [21, 22, 88, 100];

/// What `mach_vm_region_recurse` tells of one region.
#[derive(Clone, Debug)]
pub struct Region {
    pub range: Range<usize>,
    pub protection: i32,
    pub max_protection: i32,
    pub tag: u32,
    /// Whether a child of `fork` would share it.
    pub is_shared: bool,
    pub is_from_file: bool,
    pub resident_pages: u32,
    /// Those that were written, whether they are resident or compressed.
    pub dirty_pages: u32,
}

/// The answer to a request for the first region that ends after an address.
pub enum Next {
    Region(Region),
    End,
    Failure,
}

impl Region {
    fn sharing(&self) -> Option<Sharing> {
        let may = |right| self.protection & right != 0;
        let is_code = may(libc::PROT_EXEC) && !may(libc::PROT_WRITE);
        // The pages of a shared file are clean once they have been written back.
        let is_shared_data = self.is_shared && (may(libc::PROT_WRITE) || !self.is_from_file);
        match () {
            () if !may(libc::PROT_READ) || is_code || SKIPPED_TAGS.contains(&self.tag) => None,
            () if is_shared_data && self.resident_pages + self.dirty_pages > 0 => {
                Some(Sharing::Shared)
            }
            () => (self.dirty_pages > 0).then_some(Sharing::Private),
        }
    }
}

/// Visits the regions that hold data, less the `excluded` ranges, which are not even asked about.
/// `None` if the walk ended before the address space did.
pub fn walk(
    mut next: impl FnMut(usize) -> Next,
    excluded: &[Range<usize>],
    mut visit: impl FnMut(Range<usize>, Sharing),
) -> Option<()> {
    let mut address = 0;
    loop {
        let region = match next(address) {
            Next::Region(region) if region.range.end > address => region,
            Next::End => return Some(()),
            Next::Region(_) | Next::Failure => return None,
        };
        let start = region.range.start.max(address);
        if let Some(skipped) = excluded.iter().find(|range| range.contains(&start)) {
            address = skipped.end;
            continue;
        }
        let ahead = excluded
            .iter()
            .filter(|it| it.start > start && !it.is_empty());
        address = ahead.fold(region.range.end, |end, range| end.min(range.start));
        if let Some(sharing) = region.sharing() {
            visit(start..address, sharing);
        }
    }
}

/// Whether a page with these flags from `mincore` holds anything that the process may have written.
pub fn is_touched(flags: u8, sharing: Sharing) -> bool {
    const RESIDENT: u8 = 0x01;
    const MODIFIED: u8 = 0x04;
    const COMPRESSED: u8 = 0x20;
    const COPIED: u8 = 0x40;
    /// Set for every page that is not from a file, even one that does not exist.
    const ANONYMOUS: u8 = 0x80;
    let is_own = sharing == Sharing::Shared || flags & (MODIFIED | COPIED | ANONYMOUS) != 0;
    flags & COMPRESSED != 0 || (flags & RESIDENT != 0 && is_own)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Sharing::{Private, Shared};

    fn data(range: Range<usize>) -> Region {
        Region {
            range,
            protection: 3,
            max_protection: 7,
            tag: 0,
            is_shared: false,
            is_from_file: false,
            resident_pages: 1,
            dirty_pages: 1,
        }
    }

    fn kernel(regions: &[Region]) -> impl Fn(usize) -> Next {
        |address| {
            let found = regions.iter().find(|region| region.range.end > address);
            found.cloned().map_or(Next::End, Next::Region)
        }
    }

    #[test]
    fn only_written_data_is_a_root() {
        let with = |change: fn(&mut Region)| {
            let mut region = data(0..1);
            change(&mut region);
            region.sharing()
        };
        assert_eq!(with(|_| ()), Some(Private));
        assert_eq!(with(|it| it.protection = 1), Some(Private));
        assert_eq!(with(|it| it.protection = 7), Some(Private));
        assert_eq!(with(|it| it.resident_pages = 0), Some(Private));
        assert_eq!(with(|it| it.protection = 5), None);
        assert_eq!(with(|it| it.protection = 0), None);
        assert_eq!(with(|it| it.dirty_pages = 0), None);
        assert_eq!(with(|it| it.tag = 22), None);
        let written_back = Region {
            is_shared: true,
            is_from_file: true,
            dirty_pages: 0,
            ..data(0..1)
        };
        assert_eq!(written_back.sharing(), Some(Shared));
        let only_read = Region {
            protection: 1,
            ..written_back
        };
        assert_eq!(only_read.sharing(), None);
    }

    #[test]
    fn excluded_ranges_are_cut_out_and_jumped_over() {
        let regions = [10..20, 20..35, 40..41, 41..42, 45..60, 70..80].map(data);
        let (mut asked, mut seen) = (Vec::new(), Vec::new());
        let next = |address| {
            asked.push(address);
            kernel(&regions)(address)
        };
        let outcome = walk(next, &[30..50, 0..0, 72..75], |range, _| seen.push(range));
        assert_eq!(outcome, Some(()));
        assert_eq!(seen, [10..20, 20..30, 50..60, 70..72, 75..80]);
        assert!(!asked.iter().any(|address| (31..50).contains(address)));
    }

    #[test]
    fn a_walk_that_ends_early_fails() {
        let regions = [10..20, 30..40].map(data);
        let fails = |address| match address {
            0 => kernel(&regions)(address),
            _ => Next::Failure,
        };
        assert_eq!(walk(fails, &[], |_, _| ()), None);
        assert_eq!(walk(|_| kernel(&regions)(0), &[], |_, _| ()), None);
    }

    #[test]
    fn absent_and_clean_file_pages_are_untouched() {
        let private = [0x80, 0x81, 0xA0, 0x03, 0x43].map(|flags| is_touched(flags, Private));
        assert_eq!(private, [false, true, true, false, true]);
        assert!(is_touched(0x03, Shared) && !is_touched(0x80, Shared));
    }
}
