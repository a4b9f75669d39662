//! What a scenario may need of the machine.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;

/// A need is `root`, or a CPU feature as `/proc/cpuinfo` spells it.
pub fn first_unmet(needs: &[String]) -> Result<Option<&str>> {
    for need in needs {
        let is_met = match need.as_str() {
            "root" => fs::metadata("/proc/self")?.uid() == 0,
            feature => fs::read_to_string("/proc/cpuinfo")?
                .split_whitespace()
                .any(|word| word == feature),
        };
        if !is_met {
            return Ok(Some(need));
        }
    }
    Ok(None)
}
