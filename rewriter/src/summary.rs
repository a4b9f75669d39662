//! What was guarded, and what was not.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;

/// Why some code runs without checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unguarded {
    Unidentified,
    ForeignCode,
    UnwindTables,
    Pinned,
    ReadsOwnAddress,
}

impl Unguarded {
    fn reason(self) -> &'static str {
        match self {
            Self::Unidentified => "not recognised as code",
            Self::ForeignCode => "a virtual machine's own code, which compiled code never calls",
            Self::UnwindTables => "their unwind or exception tables cannot be moved",
            Self::Pinned => "tied to their address by a text relocation or a restartable sequence",
            Self::ReadsOwnAddress => "in functions that read their own address",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AccessCounts {
    pub checked: u64,
    /// An earlier check of the same bytes stands for them.
    pub covered: u64,
    pub outside_heap: u64,
    pub unknown_extent: u64,
    pub speculative: u64,
}

impl Sum for AccessCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |total, more| Self {
            checked: total.checked + more.checked,
            covered: total.covered + more.covered,
            outside_heap: total.outside_heap + more.outside_heap,
            unknown_extent: total.unknown_extent + more.unknown_extent,
            speculative: total.speculative + more.speculative,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub functions: u64,
    pub guarded_bytes: u64,
    pub unguarded_bytes: BTreeMap<Unguarded, u64>,
    /// `None` if no checks were asked for.
    pub accesses: Option<AccessCounts>,
    /// Functions that run unguarded when they are called through a pointer.
    pub unredirected_entries: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = self.guarded_bytes + self.unguarded_bytes.values().sum::<u64>();
        // Rounded down, so that 100% means all.
        let share = (self.guarded_bytes * 10_000)
            .checked_div(found)
            .unwrap_or(10_000);
        writeln!(
            out,
            "  code      {}.{:02}% {} ({} of {found} bytes, {} functions)",
            share / 100,
            share % 100,
            if self.accesses.is_some() {
                "guarded"
            } else {
                "moved"
            },
            self.guarded_bytes,
            self.functions,
        )?;
        let accesses = self.accesses.unwrap_or_default();
        match self.accesses {
            None => writeln!(out, "  accesses  0 checked: checks are off")?,
            Some(AccessCounts {
                checked,
                covered,
                outside_heap,
                ..
            }) => writeln!(
                out,
                "  accesses  {checked} checked, {covered} covered by an earlier check, {outside_heap} cannot reach the heap",
            )?,
        }
        let code = self
            .unguarded_bytes
            .iter()
            .map(|(why, &bytes)| (bytes, "bytes", why.reason()));
        let others = [
            (
                self.unredirected_entries,
                "entry points",
                "no room for a jump, so calls through a pointer run the original",
            ),
            (
                accesses.unknown_extent,
                "accesses",
                "their extent cannot be worked out",
            ),
            (
                accesses.speculative,
                "loads",
                "speculative, and their address is gone when they are selected",
            ),
        ];
        for (count, what, reason) in code.chain(others).filter(|(count, ..)| *count > 0) {
            writeln!(out, "  unguarded {count} {what}: {reason}")?;
        }
        Ok(())
    }
}
