//! What a scenario may need of the machine.

use std::fs;

use anyhow::Result;

/// A need is `root`, `io_uring`, or a CPU feature as `/proc/cpuinfo` spells it.
pub fn first_unmet(needs: &[String]) -> Result<Option<&str>> {
    for need in needs {
        let is_met = match need.as_str() {
            "root" => weavec_tests::packages::is_root(),
            #[cfg(target_os = "linux")]
            "io_uring" => has_io_uring(),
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

/// Kernels may lack it, and containers often forbid it.
#[cfg(target_os = "linux")]
fn has_io_uring() -> bool {
    // SAFETY: with a null pointer the call can only fail, and how it does is the answer.
    unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, 0) };
    std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
}
