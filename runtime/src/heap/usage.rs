//! How many bytes are live and how many in quarantine. Small blocks count with their redzones.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// A released large block holds only addresses and table entries, so it weighs this much less.
const UNMAPPED_DISCOUNT: usize = 64;

pub struct Usage {
    /// Live blocks, slots in threads' caches, and small blocks in quarantine.
    used: AtomicUsize,
    /// Small blocks released since the last sweep. Threads add to it in batches.
    released_small: AtomicUsize,
    released_large: AtomicUsize,
    /// What the last sweep found a pointer to.
    retained_small: AtomicUsize,
    retained_large: AtomicUsize,
    pub peak_live: AtomicUsize,
    pub peak_quarantined: AtomicUsize,
    pub peak_retained: AtomicUsize,
}

impl Usage {
    pub(super) const fn new() -> Self {
        Self {
            used: AtomicUsize::new(0),
            released_small: AtomicUsize::new(0),
            released_large: AtomicUsize::new(0),
            retained_small: AtomicUsize::new(0),
            retained_large: AtomicUsize::new(0),
            peak_live: AtomicUsize::new(0),
            peak_quarantined: AtomicUsize::new(0),
            peak_retained: AtomicUsize::new(0),
        }
    }

    pub fn live(&self) -> usize {
        let quarantined = self.released_small.load(Relaxed) + self.retained_small.load(Relaxed);
        self.used.load(Relaxed).saturating_sub(quarantined)
    }

    /// The weight of what has been released since the last sweep.
    pub fn pressure(&self) -> usize {
        self.released_small.load(Relaxed) + self.released_large.load(Relaxed) / UNMAPPED_DISCOUNT
    }

    pub fn release_small(&self, bytes: usize) {
        self.released_small.fetch_add(bytes, Relaxed);
    }

    /// Brings `peak_quarantined` up to date.
    pub fn note_quarantine(&self) {
        let parts = [
            &self.released_small,
            &self.released_large,
            &self.retained_small,
            &self.retained_large,
        ];
        raise(
            &self.peak_quarantined,
            parts.iter().map(|part| part.load(Relaxed)).sum(),
        );
    }

    // The heap's lock is held for the rest, so they need no atomic arithmetic.

    pub(super) fn add_used(&self, bytes: usize) {
        self.used.store(self.used.load(Relaxed) + bytes, Relaxed);
        raise(&self.peak_live, self.live());
    }

    pub(super) fn remove_used(&self, bytes: usize) {
        self.used.store(self.used.load(Relaxed) - bytes, Relaxed);
    }

    pub(super) fn release_large(&self, bytes: usize) {
        self.remove_used(bytes);
        self.released_large.fetch_add(bytes, Relaxed);
    }

    pub(super) fn start_sweep(&self) {
        self.note_quarantine();
        self.released_small.store(0, Relaxed);
        self.released_large.store(0, Relaxed);
    }

    pub(super) fn set_retained(&self, small: usize, large: usize) {
        self.retained_small.store(small, Relaxed);
        self.retained_large.store(large, Relaxed);
        raise(&self.peak_retained, small + large);
    }
}

fn raise(peak: &AtomicUsize, value: usize) {
    if value > peak.load(Relaxed) {
        peak.store(value, Relaxed);
    }
}
