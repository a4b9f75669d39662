//! How many globals were protected, and how.

use std::fmt;

#[derive(Clone, Copy, Debug, Default)]
pub struct GlobalCounts {
    pub with_redzones: u64,
    /// Nothing holds their address, so nothing can overrun them.
    pub reached_directly: u64,
    pub lacking_a_redzone: u64,
    pub in_sets: u64,
    pub of_doubtful_size: u64,
    pub scanned: u64,
}

impl fmt::Display for GlobalCounts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (whole, direct) = (self.with_redzones, self.reached_directly);
        writeln!(
            out,
            "  globals   {} bound library calls, {whole} of them between redzones; {direct} cannot be overrun",
            whole + self.lacking_a_redzone,
        )?;
        let reasons = [
            (self.in_sets, "they may belong to a linker set"),
            (self.of_doubtful_size, "their size is in doubt"),
            (self.scanned, "the file may scan whole data segments"),
        ];
        for (count, reason) in reasons.into_iter().filter(|(count, _)| *count > 0) {
            writeln!(out, "  unguarded {count} globals: {reason}")?;
        }
        Ok(())
    }
}
