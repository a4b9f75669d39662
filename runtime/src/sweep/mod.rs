//! The sweep: stop the other threads, look for pointers to quarantined blocks, and recycle the
//! blocks that have none.

mod pacing;
mod roots;
mod survey;
pub(crate) mod words;

use core::sync::atomic::Ordering::Relaxed;

pub use pacing::{History, RELEASE_BATCH};
pub use roots::STACKS_MAY_NEST;
pub use survey::survey;

use crate::heap::{Central, Collection, HEAP};
use crate::os::{self, Lock, signal::Quiet};
use crate::thread::{self, Stopped, THREADS};
use crate::trace::Caller;
use crate::{options, process, report, signals};
use roots::Roots;

pub static HISTORY: History = History::new();

/// Only ever taken with the heap's lock held.
static WORKSPACE: Lock<Workspace> = Lock::new(Workspace {
    roots: Roots::EMPTY,
    buffers: None,
});

/// What a sweep needs is kept here, since the thread that runs it may have little stack.
struct Workspace {
    roots: Roots,
    buffers: Option<&'static mut Buffers>,
}

struct Buffers {
    threads: [u8; 16 << 10],
    mappings: [u8; 16 << 10],
    pages: [u8; 32 << 10],
}

/// Gets what a sweep needs now, so that it can still run when memory is short.
pub fn init() {
    let _central = HEAP.central.lock();
    let mut workspace = WORKSPACE.lock();
    workspace.roots.reserve();
    // SAFETY: the mapping is zeroed and kept for good.
    workspace.buffers = os::map(size_of::<Buffers>()).map(|start| unsafe { start.cast().as_mut() });
}

pub fn run_if_due(caller: &Caller) {
    let due = || {
        HISTORY.is_due(
            HEAP.usage.pressure(),
            HEAP.usage.live(),
            options::get().quarantine,
            os::now,
        )
    };
    if due() {
        run_if(due, caller);
    }
}

/// Sweeps because an allocation failed.
pub fn run_for_memory(caller: &Caller) {
    run_if(|| true, caller);
}

#[inline(never)]
fn run_if(still_wanted: impl Fn() -> bool, caller: &Caller) {
    let Some(mut central) = HEAP.central.lock_unless_mine() else {
        return;
    };
    if !still_wanted() || process::is_borrowed() {
        return;
    }
    let quiet = Quiet::new();
    os::with_registers_on_stack(|sp| _ = sweep(&mut central, sp));
    let damaged = central.damaged.take();
    // Pending handlers run next, and may allocate.
    drop(central);
    drop(quiet);
    if let Some(address) = damaged {
        report::damaged_poison(address, caller);
    }
}

/// `None` if the runtime has yet to start.
#[inline(never)]
fn sweep(central: &mut Central, sp: usize) -> Option<()> {
    thread::current()?;
    signals::are_installed().then_some(())?;
    let Workspace { roots, buffers } = &mut *WORKSPACE.lock();
    let buffers = buffers.as_mut()?;
    let mut registry = THREADS.lock();

    let started = os::now();
    let collection = Collection::begin(&HEAP, central);
    let root_bytes =
        Stopped::all(&mut registry, &mut buffers.threads, sp).and_then(|mut threads| {
            let bytes = roots.mark(
                &collection,
                &threads,
                &mut buffers.mappings,
                &mut buffers.pages,
            )?;
            threads.stayed_stopped().then_some(bytes)
        });
    if root_bytes.is_some() {
        collection.recycle(pacing::reserve(
            HEAP.usage.live(),
            options::get().quarantine,
        ));
    } else {
        collection.abandon();
    }
    registry.reap(central);
    if HISTORY.record(started..os::now(), root_bytes) {
        let hint = signals::sweep_signal().map(|it| alloc::format!(" (is signal {it} blocked?)"));
        os::say(format_args!(
            "sweeps cannot stop every thread or find every mapping, so released memory is not \
             being reused{}",
            hint.unwrap_or_default()
        ));
    }
    Some(())
}

/// The lines that `WEAVEC_RT_STATS=1` prints.
pub fn statistics() -> alloc::string::String {
    let usage = &HEAP.usage;
    usage.note_quarantine();
    let milliseconds = |nanoseconds: u64| nanoseconds as f64 / 1e6;
    alloc::format!(
        "=={pid}==WeaveC: sweeps: {}, abandoned: {}, longest pause: {:.3} ms, total pause: {:.3} ms\n\
         =={pid}==WeaveC: peak live: {} bytes, peak quarantined: {} bytes, peak retained: {} bytes\n",
        HISTORY.sweeps.load(Relaxed),
        HISTORY.abandoned.load(Relaxed),
        milliseconds(HISTORY.longest_pause.load(Relaxed)),
        milliseconds(HISTORY.total_pause.load(Relaxed)),
        usage.peak_live.load(Relaxed),
        usage.peak_quarantined.load(Relaxed),
        usage.peak_retained.load(Relaxed),
        pid = os::pid(),
    )
}
