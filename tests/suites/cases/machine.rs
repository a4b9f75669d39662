//! What a scenario may need of the machine.

use std::fs;

use anyhow::Result;

/// A need is `root`, `io_uring`, `hugetlbfs`, `hugepages`, or a CPU feature as `/proc/cpuinfo` spells it.
pub fn first_unmet(needs: &[String]) -> Result<Option<&str>> {
    for need in needs {
        let is_met = match need.as_str() {
            "root" => weavec_tests::packages::is_root(),
            #[cfg(target_os = "linux")]
            "io_uring" => has_io_uring(),
            "hugetlbfs" => fs::read_to_string("/proc/filesystems")?.contains("hugetlbfs"),
            "hugepages" => has_huge_pages(),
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

/// Whether the administrator has set aside enough pages of 2 MiB for tests that run side by side.
fn has_huge_pages() -> bool {
    let free = fs::read_to_string("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages");
    free.is_ok_and(|free| free.trim().parse().is_ok_and(|free: u32| free >= 16))
}

/// Kernels may lack it, and containers often forbid it.
#[cfg(target_os = "linux")]
fn has_io_uring() -> bool {
    // SAFETY: with a null pointer the call can only fail, and how it does is the answer.
    unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, 0) };
    std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
}
