//! Takes libc's allocator over in a process that already uses it.
//!
//! Rebinding would not do: a program keeps pointers to `free` wherever it likes, and they would be
//! handed the runtime's blocks. So the functions themselves are made to jump to the runtime's.

use alloc::vec::Vec;

use super::edits::Edits;
use super::machine::{Island, PROLOGUE, REACH};
use super::tables::Tables;
use super::{GIVERS, TAKERS};
use crate::next;
use crate::os::{PAGE, memory, page_size};

/// What the runtime calls for a block that is libc's, or has to be.
const STILL_NEEDED: [&str; 4] = ["free", "realloc", "malloc_usable_size", "memalign"];

/// No other thread may be running. The error is for the user.
pub fn take_over_libc() -> Result<(), &'static str> {
    const REFUSED: &str = "the system does not let libc's code be changed";
    const UNKNOWN: &str = "this libc's allocator starts with unfamiliar code";
    let (libc, own) = (Tables::libc(), Tables::own());
    let start = map_near(crate::os::libc_address()).ok_or("there is no room beside libc")?;
    let code = Vec::new();
    let (mut island, mut edits, mut bypasses) =
        (Island { start, code }, Edits::default(), Vec::new());
    // Takers come first, so that none of libc's ever meets a block of the runtime's.
    for name in TAKERS.iter().chain(&GIVERS) {
        let entries = libc
            .export(name.as_bytes())
            .zip(own.definition(name.as_bytes()));
        let Some((entry, ours)) = entries.map(|(entry, ours)| (entry.address(), ours)) else {
            continue;
        };
        // SAFETY: libc's code is readable, and these functions are not at its very end.
        let prologue = unsafe { &*(entry as *const [u8; PROLOGUE]) };
        let (address, word) = island.detour(entry, prologue, ours.address());
        edits.write(address, word);
        if STILL_NEEDED.contains(name) {
            bypasses.push((entry, island.bypass(entry, prologue).ok_or(UNKNOWN)?));
        }
    }
    // SAFETY: the page is new, and these few functions' code fills a fraction of it.
    let is_ready = unsafe {
        (start as *mut u8).copy_from_nonoverlapping(island.code.as_ptr(), island.code.len());
        memory::protect(&(start..start + PAGE), libc::PROT_READ | libc::PROT_EXEC)
    };
    if !is_ready {
        return Err(REFUSED);
    }
    for (entry, bypass) in bypasses {
        next::reroute(entry, bypass);
    }
    edits.apply().then_some(()).ok_or(REFUSED)
}

/// It looks only below, since the first thread's stack may grow into the room above.
fn map_near(address: usize) -> Option<usize> {
    let candidates = (address.saturating_sub(REACH)..address)
        .rev()
        .step_by(1 << 20);
    (candidates.map(|candidate| candidate / page_size() * page_size()))
        .find(|&page| memory::map_at(page, PAGE))
}
