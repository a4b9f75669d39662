//! Suspending every other thread of a task, while they start more.

use crate::os::{Guard, Lock, MappedVec};

/// A part of a thread's registers: its flavour, and its exact size in 32-bit words.
pub type State = (i32, u32);

/// The general registers, and then NEON's.
pub const ARM64_STATES: &[State] = &[(6, 68), (17, 132)];
/// The general registers, and then AVX-512's, AVX's and SSE's, of which each holds the later ones.
pub const X86_64_STATES: &[State] = &[(4, 42), (20, 611), (17, 211), (5, 131)];

/// Why a call on a thread failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Ended,
    Refused,
}

/// The kernel's calls on threads, which are named by their ports.
pub trait Threads {
    /// Visits every thread, with a reference to its port that the visitor keeps if it gives `true`.
    fn list(&self, visit: impl FnMut(u32) -> bool) -> Option<()>;
    /// Gives up a reference that was kept.
    fn release(&self, thread: u32);
    fn suspend(&self, thread: u32) -> Result<(), Failure>;
    fn resume(&self, thread: u32);
    /// Visits what its general and vector registers hold, and gives its stack pointer.
    fn registers(&self, thread: u32, visit: impl FnMut(usize)) -> Result<usize, Failure>;
}

#[derive(Clone, Copy)]
struct Seen {
    port: u32,
    is_suspended: bool,
    /// `None` if it has ended.
    sp: Option<usize>,
}

/// What is known of the suspended threads. Its memory serves one sweep after another.
pub struct Notes {
    /// In order of port. The references keep the ports' names from being reused.
    seen: MappedVec<Seen>,
    words: MappedVec<usize>,
}

impl Notes {
    pub const EMPTY: Self = Self {
        seen: MappedVec::EMPTY,
        words: MappedVec::EMPTY,
    };
}

/// The other threads go on when this is dropped.
pub struct Suspension<'a, T: Threads> {
    threads: &'a T,
    me: u32,
    notes: Guard<'a, Notes>,
}

impl<'a, T: Threads> Suspension<'a, T> {
    /// `None` if some thread other than `me` could not be suspended and read.
    pub fn of_others(threads: &'a T, me: u32, notes: &'a Lock<Notes>) -> Option<Self> {
        let notes = notes.lock();
        let mut this = Self { threads, me, notes };
        loop {
            let (before, mut complete) = (this.notes.seen.len(), true);
            threads.list(|port| {
                let (Err(index), false) = (this.find(port), port == me) else {
                    return false;
                };
                let seen = Seen {
                    port,
                    is_suspended: false,
                    sp: None,
                };
                let is_kept = this.notes.seen.insert(index, seen).is_some();
                complete &= is_kept && this.capture(index) != Err(Failure::Refused);
                is_kept
            })?;
            complete.then_some(())?;
            if this.notes.seen.len() == before {
                return Some(this);
            }
        }
    }

    /// `None` unless it is one of the suspended threads.
    pub fn stack_pointer(&self, thread: u32) -> Option<usize> {
        self.notes.seen[self.find(thread).ok()?].sp
    }

    /// What the threads' registers hold.
    pub fn words(&self) -> &[usize] {
        &self.notes.words
    }

    /// Whether no thread has started since. The kernel starts workers for dispatch queues unasked.
    pub fn is_whole(&self) -> bool {
        let mut is_whole = true;
        let listed = self.threads.list(|port| {
            is_whole &= port == self.me || self.find(port).is_ok();
            false
        });
        listed.is_some() && is_whole
    }

    fn find(&self, thread: u32) -> Result<usize, usize> {
        self.notes
            .seen
            .binary_search_by_key(&thread, |seen| seen.port)
    }

    fn capture(&mut self, index: usize) -> Result<(), Failure> {
        let Notes { seen, words } = &mut *self.notes;
        let (seen, mut has_room) = (&mut seen[index], true);
        self.threads.suspend(seen.port)?;
        seen.is_suspended = true;
        let keep = |word| has_room &= words.push(word).is_some();
        seen.sp = Some(self.threads.registers(seen.port, keep)?);
        has_room.then_some(()).ok_or(Failure::Refused)
    }
}

impl<T: Threads> Drop for Suspension<'_, T> {
    fn drop(&mut self) {
        for seen in self.notes.seen.iter() {
            if seen.is_suspended {
                self.threads.resume(seen.port);
            }
            self.threads.release(seen.port);
        }
        self.notes.seen.clear();
        self.notes.words.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeMap;

    use super::*;

    const ME: u32 = 50;

    #[derive(Clone, Copy, Default)]
    struct Thread {
        suspensions: i32,
        references: i32,
        /// A thread that it starts just before it is suspended.
        starts: Option<u32>,
        failure: Option<Failure>,
    }

    struct Task(RefCell<BTreeMap<u32, Thread>>);

    impl Task {
        fn new(others: &[(u32, Option<u32>, Option<Failure>)]) -> Self {
            let all = others.iter().chain(&[(ME, None, None)]);
            let threads = all.map(|&(port, starts, failure)| {
                let plain = Thread::default();
                (
                    port,
                    Thread {
                        starts,
                        failure,
                        ..plain
                    },
                )
            });
            Self(RefCell::new(threads.collect()))
        }

        fn with<T>(&self, port: u32, change: impl FnOnce(&mut Thread) -> T) -> T {
            change(self.0.borrow_mut().entry(port).or_default())
        }

        fn ports(&self, test: impl Fn(&Thread) -> bool) -> Vec<u32> {
            let all = self.0.borrow();
            all.keys()
                .copied()
                .filter(|port| test(&all[port]))
                .collect()
        }

        fn assert_untouched(&self) {
            assert!(
                self.ports(|it| (it.suspensions, it.references) != (0, 0))
                    .is_empty()
            );
        }
    }

    impl Threads for Task {
        fn list(&self, mut visit: impl FnMut(u32) -> bool) -> Option<()> {
            for port in self.ports(|_| true) {
                let kept = i32::from(visit(port));
                self.with(port, |it| it.references += kept);
            }
            Some(())
        }

        fn release(&self, thread: u32) {
            self.with(thread, |it| it.references -= 1);
        }

        fn suspend(&self, thread: u32) -> Result<(), Failure> {
            let Thread {
                starts, failure, ..
            } = self.with(thread, |it| *it);
            starts.inspect(|&child| self.with(child, |_| ()));
            failure.map_or(Ok(()), Err)?;
            self.with(thread, |it| it.suspensions += 1);
            Ok(())
        }

        fn resume(&self, thread: u32) {
            self.with(thread, |it| it.suspensions -= 1);
        }

        fn registers(&self, thread: u32, mut visit: impl FnMut(usize)) -> Result<usize, Failure> {
            visit(thread as usize);
            Ok(thread as usize * 16)
        }
    }

    #[test]
    fn threads_that_start_or_end_meanwhile_are_accounted_for() {
        let task = Task::new(&[(60, Some(7), None), (70, Some(8), Some(Failure::Ended))]);
        let notes = Lock::new(Notes::EMPTY);
        let suspension = Suspension::of_others(&task, ME, &notes).unwrap();
        assert_eq!(task.ports(|it| it.suspensions == 1), [7, 8, 60]);
        assert_eq!(suspension.words(), [60, 7, 8]);
        let pointers = [7, 70].map(|port| suspension.stack_pointer(port));
        assert_eq!(pointers, [Some(112), None]);
        assert!(suspension.is_whole());
        task.with(9, |_| ());
        assert!(!suspension.is_whole());
        drop(suspension);
        task.assert_untouched();
        let again = Suspension::of_others(&task, ME, &notes).unwrap();
        assert_eq!(again.words(), [7, 8, 9, 60]);
    }

    #[test]
    fn one_refusal_lets_every_thread_go() {
        let task = Task::new(&[(1, None, None), (2, None, Some(Failure::Refused))]);
        assert!(Suspension::of_others(&task, ME, &Lock::new(Notes::EMPTY)).is_none());
        task.assert_untouched();
    }
}
