//! How far a run has come, for another thread to show.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// In bytes of input.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    pub fn done_of_total(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    /// Adds a file that is yet to be guarded.
    pub(crate) fn expect(self: &Arc<Self>, size: u64) -> Arc<Meter> {
        self.total.fetch_add(size, Relaxed);
        Arc::new(Meter {
            progress: self.clone(),
            size,
            left: size.into(),
        })
    }
}

/// One file's part. It is all done once this is dropped.
#[derive(Default)]
pub struct Meter {
    progress: Arc<Progress>,
    size: u64,
    left: AtomicU64,
}

impl Meter {
    /// Roughly the shares of the time that these phases take.
    pub const LIFTING: f64 = 0.25;
    pub const COPYING: f64 = 0.6;

    pub fn advance(&self, share: f64) {
        let step = (self.size as f64 * share) as u64;
        let less = |left: u64| left.checked_sub(step);
        if self.left.fetch_update(Relaxed, Relaxed, less).is_ok() {
            self.progress.done.fetch_add(step, Relaxed);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        (self.progress.done).fetch_add(*self.left.get_mut(), Relaxed);
    }
}
