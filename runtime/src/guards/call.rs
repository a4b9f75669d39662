//! One call in progress: its arguments, its tests, and the reports that they lead to.

use core::ops::Range;

use super::bounds::{self, UNBOUNDED};
use super::fence::Fences;
use super::frame::Frame;
use super::glance;
use super::text::Unit;
use super::uses::{Arg, Len, Values};
use super::va_list::VaList;
use crate::check::Access;
use crate::os::untagged;
use crate::report::{self, Kind};

/// What is kept in the frame while the function runs.
pub struct Notes {
    /// Whether anything is left to do after the call.
    pub comes_back: bool,
    /// `None` if nobody knows how many arguments are on the stack.
    pub stack_words: Option<usize>,
    pub object_size: usize,
    /// A value from before the call, or a place for one that the function gives.
    pub kept: usize,
    /// The program's own pointer for a result that was diverted to `kept`.
    pub diverted: Option<usize>,
    pub values: Option<VaList>,
    pub fences: Fences,
    /// The first vector that is longer than its buffer: its start, and its part of the input.
    pub short_vector: Option<(usize, Range<usize>)>,
    /// Poison that a reported write destroys.
    damage: Range<usize>,
}

pub struct Call<'a> {
    pub frame: &'a mut Frame,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn begin(frame: &'a mut Frame) -> Self {
        frame.notes.write(Notes {
            comes_back: false,
            stack_words: Some(0),
            object_size: usize::MAX,
            kept: 0,
            diverted: None,
            values: None,
            fences: Fences::default(),
            short_vector: None,
            damage: 0..0,
        });
        Self { frame }
    }

    /// # Safety
    /// [`Self::begin`] was called on this frame.
    pub unsafe fn resume(frame: &'a mut Frame) -> Self {
        Self { frame }
    }

    #[inline]
    pub fn notes(&mut self) -> &mut Notes {
        // SAFETY: `begin` wrote them.
        unsafe { self.frame.notes.assume_init_mut() }
    }

    /// `None` if the function is to return straight to the program.
    pub fn stack_words(&mut self) -> Option<usize> {
        let notes = self.notes();
        notes.stack_words.filter(|_| notes.comes_back)
    }

    #[inline]
    pub fn arg(&self, position: Arg) -> usize {
        self.frame.integers[usize::from(position)]
    }

    #[inline]
    pub fn len(&self, len: Len) -> usize {
        match len {
            Len::Fixed(len) => len.into(),
            Len::Size(count) => self.arg(count),
            Len::Items(count, size) => self.arg(count).saturating_mul(size.into()),
            Len::IntItems(count, size) => {
                (self.arg(count) as i32).max(0) as usize * usize::from(size)
            }
            Len::Product(size, count) => self.arg(size).saturating_mul(self.arg(count)),
            Len::Unlimited => usize::MAX,
        }
    }

    /// A copy of the list of values that follows `format`.
    pub fn values(&self, format: Arg, values: Values) -> VaList {
        match values {
            Values::Variadic => self.frame.values_after(format),
            // SAFETY: the table says that the argument is a `va_list`.
            Values::List => unsafe { VaList::from_argument(self.arg(format + 1)) },
        }
    }

    /// Each of these tests gives whether it passed.
    #[inline]
    pub fn reads(&mut self, address: usize, size: usize) -> bool {
        self.touches(address, size, false)
    }

    #[inline]
    pub fn writes(&mut self, address: usize, size: usize) -> bool {
        self.touches(address, size, true)
    }

    #[inline]
    pub fn touches(&mut self, address: usize, size: usize, store: bool) -> bool {
        let fence = self.notes().fences.passed_by(address, size);
        let bad = fence.or_else(|| bounds::first_bad(address, size));
        if let Some(bad) = bad {
            self.report(
                Access {
                    address,
                    size,
                    store,
                },
                bad,
            );
        }
        bad.is_none()
    }

    /// The function may write up to `limit` bytes, and is judged afterwards if they could not fit.
    pub fn may_fill(&mut self, buffer: usize, limit: usize) {
        // A limit as great as the address space reaches something from anywhere.
        if limit >= UNBOUNDED || !(glance::fits(buffer, limit) || bounds::fits(buffer, limit)) {
            let notes = self.notes();
            notes.comes_back |= notes.fences.add(buffer) || limit < UNBOUNDED;
        }
    }

    /// A write that ends `offset + size` bytes into the object that a fortified call describes.
    #[inline]
    pub fn writes_object(&mut self, object: usize, offset: usize, size: usize) -> bool {
        let (address, object_size) = (object + offset, self.notes().object_size);
        if !self.writes(address, size) {
            return false;
        }
        let is_inside = offset.saturating_add(size) <= object_size;
        if !is_inside {
            let access = Access {
                address,
                size,
                store: true,
            };
            report::intra_object(access, object..object + object_size, &self.frame.caller());
        }
        is_inside
    }

    /// Reads a string and its terminator, but at most `limit` characters.
    #[inline]
    pub fn reads_text(&mut self, string: usize, unit: Unit, limit: usize) -> bool {
        if unit == Unit::Byte && glance::is_terminated(string) {
            return true;
        }
        let room = bounds::room(string);
        if room == UNBOUNDED || unit.bytes(limit) <= room {
            return true;
        }
        // SAFETY: it stays inside the object.
        let length = unsafe { unit.length(string, unit.within(room)) };
        length < unit.within(room) || self.reads(string, unit.extent(length, limit))
    }

    pub fn keeps_apart(&mut self, overlap: Kind, to: (usize, usize), from: (usize, usize)) {
        let [to, from] = [to, from].map(|(start, len)| start..start.saturating_add(len));
        if to.start.max(from.start) < to.end.min(from.end)
            && (overlap != Kind::MemcpyOverlap || !super::binding::memcpy_may_overlap(self.frame))
        {
            report::overlap(overlap, to, from, &self.frame.caller());
        }
    }

    #[cold]
    fn report(&mut self, mut access: Access, mut bad: usize) {
        (access.address, bad) = (untagged(access.address), untagged(bad));
        let verdict = report::bad_range(access, bad, &self.frame.caller());
        if access.store {
            let damage = bad..access.address.saturating_add(access.size.min(UNBOUNDED));
            report::expect_damage(damage.clone());
            if verdict.deserves_repair() {
                let notes = self.notes();
                (notes.damage, notes.comes_back) = (damage, true);
            }
        }
    }

    pub fn repair(&mut self) {
        let damage = self.notes().damage.clone();
        if !damage.is_empty() {
            report::restore_poison(damage);
        }
    }
}
