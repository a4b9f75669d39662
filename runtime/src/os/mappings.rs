//! The memory of the process that can hold a pointer, and its pages that do hold something.

use core::ops::Range;

use super::page_size;
pub use super::system::mappings::*;

/// In a range longer than this, it pays to ask where the next touched page is.
const WORTH_SKIPPING: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Only the pages that this process wrote matter.
    Private,
    /// Any page in memory matters.
    Shared,
}

/// Tells the pages that hold something from those never touched.
pub struct Pages<'a> {
    states: PageStates,
    buffer: &'a mut [u8],
}

impl<'a> Pages<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Self {
        let states = PageStates::new(buffer);
        Self { states, buffer }
    }

    /// Visits the parts of `range` that were touched, or of which that is not known.
    pub fn for_each_touched(
        &mut self,
        range: Range<usize>,
        sharing: Sharing,
        mut visit: impl FnMut(Range<usize>),
    ) {
        let mut start = range.start / page_size() * page_size();
        while start < range.end {
            let count = (range.end - start)
                .div_ceil(page_size())
                .min(self.buffer.len() / 8);
            let mut run_start = start;
            self.states.read(start, count, sharing, self.buffer);
            for run in self.buffer[..count].chunk_by(|a, b| a == b) {
                let run_end = run_start + run.len() * page_size();
                if run[0] != 0 {
                    visit(run_start.max(range.start)..run_end.min(range.end));
                }
                run_start = run_end;
            }
            start = run_start;
            if sharing == Sharing::Private && start + WORTH_SKIPPING < range.end {
                start = self.states.next_touched(start..range.end).unwrap_or(start);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_touched_pages_are_visited() {
        let start = crate::os::map(1 << 28).unwrap().as_ptr() as usize;
        for page in [3, 4, 40_000] {
            // SAFETY: it lies in the new mapping.
            unsafe { ((start + page * page_size()) as *mut u8).write_volatile(1) };
        }
        for sharing in [Sharing::Private, Sharing::Shared] {
            let mut seen = Vec::new();
            Pages::new(&mut [0; 128]).for_each_touched(start..start + (1 << 28), sharing, |run| {
                seen.push((run.start - start) / page_size()..(run.end - start) / page_size());
            });
            assert_eq!(seen, [3..5, 40_000..40_001]);
        }
    }
}
