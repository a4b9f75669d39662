//! The stopped process, for a search other than the sweep's.

use core::ops::Range;

use super::roots::Roots;
use super::{WORKSPACE, Workspace};
use crate::heap::{Block, Central, HEAP};
use crate::os::mappings::{Pages, Sharing};
use crate::os::{self, signal::Quiet};
use crate::thread::{self, Stopped, THREADS};
use crate::{process, signals};

pub struct Survey<'a> {
    central: &'a Central,
    roots: &'a mut Roots,
    threads: &'a Stopped<'a>,
    mappings: &'a mut [u8],
    pages: Pages<'a>,
}

/// Runs `work` with the heap locked and the other threads stopped; `None` if they cannot be. The
/// calling thread's stack and registers are roots, or only its stack above `live_from`.
pub fn survey<T>(
    live_from: Option<usize>,
    work: impl FnOnce(&mut Survey<'_>) -> Option<T>,
) -> Option<T> {
    thread::current().filter(|_| !process::is_borrowed())?;
    signals::are_installed().then_some(())?;
    let _quiet = Quiet::new();
    let central = &*HEAP.central.lock_unless_mine()?;
    let (mut work, mut result) = (Some(work), None);
    let mut run = |sp| {
        let Workspace { roots, buffers } = &mut *WORKSPACE.lock();
        let (buffers, mut registry) = (buffers.as_mut()?, THREADS.lock());
        let mut threads = Stopped::all(&mut registry, &mut buffers.threads, sp)?;
        let result = work.take()?(&mut Survey {
            central,
            roots,
            threads: &threads,
            mappings: &mut buffers.mappings,
            pages: Pages::new(&mut buffers.pages),
        });
        result.filter(|_| threads.stayed_stopped())
    };
    os::with_registers_on_stack(|sp| result = run(live_from.map_or(sp, |it| it + os::RED_ZONE)));
    result
}

impl Survey<'_> {
    pub fn for_each_live_block(&self, visit: impl FnMut(Block)) {
        HEAP.for_each_live_block(self.central, visit);
    }

    /// The arguments of the threads that have yet to start.
    pub fn arguments(&self) -> impl Iterator<Item = usize> {
        self.threads.arguments().map(os::untagged)
    }

    /// `None` if some may have been missed.
    pub fn for_each_root(&mut self, visit: impl FnMut(Range<usize>)) -> Option<()> {
        (self.roots).for_each(self.threads, self.mappings, &mut self.pages, visit)
    }

    /// Visits a block, less the untouched pages of a large one.
    pub fn for_each_touched(&mut self, block: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        match block.len() < os::HUGE_PAGE {
            true => visit(block),
            false => self.pages.for_each_touched(block, Sharing::Private, visit),
        }
    }
}
