//! What the heap knows about one slot, in twelve bytes kept away from the blocks.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::trace::TraceId;

/// The functions that allocated a block, which decide the ones that may release it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Malloc,
    New,
    NewArray,
}

/// Where and on which thread a block was allocated or released.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub trace: TraceId,
    /// A record keeps its low 14 bits.
    pub thread: u32,
}

const THREAD_LOW_BITS: u32 = u32::BITS - TraceId::BITS;
const THREAD_HIGH_MASK: u32 = 0xF;

impl Event {
    #[inline(always)]
    fn pack(self) -> (u32, u32) {
        let high = (self.thread >> THREAD_LOW_BITS) & THREAD_HIGH_MASK;
        (self.trace.0 | self.thread << TraceId::BITS, high)
    }

    fn unpack(word: u32, high: u32) -> Self {
        Self {
            trace: TraceId(word % (1 << TraceId::BITS)),
            thread: word >> TraceId::BITS | (high & THREAD_HIGH_MASK) << THREAD_LOW_BITS,
        }
    }
}

/// A slot's first word. Zero means never used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(u32);

impl State {
    /// The requested size of a small block.
    pub const SIZE_MASK: u32 = (1 << 18) - 1;
    const FAMILY_SHIFT: u32 = 18;
    const FAMILY_MASK: u32 = 3 << Self::FAMILY_SHIFT;
    pub const LIVE: u32 = 1 << 20;
    /// `realloc` made this block.
    pub const RESIZED: u32 = 1 << 22;
    /// The program took write access from its pages.
    pub const PROTECTED: u32 = 1 << 23;
    const ALLOCATOR_SHIFT: u32 = 24;
    const RELEASER_SHIFT: u32 = 28;

    #[inline(always)]
    const fn family_bits(family: Family) -> u32 {
        (family as u32 + 1) << Self::FAMILY_SHIFT
    }

    #[inline(always)]
    pub fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    /// Whether releasing it needs nothing special.
    #[inline(always)]
    pub fn is_plain_live(self, family: Family) -> bool {
        self.0 & (Self::LIVE | Self::PROTECTED | Self::FAMILY_MASK)
            == Self::LIVE | Self::family_bits(family)
    }

    #[inline(always)]
    pub fn small_size(self) -> usize {
        (self.0 & Self::SIZE_MASK) as usize
    }

    /// `None` if the slot was never used.
    pub fn family(self) -> Option<Family> {
        [Family::Malloc, Family::New, Family::NewArray]
            .into_iter()
            .find(|&family| self.0 & Self::FAMILY_MASK == Self::family_bits(family))
    }
}

#[repr(C)]
#[derive(Default)]
pub struct Record {
    state: AtomicU32,
    allocated: AtomicU32,
    released: AtomicU32,
}

impl Record {
    #[inline(always)]
    pub fn state(&self) -> State {
        State(self.state.load(Acquire))
    }

    #[inline(always)]
    pub fn set_live(&self, small_size: usize, family: Family, event: Event) {
        let (word, high) = event.pack();
        self.allocated.store(word, Relaxed);
        let flags = State::LIVE | State::family_bits(family) | high << State::ALLOCATOR_SHIFT;
        self.state.store(small_size as u32 | flags, Release);
    }

    /// The history outlasts the quarantine, for a report on a pointer that a sweep could not see.
    #[inline(always)]
    pub fn set_released(&self, live: State, event: Event) {
        let (word, high) = event.pack();
        self.released.store(word, Relaxed);
        let state = live.0 ^ State::LIVE | high << State::RELEASER_SHIFT;
        self.state.store(state, Release);
    }

    pub fn add_flag(&self, flag: u32) {
        self.state.store(self.state().0 | flag, Relaxed);
    }

    pub fn reset(&self) {
        self.state.store(0, Relaxed);
    }

    pub fn allocated(&self) -> Event {
        Event::unpack(
            self.allocated.load(Relaxed),
            self.state().0 >> State::ALLOCATOR_SHIFT,
        )
    }

    pub fn released(&self) -> Option<Event> {
        let state = self.state();
        (!state.has(State::LIVE)).then(|| {
            Event::unpack(
                self.released.load(Relaxed),
                state.0 >> State::RELEASER_SHIFT,
            )
        })
    }
}
