//! Stopping every other thread for a sweep.

use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::time::Duration;

use super::park::{HELD, PARKED, RESUMPTIONS, RUNNING, SIGNALLED, STOPPED, WATCHED, wait_while};
use super::{Member, Registry, Thread};
use crate::options;
use crate::os::tasks::{self, Status};
use crate::os::{self, signal};

/// How long to wait before asking what the silent threads are doing. It doubles each time.
const FIRST_PATIENCE: Duration = Duration::from_micros(500);
/// How long a thread may run with the signal blocked, as libc's own code does for a moment.
const BLOCKED_LIMIT: Duration = Duration::from_millis(250);
/// How long a thread may be kept from running.
const LIMIT: Duration = Duration::from_secs(4);

/// How many threads are in the state `SIGNALLED`.
static UNANSWERED: AtomicU32 = AtomicU32::new(0);

/// The other threads go on when this is dropped.
pub struct Stopped<'a> {
    registry: &'a mut Registry,
    buffer: &'a mut [u8],
    signal: i32,
    /// The members after these have no record of their own, and got one for this sweep.
    registered: usize,
}

pub fn stop_signal() -> Option<i32> {
    Some(options::get().sweep_signal)
}

/// Waits out the sweep, if a sweep sent this signal. The kernel has put every register on the
/// stack.
pub fn answer_stop_signal(info: &libc::siginfo_t) -> bool {
    // The record comes with the signal because a bare `clone` has no thread-local storage.
    let Some(record) = tasks::sent_value(info).filter(|at| os::private_range().contains(at)) else {
        return false;
    };
    // SAFETY: `Stopped::ask` sent it, and records are never unmapped.
    let thread = unsafe { &*(record as *const Thread) };
    if thread.tid.load(Relaxed) == os::tid() {
        thread.stop_if_signalled();
    }
    true
}

impl Thread {
    /// The calling thread waits out the sweep that has signalled it.
    pub(super) fn stop_if_signalled(&self) {
        if self.state.load(Acquire) != SIGNALLED {
            return;
        }
        os::with_registers_on_stack(|sp| {
            self.publish(sp);
            if self.settle(STOPPED) {
                wait_while(|| self.state.load(Acquire) == STOPPED);
            }
        });
    }

    /// An alternate stack may lie inside the thread's own, above frames that are still live.
    fn publish(&self, sp: usize) {
        self.sp
            .store(if signal::on_alternate_stack() { 0 } else { sp }, Release);
    }

    /// Leaves the state `SIGNALLED`.
    fn settle(&self, state: u32) -> bool {
        let settled = self.change(SIGNALLED, state);
        if settled && UNANSWERED.fetch_sub(1, SeqCst) == 1 {
            os::wake(&UNANSWERED, 1);
        }
        settled
    }
}

impl<'a> Stopped<'a> {
    /// `None` if some thread could not be accounted for. `sp` is the calling thread's.
    pub fn all(registry: &'a mut Registry, buffer: &'a mut [u8], sp: usize) -> Option<Self> {
        let me = super::registered()?;
        me.publish(sp);
        let registered = registry.members.len();
        let mut stopped = Self {
            registry,
            buffer,
            signal: options::get().sweep_signal,
            registered,
        };
        if os::single_threaded() {
            return Some(stopped);
        }
        // A bare `clone` leaves its child with records that name the parent's threads.
        (me.tid.load(Relaxed) == os::tid()).then_some(())?;
        stopped
            .registry
            .members
            .sort_unstable_by_key(|member| member.tid);
        let mut asked = 0;
        while asked < stopped.registry.members.len() {
            for index in asked..stopped.registry.members.len() {
                let member = stopped.registry.members[index];
                if member.tid != 0 && !core::ptr::eq(member.thread, me) {
                    stopped.ask(member, index >= registered);
                }
            }
            asked = stopped.registry.members.len();
            stopped.await_answers()?;
            stopped.add_strangers()?;
        }
        Some(stopped)
    }

    /// The parts of stacks that are below their stack pointers.
    pub fn dead_stacks(&self) -> impl Iterator<Item = Range<usize>> {
        self.registry.dead_stacks()
    }

    /// The arguments of the threads that have yet to start.
    pub fn arguments(&self) -> impl Iterator<Item = usize> {
        self.registry.arguments()
    }

    /// Whether the threads that could not be signalled have stayed asleep.
    pub fn stayed_stopped(&mut self) -> bool {
        let mut watched = self
            .registry
            .members
            .iter()
            .filter(|member| member.thread.state.load(Acquire) == WATCHED);
        watched.all(|member| {
            let before = member.thread.switches.load(Relaxed);
            matches!(tasks::status(member.tid, self.buffer), Status::Asleep { switches, .. } if switches == before)
        })
    }

    fn ask(&mut self, member: Member, is_stranger: bool) {
        let thread = member.thread;
        loop {
            if thread.change(PARKED, HELD) {
                return;
            }
            UNANSWERED.fetch_add(1, SeqCst);
            if thread.change(RUNNING, SIGNALLED) {
                break;
            }
            UNANSWERED.fetch_sub(1, SeqCst);
        }
        // Most strangers are libc's helpers or the kernel's, which never answer.
        if is_stranger {
            self.chase(member);
        } else {
            self.send(member);
        }
    }

    fn send(&self, Member { tid, thread }: Member) {
        if !tasks::send(tid, self.signal, core::ptr::from_ref(thread) as usize) {
            thread.withdraw();
            thread.settle(RUNNING);
        }
    }

    /// Deals with a thread that has not answered, and says whether it may never.
    fn chase(&mut self, member: Member) -> bool {
        let thread = member.thread;
        match tasks::status(member.tid, self.buffer) {
            Status::Absent => {
                thread.withdraw();
                thread.settle(RUNNING);
            }
            Status::Asleep {
                blocked,
                switches,
                interruptible,
            } if blocked.contains(self.signal) || !interruptible => {
                thread.switches.store(switches, Relaxed);
                if thread.settle(WATCHED) {
                    thread.sp.store(0, Relaxed);
                }
            }
            Status::Running { blocked } if blocked.contains(self.signal) => return true,
            Status::Unknown => {
                self.send(member);
                return true;
            }
            // The first signal may have merged with one left from an earlier sweep.
            _ if thread.state.load(Acquire) == SIGNALLED => self.send(member),
            _ => {}
        }
        false
    }

    fn await_answers(&mut self) -> Option<()> {
        let (mut patience, mut waited) = (FIRST_PATIENCE, Duration::ZERO);
        while let unanswered @ 1.. = UNANSWERED.load(SeqCst) {
            if os::wait(&UNANSWERED, unanswered, Some(patience))
                || UNANSWERED.load(SeqCst) < unanswered
            {
                continue;
            }
            waited += patience;
            patience = (patience * 2).min(BLOCKED_LIMIT / 8);
            for index in 0..self.registry.members.len() {
                let member = self.registry.members[index];
                if member.thread.state.load(Acquire) == SIGNALLED {
                    let limit = if self.chase(member) {
                        BLOCKED_LIMIT
                    } else {
                        LIMIT
                    };
                    (waited < limit).then_some(())?;
                }
            }
        }
        Some(())
    }

    /// Gives a record to each thread that has none. Without `/proc` there is no telling, but such
    /// a thread has never allocated, released or blocked.
    fn add_strangers(&mut self) -> Option<()> {
        let mut complete = true;
        tasks::for_each(self.buffer, |tid| {
            let (sorted, strangers) = self.registry.members.split_at(self.registered);
            if sorted
                .binary_search_by_key(&tid, |member| member.tid)
                .is_err()
                && strangers.iter().all(|member| member.tid != tid)
            {
                complete &= self.registry.add(tid).is_some();
            }
        });
        complete.then_some(())
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        for (index, Member { thread, .. }) in self.registry.members.iter().enumerate() {
            thread.settle(RUNNING);
            match thread.state.load(Acquire) {
                HELD => thread.state.store(PARKED, Release),
                STOPPED | WATCHED => thread.state.store(RUNNING, Release),
                _ => {}
            }
            if index >= self.registered {
                thread.withdraw();
            }
        }
        RESUMPTIONS.fetch_add(1, SeqCst);
        os::wake(&RESUMPTIONS, i32::MAX);
    }
}
