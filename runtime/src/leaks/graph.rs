//! Which blocks lead to which.
//!
//! It errs towards "reachable": a pointer may be unaligned, carry a tag in its high bits, or
//! point anywhere from one word before its block to the block's end.

use alloc::vec::Vec;
use core::ops::Range;

use crate::os::{self, PAGE};
use crate::trace::TraceId;

const WORD: usize = size_of::<usize>();
/// NaN-boxing leaves a pointer no fewer bits than this.
const UNTAGGED: usize = (1 << 47) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// Leaked, and no other leaked block points to it. A cycle has one such block.
    Direct,
    Indirect,
    Reachable,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub start: usize,
    pub size: usize,
    pub trace: TraceId,
    pub fate: Fate,
}

/// Visits the parts of a block that may hold something.
pub type Touched<'a> = &'a mut dyn FnMut(Range<usize>, &mut dyn FnMut(Range<usize>));

pub struct Graph {
    /// In order of address.
    pub nodes: Vec<Node>,
    /// The nodes whose contents have yet to be scanned.
    pending: Vec<usize>,
}

impl Graph {
    pub fn new(mut nodes: Vec<Node>) -> Self {
        nodes.sort_unstable_by_key(|node| node.start);
        let pending = Vec::new();
        Self { nodes, pending }
    }

    /// Gives `fate` to the blocks that the words in `range` point to.
    pub fn scan(&mut self, range: Range<usize>, fate: Fate) {
        let (Some(first), Some(last)) = (self.nodes.first(), self.nodes.last()) else {
            return;
        };
        let wanted = first.start - WORD..=last.start + last.size;
        let mask = UNTAGGED | ((wanted.end() + 1).next_power_of_two() - 1);
        for run in readable_runs(range) {
            for address in run.start..run.end.saturating_sub(WORD - 1) {
                // SAFETY: the run is readable, and the word is only compared.
                let word = unsafe { (address as *const usize).read_unaligned() } & mask;
                if wanted.contains(&word) {
                    self.reach(word, fate);
                }
            }
        }
    }

    /// Gives `fate` to the block that `word` points to.
    pub fn reach(&mut self, word: usize, fate: Fate) {
        let after = (self.nodes).partition_point(|node| node.start - WORD <= word);
        let Some(index) = after.checked_sub(1) else {
            return;
        };
        let node = &mut self.nodes[index];
        match node.fate {
            _ if word > node.start + node.size => {}
            Fate::Unknown => {
                node.fate = fate;
                self.pending.push(index);
            }
            Fate::Direct => node.fate = fate,
            Fate::Indirect | Fate::Reachable => {}
        }
    }

    /// Gives `fate` to all that the blocks reached so far lead to.
    pub fn flood(&mut self, fate: Fate, touched: Touched<'_>) {
        while let Some(index) = self.pending.pop() {
            let Node { start, size, .. } = self.nodes[index];
            touched(start..start + size, &mut |part| self.scan(part, fate));
        }
    }

    /// Tells direct leaks from indirect ones among the blocks that were never reached.
    pub fn classify(&mut self, touched: Touched<'_>) {
        for index in 0..self.nodes.len() {
            if self.nodes[index].fate == Fate::Unknown {
                self.reach(self.nodes[index].start, Fate::Indirect);
                self.flood(Fate::Indirect, touched);
                self.nodes[index].fate = Fate::Direct;
            }
        }
        self.nodes.retain(|node| node.fate != Fate::Reachable);
    }
}

/// The program cannot read a pointer from a page that faults either.
fn readable_runs(mut rest: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    // SAFETY: a fault is caught.
    let probe = |at: usize| os::catch_fault(|| _ = unsafe { (at as *const u8).read_volatile() });
    core::iter::from_fn(move || {
        let pages = (rest.start / PAGE * PAGE..rest.end).step_by(PAGE);
        let mut pages = pages.map(|page| page.max(rest.start));
        let start = pages.find(|at| !rest.is_empty() && probe(*at))?;
        let end = pages.find(|at| !probe(*at)).unwrap_or(rest.end);
        rest.start = end;
        Some(start..end)
    })
}

#[cfg(test)]
mod tests {
    use super::Fate::{Direct, Indirect};
    use super::*;

    /// The fates of the leaked ones among four blocks, when each `(from, to)` is a pointer.
    fn leaks(root: Option<usize>, pointers: &[(usize, usize)]) -> Vec<(u32, Fate)> {
        let mut memory = vec![[0usize; 8]; 4];
        let start = memory.as_mut_ptr() as usize;
        let address = |block: usize| start + block * 64;
        for &(from, to) in pointers {
            memory[from][to] = address(to) + 5;
        }
        std::hint::black_box(&mut memory);
        let node = |block: usize| Node {
            start: address(block),
            size: 32,
            trace: TraceId(block as u32),
            fate: Fate::Unknown,
        };
        let mut graph = Graph::new((0..4).rev().map(node).collect());
        let whole: Touched<'_> = &mut |range, visit| visit(range);
        root.inspect(|&root| graph.reach(address(root), Fate::Reachable));
        graph.flood(Fate::Reachable, whole);
        graph.classify(whole);
        graph.nodes.iter().map(|it| (it.trace.0, it.fate)).collect()
    }

    #[test]
    fn a_chain_has_one_direct_leak_wherever_its_head_lies() {
        let expected = [(0, Indirect), (1, Indirect), (2, Direct)];
        assert_eq!(leaks(Some(3), &[(2, 0), (0, 1)]), expected);
    }

    #[test]
    fn a_cycle_has_one_direct_leak_unless_something_leads_to_it() {
        let cycle = [(0, 1), (1, 0), (2, 2), (3, 2)];
        assert_eq!(leaks(Some(3), &cycle), [(0, Direct), (1, Indirect)]);
        assert_eq!(leaks(Some(1), &cycle), [(2, Indirect), (3, Direct)]);
    }
}
