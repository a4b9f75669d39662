//! A mutex that knows its holder, so that a signal handler can tell when it would deadlock.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, compiler_fence};

const CONTENDED: u32 = 1;
const SPINS: u32 = 100;

pub struct Lock<T> {
    /// Zero, or the holder's token and perhaps `CONTENDED`.
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through the one `Guard`.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T>(&'a Lock<T>);

/// An even number that names the calling thread, and unlike its id survives `fork`.
fn token() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(2);
    let token = &super::local().lock_token;
    while token.get() == 0 {
        token.set(NEXT.fetch_add(2, Relaxed));
    }
    token.get()
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            state: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        // With one thread only its signal handlers look on, and they need no atomic instruction.
        if super::single_threaded() {
            self.state.store(token(), Relaxed);
            compiler_fence(SeqCst);
        } else if !self.take(token()) {
            self.wait();
        }
        Guard(self)
    }

    /// `None` in a signal handler that interrupted the holder.
    #[inline]
    pub fn lock_unless_mine(&self) -> Option<Guard<'_, T>> {
        (!self.held_by_me()).then(|| self.lock())
    }

    pub fn is_held(&self) -> bool {
        self.state.load(Relaxed) != 0
    }

    pub fn held_by_me(&self) -> bool {
        self.state.load(Relaxed) & !CONTENDED == token()
    }

    /// # Safety
    /// The calling thread holds the lock, and its guard is gone.
    #[inline]
    pub unsafe fn unlock(&self) {
        if super::single_threaded() {
            self.state.store(0, Release);
        } else if self.state.swap(0, Release) & CONTENDED != 0 {
            super::wake(&self.state, 1);
        }
    }

    fn take(&self, state: u32) -> bool {
        self.state
            .compare_exchange(0, state, Acquire, Relaxed)
            .is_ok()
    }

    #[cold]
    fn wait(&self) {
        for _ in 0..SPINS {
            if self.state.load(Relaxed) == 0 && self.take(token()) {
                return;
            }
            core::hint::spin_loop();
        }
        while !self.take(token() | CONTENDED) {
            let flag = |state| (state != 0).then_some(state | CONTENDED);
            if let Ok(state) = self.state.fetch_update(Relaxed, Relaxed, flag) {
                super::wait(&self.state, state | CONTENDED, None);
            }
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this was the guard.
        unsafe { self.0.unlock() };
    }
}
