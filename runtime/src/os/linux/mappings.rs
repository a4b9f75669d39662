//! Which memory of the process can hold a pointer that the program stored.

use core::ops::Range;

use super::file::{File, parse_number};
use super::machine::user_space_end;
use super::memory;
use crate::os::{Sharing, page_size};

/// Nothing may be mapped below this.
const USER_SPACE_START: usize = 0x1_0000;

/// Visits every mapping that holds data, but no device. `None` if some may have been missed.
pub fn for_each(buffer: &mut [u8], mut visit: impl FnMut(Range<usize>, Sharing)) -> Option<()> {
    // The first is empty once the first thread has ended. An emulator translates only that one.
    for path in [c"/proc/self/maps", c"/proc/thread-self/maps"] {
        let Some(maps) = File::open(path) else { break };
        let mut is_empty = true;
        let outcome = maps.for_each_line(buffer, |line| {
            is_empty = false;
            if let Some((range, sharing)) = parse_data_mapping(line) {
                visit(range, sharing);
            }
        });
        if !is_empty {
            return outcome;
        }
    }
    probe_all(&mut |range| visit(range, Sharing::Shared))
}

fn parse_data_mapping(line: &[u8]) -> Option<(Range<usize>, Sharing)> {
    const SHARED_MEMORY: [&[u8]; 7] = [
        b"/anon_hugepage",
        b"/dev/shm/",
        b"/dev/zero",
        b"/dev/hugepages/",
        b"/memfd:",
        b"/SYSV",
        b"[anon_shmem:",
    ];
    const DEVICES: [&[u8]; 6] = [
        b"/dev/",
        b"/sys/",
        b"/proc/",
        b"anon_inode:",
        b"socket:",
        b"[v",
    ];

    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut bounds = fields.next()?.split(|&byte| byte == b'-');
    let range = parse_number(bounds.next()?, 16)?..parse_number(bounds.next()?, 16)?;
    let permissions = fields.next()?;
    let path = fields.nth(3).unwrap_or_default().trim_ascii_start();
    let is_any = |prefixes: &[&[u8]]| prefixes.iter().any(|prefix| path.starts_with(prefix));
    let sharing = match permissions {
        [b'r', _, _, b's'] if is_any(&SHARED_MEMORY) => Sharing::Shared,
        _ if is_any(&DEVICES) && !is_any(&SHARED_MEMORY) => return None,
        [_, b'w', _, b's'] => Sharing::Shared,
        [_, b'w', _, b'p'] | b"r--p" => Sharing::Private,
        _ => return None,
    };
    Some((range, sharing))
}

/// Finds the mappings without `/proc` or a descriptor, by bisecting the address space.
fn probe_all(visit: &mut dyn FnMut(Range<usize>)) -> Option<()> {
    let own_page = &raw const visit as usize / page_size() * page_size();
    // An emulator, which keeps the stack low, takes hours to map and unmap terabytes.
    let is_emulated = super::first_frame() < user_space_end() / 2;
    if is_emulated || is_vacant(own_page, page_size()) || !is_mapped(own_page, page_size()) {
        return None;
    }
    let private = crate::os::private_range();
    let mut start = USER_SPACE_START;
    while start < user_space_end() {
        start += longest_run(start, is_vacant);
        if private.contains(&start) {
            start = private.end;
        } else if start < user_space_end() {
            let len = longest_run(start, is_mapped).max(page_size());
            visit(start..start + len);
            start += len;
        }
    }
    Some(())
}

/// The greatest length from `start` of which `holds` is true.
fn longest_run(start: usize, holds: fn(usize, usize) -> bool) -> usize {
    let (mut len, mut step, mut growing) = (0, page_size(), true);
    while step >= page_size() {
        if start + len + step <= user_space_end() && holds(start + len, step) {
            len += step;
        } else {
            growing = false;
        }
        step = if growing { step * 2 } else { step / 2 };
    }
    len
}

fn is_mapped(start: usize, len: usize) -> bool {
    // SAFETY: `MS_ASYNC` only looks for holes.
    unsafe { sys!(SYS_msync, start, len, libc::MS_ASYNC) }.is_ok()
}

fn is_vacant(start: usize, len: usize) -> bool {
    match memory::map_vacant(start, len, libc::PROT_NONE) {
        // SAFETY: the mapping was just made.
        Ok(()) => unsafe { memory::unmap_at(start, len) },
        // The kernel looks for an overlap before it applies `ulimit -v`.
        Err(error) => error == libc::ENOMEM,
    }
}

/// Tells the pages that hold something from those never touched.
pub(in crate::os) struct PageStates {
    pagemap: Option<File>,
}

impl PageStates {
    pub fn new(buffer: &mut [u8]) -> Self {
        let pagemap = File::open(c"/proc/thread-self/pagemap");
        let mut states = Self { pagemap };
        // An emulator may keep the program's memory at other addresses than the kernel knows.
        let on_stack = &raw const states as usize;
        if states.read_pagemap(on_stack, 1, buffer).is_none() || buffer[0] == 0 {
            states.pagemap = None;
        }
        states
    }

    /// Where an untouched stretch ends. Linux 6.7 and later can tell without an entry per page.
    pub fn next_touched(&self, range: Range<usize>) -> Option<usize> {
        const PAGEMAP_SCAN: u32 = 0xC060_6610;
        const PRESENT_OR_SWAPPED: usize = 0x18;
        #[repr(C)]
        #[derive(Default)]
        struct Scan {
            size: usize,
            flags: usize,
            start: usize,
            end: usize,
            walk_end: usize,
            regions: usize,
            region_count: usize,
            max_pages: usize,
            inverted: usize,
            all_of: usize,
            any_of: usize,
            returned: usize,
        }
        let mut region = [0usize; 3];
        let mut scan = Scan {
            size: size_of::<Scan>(),
            start: range.start,
            end: range.end.next_multiple_of(page_size()),
            regions: region.as_mut_ptr() as usize,
            region_count: 1,
            max_pages: 1,
            any_of: PRESENT_OR_SWAPPED,
            ..Scan::default()
        };
        // SAFETY: `Scan` is the kernel's `pm_scan_arg`, and `region` its `page_region`.
        let found = unsafe { self.pagemap.as_ref()?.control(PAGEMAP_SCAN, &mut scan) }?;
        Some(if found == 0 { range.end } else { region[0] })
    }

    /// Sets a byte of `buffer`, which has eight, for each of `count` pages: 1 if it was touched.
    pub fn read(&self, start: usize, count: usize, sharing: Sharing, buffer: &mut [u8]) {
        if sharing == Sharing::Shared || self.read_pagemap(start, count, buffer).is_none() {
            let flags = &mut buffer[..count];
            // SAFETY: the kernel writes one byte for each page.
            match unsafe { sys!(SYS_mincore, start, count * page_size(), flags.as_mut_ptr()) } {
                Ok(_) => flags.iter_mut().for_each(|flag| *flag &= 1),
                Err(_) => flags.fill(1),
            }
        }
    }

    fn read_pagemap(&self, start: usize, count: usize, buffer: &mut [u8]) -> Option<()> {
        // In the top byte of an entry.
        const PRESENT_OR_SWAPPED: u8 = 0xC0;
        const UNCHANGED_FROM_FILE: u8 = 0x20;
        let entries = &mut buffer[..count * 8];
        if self
            .pagemap
            .as_ref()?
            .read_at(start / page_size() * 8, entries)?
            != entries.len()
        {
            return None;
        }
        for page in 0..count {
            let top = entries[page * 8 + 7];
            entries[page] =
                u8::from(top & PRESENT_OR_SWAPPED != 0 && top & UNCHANGED_FROM_FILE == 0);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_mappings_are_told_from_code_and_devices() {
        for (permissions, path, expected) in [
            ("rw-p", "", Some(Sharing::Private)),
            ("r--p", "/usr/lib/a b.so", Some(Sharing::Private)),
            ("r-xp", "/usr/lib/libc.so.6", None),
            ("---p", "", None),
            ("rw-s", "/var/db", Some(Sharing::Shared)),
            ("r--s", "/var/db", None),
            ("r--s", "/dev/shm/x (deleted)", Some(Sharing::Shared)),
            ("r--s", "/anon_hugepage (deleted)", Some(Sharing::Shared)),
            ("rw-s", "/dev/hugepages/db", Some(Sharing::Shared)),
            ("rw-s", "/dev/dri/card0", None),
            ("rw-s", "anon_inode:[io_uring]", None),
            ("r--p", "[vvar]", None),
        ] {
            let line = format!("1000-3000 {permissions} 00000000 00:00 0     {path}");
            let expected = expected.map(|sharing| (0x1000..0x3000, sharing));
            assert_eq!(parse_data_mapping(line.as_bytes()), expected, "{line}");
        }
    }
}
