//! Mapping and unmapping at chosen addresses.
//!
//! The private zone is reserved whole, which costs nothing here. Its vacant pages have a mapping
//! that can never be accessed, and a page is given back by putting a fresh one of those over it:
//! after `MADV_FREE` it would stay resident, and readable.

use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{PROT_NONE, PROT_READ, PROT_WRITE};
use mach2::kern_return::KERN_SUCCESS;
use mach2::vm::{mach_vm_deallocate, mach_vm_map, mach_vm_protect, mach_vm_remap};
use mach2::vm_inherit::VM_INHERIT_COPY;
use mach2::vm_statistics::{
    VM_FLAGS_ANYWHERE, VM_FLAGS_OVERWRITE, VM_MEMORY_SANITIZER, VM_MEMORY_STACK, vm_make_tag,
};

use super::mappings::region_at;
use super::tasks::own_task;
use crate::os::private::Zone;
use crate::os::{HUGE_PAGE, page_size};

const READ_WRITE: i32 = PROT_READ | PROT_WRITE;
/// The heap's claim, and as much again for everything else and for the random start.
const RESERVED: usize = 2 * Zone::WIDE.largest_claim;
const REPLACING: i32 = VM_FLAGS_OVERWRITE | vm_make_tag(VM_MEMORY_SANITIZER);

/// The kernel keeps a mapping that allows nothing, ever, as one entry of any size.
///
/// # Safety
/// Nothing relies on the pages that it may replace.
unsafe fn map(start: usize, len: usize, flags: i32, protection: i32) -> Option<usize> {
    let (mut address, len) = (start as u64, len as u64);
    let mask = if start == Zone::WIDE.start {
        HUGE_PAGE as u64 - 1
    } else {
        0
    };
    let most = if protection == PROT_NONE {
        PROT_NONE
    } else {
        READ_WRITE | libc::PROT_EXEC
    };
    let (task, inherit) = (own_task(), VM_INHERIT_COPY);
    // SAFETY: as the caller promises.
    let result = unsafe {
        mach_vm_map(
            task,
            &mut address,
            len,
            mask,
            flags,
            0,
            0,
            0,
            protection,
            most,
            inherit,
        )
    };
    (result == KERN_SUCCESS).then_some(address as usize)
}

/// The addresses of the private zone. It is empty if the system refused them.
pub(super) fn reservation() -> Range<usize> {
    static START: AtomicUsize = AtomicUsize::new(0);
    let flags = VM_FLAGS_ANYWHERE | vm_make_tag(VM_MEMORY_SANITIZER);
    // SAFETY: it replaces nothing, and a second reservation was never used.
    unsafe {
        if START.load(Relaxed) == 0
            && let Some(start) = map(Zone::WIDE.start, RESERVED, flags, PROT_NONE)
            && START.compare_exchange(0, start, Relaxed, Relaxed).is_err()
        {
            mach_vm_deallocate(own_task(), start as u64, RESERVED as u64);
        }
    }
    match START.load(Relaxed) {
        0 => 0..0,
        start => start..start + RESERVED,
    }
}

pub(in crate::os) fn private_zone() -> Zone {
    Zone {
        start: reservation().start,
        random_bits: 10,
        ..Zone::WIDE
    }
}

/// Whether these addresses are the runtime's own.
pub fn could_map(start: usize, len: usize) -> bool {
    let zone = reservation();
    zone.contains(&start) && len <= zone.end - start
}

/// Maps zeroed pages at vacant addresses. `false` if memory is short.
pub fn map_at(start: usize, len: usize) -> bool {
    // SAFETY: nothing else maps in the zone, and the runtime knows which of its pages are vacant.
    could_map(start, len) && unsafe { map(start, len, REPLACING, READ_WRITE) }.is_some()
}

/// Maps zeroed pages for a stack, wherever the kernel likes.
pub fn map_stack(len: usize) -> Option<usize> {
    // SAFETY: it replaces no mapping.
    unsafe {
        map(
            0,
            len,
            VM_FLAGS_ANYWHERE | vm_make_tag(VM_MEMORY_STACK),
            READ_WRITE,
        )
    }
}

/// # Safety
/// The pages are in the private zone, and nothing relies on them any more.
pub unsafe fn unmap_at(start: usize, len: usize) -> bool {
    // SAFETY: as the caller promises.
    len != 0 && unsafe { map(start, len, REPLACING, PROT_NONE) }.is_some()
}

/// Moves pages without copying them, adds zeroed ones up to `new_len`, and unmaps `from`. Like
/// `mremap`, it refuses pages that the program has protected or mapped something over.
///
/// # Safety
/// The caller owns both ranges.
pub unsafe fn move_pages(from: usize, len: usize, to: usize, new_len: usize) -> bool {
    let mut checked = from;
    while checked < from + len {
        match region_at(checked) {
            Some(it) if it.protection == READ_WRITE && it.tag == VM_MEMORY_SANITIZER => {
                checked = it.range.end;
            }
            _ => return false,
        }
    }
    let (task, mut target, mut rights) = (own_task(), to as u64, [0; 2]);
    let [current, most] = &mut rights;
    // SAFETY: as the caller promises. The copy is lazy, and its source goes at once.
    unsafe {
        let (size, source, copy) = (len as u64, from as u64, 1);
        let is_moved = map_at(to, new_len)
            && mach_vm_remap(
                task,
                &mut target,
                size,
                0,
                VM_FLAGS_OVERWRITE,
                task,
                source,
                copy,
                current,
                most,
                VM_INHERIT_COPY,
            ) == KERN_SUCCESS;
        match is_moved {
            true => unmap_at(from, len),
            false => unmap_at(to, new_len),
        };
        is_moved
    }
}

/// Undoes a program's `mprotect`.
pub fn make_writable(start: usize, len: usize) {
    // SAFETY: allowing more breaks no access.
    unsafe { protect(&(start..start + len), READ_WRITE) };
}

/// # Safety
/// Nothing needs a right that the pages lose.
pub unsafe fn protect(pages: &Range<usize>, protection: i32) -> bool {
    let (start, len) = (pages.start as u64, pages.len() as u64);
    // SAFETY: as the caller promises.
    unsafe { mach_vm_protect(own_task(), start, len, 0, protection) == KERN_SUCCESS }
}

/// Stores a pointer in an image's data, which dyld may have made read-only.
///
/// # Safety
/// The word is aligned, and its readers can use either value.
pub unsafe fn overwrite(address: usize, value: usize) {
    let page = address / page_size() * page_size();
    let page = page..page + page_size();
    let Some(rights) = region_at(address).map(|region| region.protection) else {
        return;
    };
    let is_sealed = rights & PROT_WRITE == 0;
    // SAFETY: as the caller promises, and the page gets its rights back.
    unsafe {
        if !is_sealed || protect(&page, READ_WRITE) {
            AtomicUsize::from_ptr(address as *mut usize).store(value, Relaxed);
        }
        if is_sealed {
            protect(&page, rights);
        }
    }
}

/// Faults pages in with one call.
pub fn prefault(start: usize, len: usize) {
    // SAFETY: the advice changes no memory.
    let advise = || unsafe { libc::madvise(start as *mut c_void, len, libc::MADV_WILLNEED) };
    let _ = super::checked(advise);
}

/// Darwin takes no such advice.
pub fn prefer_huge_pages(_start: usize, _len: usize) {}
