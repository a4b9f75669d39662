//! Mapping and unmapping at chosen addresses.

use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_PRIVATE, PROT_READ, PROT_WRITE};

/// Maps zeroed pages. `false` if memory is short or something is there already.
pub fn map_at(start: usize, len: usize) -> bool {
    map_vacant(start, len, PROT_READ | PROT_WRITE).is_ok()
}

/// Maps zeroed pages for a stack, wherever the kernel likes.
pub fn map_stack(len: usize) -> Option<usize> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: it replaces no mapping.
    unsafe { sys!(SYS_mmap, 0, len, PROT_READ | PROT_WRITE, flags, -1isize) }.ok()
}

pub fn could_map(start: usize, len: usize) -> bool {
    // SAFETY: the mapping was just made.
    map_at(start, len) && unsafe { unmap_at(start, len) }
}

pub(in crate::os) fn map_vacant(start: usize, len: usize, protection: i32) -> Result<(), i32> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    // SAFETY: it replaces no mapping.
    let mapped = unsafe { sys!(SYS_mmap, start, len, protection, flags, -1isize) }?;
    if mapped != start {
        // SAFETY: the mapping is new; a kernel before 4.17 took the address as a hint.
        unsafe { unmap_at(mapped, len) };
        return Err(libc::EEXIST);
    }
    Ok(())
}

/// `false` if the process has too many mappings to split one.
///
/// # Safety
/// Nothing relies on these pages any more.
pub unsafe fn unmap_at(start: usize, len: usize) -> bool {
    // SAFETY: as the caller promises.
    unsafe { sys!(SYS_munmap, start, len) }.is_ok()
}

/// Moves pages without copying them, adds zeroed ones up to `new_len`, and unmaps `from`.
///
/// # Safety
/// The caller owns both ranges.
pub unsafe fn move_pages(from: usize, len: usize, to: usize, new_len: usize) -> bool {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: as the caller promises.
    unsafe { sys!(SYS_mremap, from, len, new_len, flags, to) }.is_ok()
}

/// Undoes a program's `mprotect`.
pub fn make_writable(start: usize, len: usize) {
    // SAFETY: allowing more breaks no access.
    let _ = unsafe { sys!(SYS_mprotect, start, len, PROT_READ | PROT_WRITE) };
}

/// # Safety
/// Nothing needs a right that the pages lose.
pub unsafe fn protect(pages: &core::ops::Range<usize>, protection: i32) -> bool {
    // SAFETY: as the caller promises.
    unsafe { sys!(SYS_mprotect, pages.start, pages.len(), protection) }.is_ok()
}

pub fn prefer_huge_pages(start: usize, len: usize) {
    advise(start, len, libc::MADV_HUGEPAGE);
}

/// Faults pages in with one call, where the kernel can.
pub fn prefault(start: usize, len: usize) {
    advise(start, len, libc::MADV_POPULATE_WRITE);
}

/// Makes pages read as zero in a child that gets memory of its own.
pub fn wipe_on_fork(start: usize, len: usize) {
    advise(start, len, libc::MADV_WIPEONFORK);
}

fn advise(start: usize, len: usize, advice: i32) {
    // SAFETY: none of the advice given here changes this process's memory.
    let _ = unsafe { sys!(SYS_madvise, start, len, advice) };
}
