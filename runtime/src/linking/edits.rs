//! Changing what loaded files are bound to, and what later lookups will find.

use alloc::vec::Vec;
use core::ops::Range;

use super::tables::{Entry, Slot, Tables};
use crate::module;
use crate::os::{Lock, memory, page_size};

/// Two threads must not change one page's protection together.
static EDITING: Lock<()> = Lock::new(());

/// Words to write in loaded files, in order.
#[derive(Default)]
pub struct Edits(Vec<(usize, usize)>);

impl Edits {
    pub fn write(&mut self, address: usize, word: usize) {
        self.0.push((address, word));
    }

    /// Makes lookups that would find `entry` give `target`.
    pub fn redirect(&mut self, entry: Entry, target: usize) {
        let value = target.wrapping_sub(entry.tables.0.bias);
        self.write((&raw const entry.raw.st_value).addr(), value);
    }

    /// Makes lookups pass over `entry`, as a local symbol.
    pub fn withdraw(&mut self, entry: Entry) {
        let word = core::ptr::from_ref(entry.raw).cast::<[u8; 8]>();
        // SAFETY: an entry is longer than that.
        let mut bytes = unsafe { word.read() };
        bytes[core::mem::offset_of!(libc::Elf64_Sym, st_info)] &= 0xf;
        self.write(word.addr(), usize::from_ne_bytes(bytes));
    }

    /// Binds each of a file's slots for which there is a `target`.
    pub fn rebind(&mut self, tables: Tables, target: impl Fn(&Slot) -> Option<usize>) {
        let changes = (tables.slots()).filter_map(|slot| Some((slot.address, target(&slot)?)));
        self.0.extend(changes);
    }

    /// `false` if the system would not let some page be written.
    pub fn apply(self) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let mut parts = Vec::new();
        module::for_each_segment(|range, header| parts.push(Part::new(range, header)));
        // What the dynamic loader made read-only lies within a writable segment, and so goes first.
        parts.sort_by_key(|part| !part.is_sealed);
        let Some(_lock) = EDITING.lock_unless_mine() else {
            return false;
        };
        let (mut left, mut is_complete) = (self.0, true);
        for part in parts {
            let here = left.extract_if(.., |(address, _)| part.range.contains(address));
            is_complete &= part.write(&Vec::from_iter(here));
        }
        is_complete && left.is_empty()
    }
}

/// Addresses of a loaded file that share one protection.
struct Part {
    range: Range<usize>,
    protection: i32,
    is_sealed: bool,
}

impl Part {
    fn new(mut range: Range<usize>, header: &libc::Elf64_Phdr) -> Self {
        let is_sealed = header.p_type == libc::PT_GNU_RELRO;
        let mut protection = libc::PROT_READ;
        if is_sealed {
            range = range.start / page_size() * page_size()..range.end / page_size() * page_size();
        } else {
            for (flag, right) in [
                (libc::PF_W, libc::PROT_WRITE),
                (libc::PF_X, libc::PROT_EXEC),
            ] {
                protection |= if header.p_flags & flag != 0 { right } else { 0 };
            }
        }
        Self {
            range,
            protection,
            is_sealed,
        }
    }

    fn write(&self, words: &[(usize, usize)]) -> bool {
        let addresses = || words.iter().map(|&(address, _)| address);
        let Some((first, last)) = addresses().min().zip(addresses().max()) else {
            return true;
        };
        let pages = first / page_size() * page_size()..last + size_of::<usize>();
        let is_writable = self.protection & libc::PROT_WRITE != 0;
        // SAFETY: the pages only gain a right, for a moment. Other threads may be using the words,
        // and see each change in one store.
        unsafe {
            if !is_writable && !memory::protect(&pages, self.protection | libc::PROT_WRITE) {
                return false;
            }
            for &(address, word) in words {
                super::machine::store(address, word);
            }
            is_writable || memory::protect(&pages, self.protection)
        }
    }
}
