//! The `WEAVEC_RT_*` environment variables.

use core::ffi::CStr;
use core::sync::atomic::{AtomicPtr, Ordering};

use crate::os;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The fewest newly released bytes that start a sweep.
    pub quarantine: usize,
    pub stats: bool,
    pub leaks: bool,
    pub stack_depth: Option<usize>,
    #[cfg(target_os = "linux")]
    pub sweep_signal: i32,
    /// Whether to go on after an error.
    pub keep_going: bool,
    pub exit_code: Option<u8>,
    /// The paths point into the environment, so they are good only during start-up.
    pub log: Option<&'static CStr>,
    pub json: Option<&'static CStr>,
    pub suppressions: Option<&'static CStr>,
}

/// A leak is known by its allocation stack alone.
const LEAK_STACK_DEPTH: usize = 30;

static DEFAULTS: Options = Options {
    quarantine: 8 << 20,
    stats: false,
    leaks: false,
    stack_depth: None,
    #[cfg(target_os = "linux")]
    sweep_signal: os::signal::DEFAULT_SWEEP_SIGNAL,
    keep_going: false,
    exit_code: None,
    log: None,
    json: None,
    suppressions: None,
};
static CURRENT: AtomicPtr<Options> = AtomicPtr::new((&raw const DEFAULTS).cast_mut());

/// The defaults, until [`init`] has run.
pub fn get() -> &'static Options {
    // SAFETY: it points to a static that is no longer written.
    unsafe { &*CURRENT.load(Ordering::Acquire) }
}

/// # Safety
/// It is called once.
pub unsafe fn init() {
    static mut CHOSEN: Options = DEFAULTS;
    let size = "a size such as 65536, 512K, 16M or 1G";
    #[cfg(target_os = "linux")]
    let signal = "the name or number of SIGPWR, SIGSTKFLT, SIGUSR1, SIGUSR2 or a real-time signal";
    let leaks = variable(c"WEAVEC_RT_LEAKS", "0 or 1", parse_switch).unwrap_or(DEFAULTS.leaks);
    let depth = |text: &str| Some(text.parse::<core::num::NonZeroU8>().ok()?.get().into());
    let options = Options {
        leaks,
        quarantine: variable(c"WEAVEC_RT_QUARANTINE", size, parse_size)
            .unwrap_or(DEFAULTS.quarantine),
        stats: variable(c"WEAVEC_RT_STATS", "0 or 1", parse_switch).unwrap_or(DEFAULTS.stats),
        stack_depth: variable(c"WEAVEC_RT_STACK_DEPTH", "1 to 255", depth)
            .or(leaks.then_some(LEAK_STACK_DEPTH)),
        #[cfg(target_os = "linux")]
        sweep_signal: variable(c"WEAVEC_RT_SWEEP_SIGNAL", signal, parse_signal)
            .unwrap_or(DEFAULTS.sweep_signal),
        keep_going: variable(c"WEAVEC_RT_MODE", "trap or report", parse_mode)
            .unwrap_or(DEFAULTS.keep_going),
        exit_code: variable(c"WEAVEC_RT_EXITCODE", "0 to 255", |text| text.parse().ok()),
        log: path(c"WEAVEC_RT_LOG"),
        json: path(c"WEAVEC_RT_JSON"),
        suppressions: path(c"WEAVEC_RT_SUPPRESSIONS"),
    };
    // SAFETY: nothing refers to it before the store below.
    unsafe { CHOSEN = options };
    CURRENT.store(&raw mut CHOSEN, Ordering::Release);
}

fn variable<T>(name: &CStr, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let text = os::unprivileged_variable(name)?.to_string_lossy();
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    let value = parse(text);
    if value.is_none() {
        let name = name.to_string_lossy();
        os::say(format_args!(
            "ignoring {name}={text:?}: expected {expected}"
        ));
    }
    value
}

fn path(name: &CStr) -> Option<&'static CStr> {
    os::unprivileged_variable(name).filter(|path| !path.is_empty())
}

fn parse_mode(text: &str) -> Option<bool> {
    match text {
        "trap" => Some(false),
        "report" => Some(true),
        _ => None,
    }
}

fn parse_size(text: &str) -> Option<usize> {
    let (number, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let shift = match unit.trim().to_ascii_uppercase().as_str() {
        "" | "B" => 0,
        "K" | "KB" | "KIB" => 10,
        "M" | "MB" | "MIB" => 20,
        "G" | "GB" | "GIB" => 30,
        _ => return None,
    };
    number.parse::<usize>().ok()?.checked_mul(1 << shift)
}

fn parse_switch(text: &str) -> Option<bool> {
    match text {
        "0" => Some(false),
        "1" => Some(true),
        _ => None,
    }
}

/// Only signals that the kernel never raises itself, and that end a process by default.
#[cfg(target_os = "linux")]
fn parse_signal(text: &str) -> Option<i32> {
    let named = [
        ("PWR", libc::SIGPWR),
        ("STKFLT", libc::SIGSTKFLT),
        ("USR1", libc::SIGUSR1),
        ("USR2", libc::SIGUSR2),
    ];
    let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
    let text = text.to_ascii_uppercase();
    let name = text.strip_prefix("SIG").unwrap_or(&text);
    let relative = |prefix, base: i32| match name.strip_prefix(prefix)? {
        "" => Some(base),
        offset => base.checked_add(offset.parse().ok()?),
    };
    let signal = (named
        .iter()
        .find(|entry| entry.0 == name)
        .map(|entry| entry.1))
    .or_else(|| relative("RTMIN", *real_time.start()))
    .or_else(|| relative("RTMAX", *real_time.end()))
    .or_else(|| name.parse().ok())?;
    (real_time.contains(&signal) || named.iter().any(|entry| entry.1 == signal)).then_some(signal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_suffixes() {
        assert_eq!(parse_size("0"), Some(0));
        assert_eq!(parse_size("512k"), Some(512 << 10));
        assert_eq!(parse_size("16 MiB"), Some(16 << 20));
        for bad in ["M", "-1", "1.5G", "4X", "99999999999999G"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn only_spare_signals_can_stop_threads() {
        assert_eq!(parse_signal("SIGUSR2"), Some(libc::SIGUSR2));
        assert_eq!(parse_signal("rtmin+2"), Some(libc::SIGRTMIN() + 2));
        assert_eq!(parse_signal("64"), Some(64));
        for bad in ["9", "SIGSEGV", "32", "65", "RTMAX+1"] {
            assert_eq!(parse_signal(bad), None, "{bad}");
        }
    }
}
