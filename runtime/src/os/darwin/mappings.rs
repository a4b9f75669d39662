//! Which memory of the process can hold a pointer that the program stored.

use core::ffi::c_void;
use core::ops::Range;

use mach2::kern_return::{KERN_INVALID_ADDRESS, KERN_SUCCESS};
use mach2::vm::mach_vm_region_recurse;
use mach2::vm_inherit::VM_INHERIT_SHARE;
use mach2::vm_region::vm_region_submap_info_64;

use super::tasks::own_task;
use crate::mach::range_table::RangeTable;
use crate::mach::regions::{self, Next, Region};
use crate::os::{Sharing, page_size};

/// The writable segments of the shared cache's images that are loaded. The cache holds gigabytes
/// of others.
pub static CACHE_VARIABLES: RangeTable = RangeTable::new();

unsafe extern "C" {
    safe fn _dyld_get_shared_cache_range(len: &mut usize) -> usize;
}

/// Empty if the process has none. dyld takes no lock to tell.
pub fn shared_cache() -> Range<usize> {
    let mut len = 0;
    let start = _dyld_get_shared_cache_range(&mut len);
    start..start + len
}

fn next_region(address: usize) -> Next {
    // A newer kernel fills as much of the record as it is given, and an older one as much as it has.
    let mut info = vm_region_submap_info_64::default();
    let mut count = vm_region_submap_info_64::count();
    // At depth zero a submap is one region, with no pages of its own.
    let (mut start, mut len, mut depth) = (address as u64, 0, 0);
    // SAFETY: the kernel writes at most `count` words.
    let result = unsafe {
        let info = (&raw mut info).cast();
        mach_vm_region_recurse(
            own_task(),
            &mut start,
            &mut len,
            &mut depth,
            info,
            &mut count,
        )
    };
    match result {
        KERN_SUCCESS => Next::Region(Region {
            range: start as usize..(start + len) as usize,
            protection: info.protection,
            max_protection: info.max_protection,
            tag: info.user_tag,
            is_shared: info.inheritance == VM_INHERIT_SHARE,
            is_from_file: info.external_pager != 0,
            resident_pages: info.pages_resident,
            dirty_pages: info.pages_dirtied + info.pages_swapped_out,
        }),
        KERN_INVALID_ADDRESS => Next::End,
        _ => Next::Failure,
    }
}

pub(super) fn region_at(address: usize) -> Option<Region> {
    match next_region(address) {
        Next::Region(region) if region.range.contains(&address) => Some(region),
        _ => None,
    }
}

/// Visits every mapping that holds data, but no device. `None` if some may have been missed.
pub fn for_each(_buffer: &mut [u8], mut visit: impl FnMut(Range<usize>, Sharing)) -> Option<()> {
    let cached = (0..).map_while(|index| CACHE_VARIABLES.nth(index));
    cached.for_each(|segment| visit(segment, Sharing::Private));
    regions::walk(
        next_region,
        &[shared_cache(), super::memory::reservation()],
        visit,
    )
}

/// Tells the pages that hold something from those never touched.
pub(in crate::os) struct PageStates;

impl PageStates {
    pub fn new(_buffer: &mut [u8]) -> Self {
        Self
    }

    /// Sets a byte of `buffer` for each of `count` pages: 1 if it was touched.
    pub fn read(&self, start: usize, count: usize, sharing: Sharing, buffer: &mut [u8]) {
        let (flags, len) = (&mut buffer[..count], count * page_size());
        // SAFETY: the kernel writes one byte for each page.
        let ask =
            || unsafe { libc::mincore(start as *const c_void, len, flags.as_mut_ptr().cast()) };
        let is_known = super::checked(ask).is_ok();
        for flag in flags {
            *flag = u8::from(!is_known || regions::is_touched(*flag, sharing));
        }
    }

    /// Where an untouched stretch ends. The kernel splits large mappings into regions of 128 MiB.
    pub fn next_touched(&self, range: Range<usize>) -> Option<usize> {
        let region = region_at(range.start).filter(|region| region.dirty_pages == 0)?;
        Some(region.range.end.min(range.end))
    }
}
