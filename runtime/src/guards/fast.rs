//! Shortcuts for the hottest functions. Each either proves a call correct and makes it, or hands
//! it on, undone, to the table's rules, which alone report.
//!
//! All take the function's first four arguments, its guard, and the entry to its rules.

use core::sync::atomic::Ordering::Relaxed;

use super::bounds::{UNBOUNDED, fits, fits_touched, least_room};
use super::table::strings;
use super::text::{SHORT, Unit, is_plainly_terminated};
use super::{Guard, invoke};

macro_rules! shortcuts {
    ($($(#[$doc:meta])* fn $name:ident($arguments:pat) $body:block)*) => {$(
        $(#[$doc])*
        pub unsafe extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, guard: &Guard, rules: usize,
        ) -> usize {
            let arguments @ $arguments = [a, b, c, d];
            let real = guard.in_libc.load(Relaxed);
            let outcome = if real == 0 { Outcome::Proven(false) } else { $body };
            match outcome {
                Outcome::Done(result) => result,
                // SAFETY: either one is the function that the program called.
                Outcome::Proven(proven) => unsafe {
                    invoke(if proven { real } else { rules }, arguments)
                },
            }
        }
    )*};
}

enum Outcome {
    /// The call is yet to be made.
    Proven(bool),
    Done(usize),
}
use Outcome::{Done, Proven};

shortcuts! {
    fn copy([to, from, len, _]) { Proven(may_copy(to, from, len)) }
    fn copy_fortified([to, from, len, size]) { Proven(len <= size && may_copy(to, from, len)) }
    /// For `memmove` and `memcmp`.
    fn two_ranges([a, b, len, _]) { Proven(fits_touched(a, len) && fits_touched(b, len)) }
    fn fill([to, _, len, _]) { Proven(fits_touched(to, len)) }
    fn fill_fortified([to, _, len, size]) { Proven(len <= size && fits_touched(to, len)) }
    fn find_byte([start, _, len, _]) { Proven(fits(start, len)) }
    fn records([start, size, count, _]) { Proven(fits(start, size.saturating_mul(count))) }
    fn read_line([line, size, ..]) { Proven(fits(line, size as u32 as usize)) }
    fn measure([string, ..]) { measure_in_room(string, UNBOUNDED) }
    fn measure_up_to([string, limit, ..]) { measure_in_room(string, limit) }
    /// For a function that reads no further than the terminator of its first argument.
    fn one_string([string, ..]) { Proven(is_plainly_terminated(string, least_room(string))) }
    fn find_character([string, wanted, ..]) {
        let room = least_room(string);
        if is_plainly_terminated(string, room) {
            Proven(true)
        } else {
            find_in_string(string, wanted, room)
        }
    }
    fn two_strings([a, b, ..]) {
        Proven(is_plainly_terminated(a, least_room(a)) && is_plainly_terminated(b, least_room(b)))
    }
    fn compare([a, b, ..]) { compare_up_to(a, b, UNBOUNDED) }
    fn compare_limited([a, b, limit, _]) { compare_up_to(a, b, limit) }
    fn copy_string([to, from, ..]) { copy_with_terminator(to, from, UNBOUNDED, |_| to) }
    fn copy_string_fortified([to, from, size, _]) { copy_with_terminator(to, from, size, |_| to) }
    fn copy_string_to_end([to, from, ..]) { copy_with_terminator(to, from, UNBOUNDED, |end| end) }
}

#[inline(always)]
fn may_copy(to: usize, from: usize, len: usize) -> bool {
    to.abs_diff(from) >= len && fits_touched(to, len) && fits_touched(from, len)
}

#[inline(always)]
fn measure_in_room(string: usize, limit: usize) -> Outcome {
    let room = least_room(string);
    if limit <= room {
        return Proven(true);
    }
    // SAFETY: it stays in the string's object.
    let length = unsafe { Unit::Byte.length(string, room) };
    if length < room || room == UNBOUNDED {
        Done(length)
    } else {
        Proven(false)
    }
}

#[inline(always)]
fn find_in_string(string: usize, wanted: usize, room: usize) -> Outcome {
    if room <= SHORT {
        // SAFETY: it stays in the string's object.
        return Proven(unsafe { Unit::Byte.length(string, room) } < room);
    }
    // SAFETY: it reads what `strchr` does, and also tells where the string ended.
    unsafe {
        let stop = strings::strchrnul.call([string, wanted, 0, 0]);
        match stop - string < room {
            true if Unit::Byte.read(stop) == u32::from(wanted as u8) => Done(stop),
            true => Done(0),
            false => Proven(false),
        }
    }
}

#[inline(always)]
fn compare_up_to(a: usize, b: usize, limit: usize) -> Outcome {
    let (room_a, room_b) = (least_room(a), least_room(b));
    let common = room_a.min(room_b);
    if limit <= common || (is_plainly_terminated(a, room_a) && is_plainly_terminated(b, room_b)) {
        return Proven(true);
    }
    // SAFETY: the program's own comparison reads as much, and equal strings end together.
    unsafe {
        let order = strings::strncmp.call([a, b, common, 0]);
        let is_decided = order as i32 != 0 || Unit::Byte.length(a, common) < common;
        if is_decided {
            Done(order)
        } else {
            Proven(false)
        }
    }
}

/// The length has to be known first, and `memmove` then does the rest faster than `strcpy`.
#[inline(always)]
fn copy_with_terminator(
    to: usize,
    from: usize,
    size: usize,
    result: impl Fn(usize) -> usize,
) -> Outcome {
    let limit = least_room(from).min(least_room(to)).min(size);
    // SAFETY: the program's own copy reads and writes as much.
    unsafe {
        let length = Unit::Byte.length(from, limit);
        if length >= limit || to.abs_diff(from) <= length {
            return Proven(false);
        }
        strings::memmove.call([to, from, length + 1, 0]);
        Done(result(to + length))
    }
}
