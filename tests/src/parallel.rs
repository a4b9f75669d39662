//! Spreads independent jobs over the machine's cores.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use anyhow::{Result, anyhow};

/// Makes a value for the first thread that needs it. A failure is given to them all.
pub fn once<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    let result = cell.get_or_init(make).as_ref();
    result.map_err(|error| anyhow!("{error:#}"))
}

/// Starts the jobs in order, and gives their results in that order.
pub fn map<T: Sync, R: Send + Sync>(items: &[T], job: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results = Vec::from_iter(items.iter().map(|_| OnceLock::new()));
    let next = AtomicUsize::new(0);
    let work = || {
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            results[index].get_or_init(|| job(item));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    results
        .into_iter()
        .filter_map(OnceLock::into_inner)
        .collect()
}
