//! Shortcuts for the hottest functions. Each either proves a call correct and makes it, or hands
//! it on, undone, to the table's rules, which alone report.
//!
//! All take the function's first four arguments, its guard, and the entry to its rules.

use core::sync::atomic::Ordering::Relaxed;

use super::bounds::{UNBOUNDED, fits, room};
use super::glance::{self, is_terminated, string_extent};
use super::table::{own, strings};
use super::text::{SHORT, Unit, is_plainly_terminated};
use super::{Guard, invoke};

/// A shortcut is a test by [`glance`], and then a closer look. They are separate functions so that
/// the first has few registers to save.
macro_rules! shortcuts {
    ($($(#[$doc:meta])* fn $name:ident($arguments:pat) $glance:block else $look:block)*) => {$(
        $(#[$doc])*
        pub unsafe extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, guard: &Guard, rules: usize,
        ) -> usize {
            #[inline(never)]
            unsafe extern "C" fn look(
                a: usize, b: usize, c: usize, d: usize, guard: &Guard, rules: usize,
            ) -> usize {
                let arguments @ $arguments = [a, b, c, d];
                let real = guard.in_libc.load(Relaxed);
                let outcome = if real == 0 { Proven(false) } else { $look };
                match outcome {
                    Done(result) => result,
                    // SAFETY: either one is the function that the program called.
                    Proven(proven) => unsafe { invoke(if proven { real } else { rules }, arguments) },
                }
            }

            #[allow(unused_variables, reason = "a glance may need fewer arguments")]
            let arguments @ $arguments = [a, b, c, d];
            let real = guard.in_libc.load(Relaxed);
            // SAFETY: it is the function that the program called, which touches what a glance probes.
            unsafe {
                match real != 0 && $glance {
                    true => invoke(real, arguments),
                    false => look(a, b, c, d, guard, rules),
                }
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
    fn copy([to, from, len, _]) { to.abs_diff(from) >= len && both_touched(to, from, len) }
    else { Proven(may_copy(to, from, len)) }

    fn copy_fortified([to, from, len, size]) {
        len <= size && to.abs_diff(from) >= len && both_touched(to, from, len)
    } else { Proven(len <= size && may_copy(to, from, len)) }

    /// For `strncpy`, which reads no further than a terminator.
    fn copy_padded([to, from, len, _]) { may_pad(to, from, len) }
    else { Proven(may_copy(to, from, len)) }

    fn copy_padded_fortified([to, from, len, size]) { len <= size && may_pad(to, from, len) }
    else { Proven(len <= size && may_copy(to, from, len)) }

    /// For `memmove` and `memcmp`.
    fn two_ranges([a, b, len, _]) { both_touched(a, b, len) }
    else { Proven(fits(a, len) && fits(b, len)) }

    fn fill([to, _, len, _]) { glance::fits_touched(to, len) }
    else { Proven(fits(to, len)) }

    fn fill_fortified([to, _, len, size]) { len <= size && glance::fits_touched(to, len) }
    else { Proven(len <= size && fits(to, len)) }

    fn find_byte([start, _, len, _]) { glance::fits(start, len) }
    else { Proven(fits(start, len)) }

    fn records([start, size, count, _]) { glance::fits(start, size.saturating_mul(count)) }
    else { Proven(fits(start, size.saturating_mul(count))) }

    fn read_line([line, size, ..]) { glance::fits(line, size as u32 as usize) }
    else { Proven(fits(line, size as u32 as usize)) }

    fn measure([string, ..]) { is_terminated(string) }
    else { measure_in_room(string, UNBOUNDED) }

    fn measure_up_to([string, limit, ..]) { is_terminated(string) }
    else { measure_in_room(string, limit) }

    /// For a function that reads no further than the terminator of its first argument.
    fn one_string([string, ..]) { is_terminated(string) }
    else { Proven(ends_in_room(string)) }

    fn find_character([string, wanted, ..]) { is_terminated(string) }
    else { find_in_string(string, wanted, room(string)) }

    fn two_strings([a, b, ..]) { is_terminated(a) && is_terminated(b) }
    else { Proven(ends_in_room(a) && ends_in_room(b)) }

    fn compare([a, b, ..]) { is_terminated(a) && is_terminated(b) }
    else { compare_up_to(a, b, UNBOUNDED) }

    fn compare_limited([a, b, limit, _]) { is_terminated(a) && is_terminated(b) }
    else { compare_up_to(a, b, limit) }

    fn copy_string([to, from, ..]) { takes_string(to, from, UNBOUNDED) }
    else { copy_with_terminator(to, from, UNBOUNDED, |_| to) }

    fn copy_string_fortified([to, from, size, _]) { takes_string(to, from, size) }
    else { copy_with_terminator(to, from, size, |_| to) }

    fn copy_string_to_end([to, from, ..]) { takes_string(to, from, UNBOUNDED) }
    else { copy_with_terminator(to, from, UNBOUNDED, |end| end) }
}

/// # Safety
/// As for [`glance::fits_touched`].
#[inline(always)]
unsafe fn both_touched(a: usize, b: usize, len: usize) -> bool {
    // SAFETY: as the caller promises.
    unsafe { glance::fits_touched(a, len) && glance::fits_touched(b, len) }
}

#[inline(always)]
fn may_copy(to: usize, from: usize, len: usize) -> bool {
    to.abs_diff(from) >= len && fits(to, len) && fits(from, len)
}

#[inline(always)]
fn may_pad(to: usize, from: usize, len: usize) -> bool {
    to.abs_diff(from) >= len && glance::fits(to, len) && glance::fits(from, len)
}

/// Whether `to` could take the longest string that may be at `from`.
#[inline(always)]
fn takes_string(to: usize, from: usize, size: usize) -> bool {
    let Some(most) = string_extent(from) else {
        return false;
    };
    most <= size && to.abs_diff(from) >= most && glance::fits(to, most)
}

/// [`room`], or less if that holds all of the string.
#[inline(always)]
fn string_room(string: usize) -> usize {
    string_extent(string).unwrap_or_else(|| room(string))
}

#[inline(always)]
fn ends_in_room(string: usize) -> bool {
    is_plainly_terminated(string, string_room(string))
}

#[inline(always)]
fn measure_in_room(string: usize, limit: usize) -> Outcome {
    if glance::fits(string, limit) {
        return Proven(true);
    }
    let room = room(string);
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
    if is_plainly_terminated(string, room) {
        return Proven(true);
    } else if room <= SHORT {
        // SAFETY: it stays in the string's object.
        return Proven(unsafe { Unit::Byte.length(string, room) } < room);
    }
    // SAFETY: it reads what `strchr` does, and also tells where the string ended.
    unsafe {
        let stop = own::find_or_end(string, wanted);
        match stop - string < room {
            true if Unit::Byte.read(stop) == u32::from(wanted as u8) => Done(stop),
            true => Done(0),
            false => Proven(false),
        }
    }
}

#[inline(always)]
fn compare_up_to(a: usize, b: usize, limit: usize) -> Outcome {
    let room_of = |string| match glance::fits(string, limit) {
        true => UNBOUNDED,
        false => string_room(string),
    };
    let (room_a, room_b) = (room_of(a), room_of(b));
    let common = room_a.min(room_b);
    // A comparison goes no further than the end of either string.
    let ends_both = |string, room| room == common && is_plainly_terminated(string, room);
    if limit <= common || ends_both(a, room_a) || ends_both(b, room_b) {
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
    let limit = string_room(from).min(size);
    // SAFETY: the program's own copy reads and writes as much.
    unsafe {
        let length = Unit::Byte.length(from, limit);
        if length >= limit || to.abs_diff(from) <= length || !fits(to, length + 1) {
            return Proven(false);
        }
        strings::memmove.call([to, from, length + 1, 0]);
        Done(result(to + length))
    }
}
