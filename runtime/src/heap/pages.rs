//! Pages for large blocks. Faulting a page in costs many times more than clearing it, so the pages
//! of a released block move to a private address and serve the next one.

use core::ops::Range;

use super::poison;
use crate::os::{self, HUGE_PAGE, memory, page_size};

const SPARES: usize = 4;
/// The most that the spares hold together.
const SPARE_LIMIT: usize = 12 << 20;
/// How much is faulted in ahead of use before there is any sign that blocks get filled.
const PREFAULT_BUDGET: usize = 8 << 20;
/// A block bigger than this is likely to be used sparsely, which huge pages would make costly.
const HUGE_PAGE_LIMIT: usize = 1 << 30;
const HUGE_PAGE_THRESHOLD: usize = 2 * HUGE_PAGE;

pub struct LargePages {
    /// Where the spares live, each in a bay of its own.
    bays: usize,
    lens: [usize; SPARES],
    prefault_budget: usize,
}

impl LargePages {
    pub const EMPTY: Self = Self {
        bays: 0,
        lens: [0; SPARES],
        prefault_budget: PREFAULT_BUDGET,
    };

    /// Maps zeroed pages at vacant addresses.
    pub fn provide(&mut self, pages: Range<usize>) -> bool {
        let len = pages.len();
        let similar = (0..SPARES).filter(|&bay| (len / 2..len * 2).contains(&self.lens[bay]));
        let mut reused = 0;
        if let Some(bay) = similar.min_by_key(|&bay| self.lens[bay].abs_diff(len)) {
            let (from, held) = (self.bay(bay), core::mem::take(&mut self.lens[bay]));
            // SAFETY: the spare is ours, and the pages are vacant.
            unsafe {
                if memory::move_pages(from, held.min(len), pages.start, len) {
                    reused = held.min(len);
                    poison::fill(pages.start, reused, 0);
                }
                memory::unmap_at(from, held);
            }
        }
        if reused == 0 && !memory::map_at(pages.start, len) {
            return false;
        }
        // A probe before a store would otherwise fault each page twice.
        if len < HUGE_PAGE_THRESHOLD
            && let Some(left) = self.prefault_budget.checked_sub(len - reused)
        {
            self.prefault_budget = left;
            memory::prefault(pages.start + reused, len - reused);
        }
        true
    }

    /// Leaves the addresses vacant. `false` if the process has too many mappings for that.
    ///
    /// # Safety
    /// The pages are mapped and readable, and belong to a block that is being released.
    pub unsafe fn take_back(&mut self, pages: Range<usize>) -> bool {
        let len = pages.len();
        // SAFETY: as the caller promises.
        unsafe {
            if len < SPARE_LIMIT && looks_filled(&pages) {
                self.prefault_budget = PREFAULT_BUDGET;
                let bay = self.clear_bay(len + page_size());
                // Growing fails unless it is all one mapping, with nothing of the program's in it.
                if memory::move_pages(pages.start, len, self.bay(bay), len + page_size()) {
                    self.lens[bay] = len + page_size();
                    return true;
                }
            }
            memory::unmap_at(pages.start, len)
        }
    }

    /// Drops spares, smallest first, until a bay is empty and `len` more bytes are allowed.
    fn clear_bay(&mut self, len: usize) -> usize {
        loop {
            let smallest = (0..SPARES)
                .filter(|&bay| self.lens[bay] != 0)
                .min_by_key(|&bay| self.lens[bay]);
            let empty = self.lens.iter().position(|&len| len == 0);
            match (empty, smallest) {
                (Some(bay), _) if self.lens.iter().sum::<usize>() + len <= SPARE_LIMIT => {
                    return bay;
                }
                // SAFETY: the spare is ours.
                (_, Some(bay)) => unsafe {
                    memory::unmap_at(self.bay(bay), core::mem::take(&mut self.lens[bay]));
                },
                (_, None) => return 0,
            }
        }
    }

    fn bay(&mut self, index: usize) -> usize {
        if self.bays == 0 {
            self.bays = os::claim(SPARES * SPARE_LIMIT);
        }
        self.bays + index * SPARE_LIMIT
    }
}

/// Call it once both ends are touched. They then stay in small pages, which suits a block that is
/// used as a stack or only at its start.
pub fn advise_page_size(pages: Range<usize>) {
    if (HUGE_PAGE_THRESHOLD..=HUGE_PAGE_LIMIT).contains(&pages.len()) {
        memory::prefer_huge_pages(pages.start, pages.len());
    }
}

/// Whether at least two of four samples are not zero.
///
/// # Safety
/// The pages are readable.
unsafe fn looks_filled(pages: &Range<usize>) -> bool {
    let written = |eighth: &usize| {
        let sample = (pages.start + pages.len() / 8 * eighth) / page_size() * page_size();
        // SAFETY: as the caller promises.
        unsafe { (sample as *const [u64; 32]).read() != [0; 32] }
    };
    [1, 3, 5, 7].into_iter().filter(written).count() >= 2
}
