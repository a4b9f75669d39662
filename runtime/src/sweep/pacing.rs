//! When to sweep. A sweep costs in proportion to what it scans, so it waits for releases in the
//! same proportion.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use core::time::Duration;

/// A thread reports its releases, and asks whether a sweep is due, after this many bytes.
pub const RELEASE_BATCH: usize = 32 << 10;
/// A sweep that can wait does so for this many times the last one's duration.
const REST_FACTOR: u32 = 8;
/// So many abandoned sweeps in a row are worth a warning.
const FAILURES_TO_WARN: u32 = 4;
/// Each doubles the wait for the next attempt, up to this many.
const MAX_BACKOFF: u32 = 6;

/// Written under the heap's lock. Times are in nanoseconds.
pub struct History {
    pub sweeps: AtomicU64,
    pub abandoned: AtomicU64,
    pub longest_pause: AtomicU64,
    pub total_pause: AtomicU64,
    rested_at: AtomicU64,
    /// What the last sweep scanned outside the heap.
    root_bytes: AtomicUsize,
    failures_in_a_row: AtomicU32,
    most_failures_in_a_row: AtomicU32,
}

/// The free memory worth keeping after a sweep: what may be allocated before the next.
pub fn reserve(live: usize, quarantine: usize) -> usize {
    quarantine.saturating_mul(2).max(live / 2)
}

impl History {
    pub(super) const fn new() -> Self {
        Self {
            sweeps: AtomicU64::new(0),
            abandoned: AtomicU64::new(0),
            longest_pause: AtomicU64::new(0),
            total_pause: AtomicU64::new(0),
            rested_at: AtomicU64::new(0),
            root_bytes: AtomicUsize::new(0),
            failures_in_a_row: AtomicU32::new(0),
            most_failures_in_a_row: AtomicU32::new(0),
        }
    }

    pub(super) fn is_due(
        &self,
        released: usize,
        live: usize,
        quarantine: usize,
        now: impl Fn() -> Duration,
    ) -> bool {
        let released = released >> self.failures_in_a_row.load(Relaxed).min(MAX_BACKOFF);
        let threshold = quarantine
            .max((live + self.root_bytes.load(Relaxed)) / 4)
            .max(1);
        released >= threshold
            && (released / 2 >= threshold
                || now().as_nanos() as u64 >= self.rested_at.load(Relaxed))
    }

    /// `root_bytes` is `None` for an abandoned sweep. It says whether to warn, which is once.
    pub(super) fn record(&self, time: Range<Duration>, root_bytes: Option<usize>) -> bool {
        let pause = time.end - time.start;
        self.sweeps.fetch_add(1, Relaxed);
        self.longest_pause
            .fetch_max(pause.as_nanos() as u64, Relaxed);
        self.total_pause.fetch_add(pause.as_nanos() as u64, Relaxed);
        self.rested_at
            .store((time.end + pause * REST_FACTOR).as_nanos() as u64, Relaxed);
        if let Some(bytes) = root_bytes {
            self.root_bytes.store(bytes, Relaxed);
            self.failures_in_a_row.store(0, Relaxed);
            return false;
        }
        self.abandoned.fetch_add(1, Relaxed);
        let failures = self.failures_in_a_row.fetch_add(1, Relaxed) + 1;
        self.most_failures_in_a_row.fetch_max(failures, Relaxed) < failures
            && failures == FAILURES_TO_WARN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_sweep_waits_for_a_rest_unless_twice_overdue() {
        let history = History::new();
        history.record(Duration::ZERO..SECOND, Some(400));
        let due =
            |released, live, seconds| history.is_due(released, live, 1000, || SECOND * seconds);
        assert!(!due(999, 0, 100));
        assert!(!due(1000, 0, 8) && due(1000, 0, 9));
        assert!(due(2000, 0, 1));
        assert!(!due(2099, 8000, 100) && due(2100, 8000, 100));
    }

    #[test]
    fn lasting_failure_backs_off_and_warns_once() {
        let history = History::new();
        let fail = || {
            (0..6)
                .filter(|_| history.record(SECOND..SECOND, None))
                .count()
        };
        assert_eq!(fail(), 1);
        assert!(!history.is_due(63_000, 0, 1000, || SECOND));
        history.record(SECOND..SECOND, Some(0));
        assert!(history.is_due(1000, 0, 1000, || SECOND));
        assert_eq!(fail(), 0);
    }
}
