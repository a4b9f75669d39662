//! What each word of the table means.

use core::ffi::c_int;

use super::bounds::{self, UNBOUNDED};
use super::call::Call;
use super::format::{print, scan};
use super::glance;
use super::table::strings;
use super::text::{SHORT, Unit, is_plainly_terminated};
use super::uses::{Case, Stop, Use};
use crate::os::{errno, keeping_errno};
use crate::report::Kind;

const POINTER: usize = size_of::<usize>();
const UNLIMITED: usize = usize::MAX;

impl Call<'_> {
    #[inline(always)]
    pub fn before(&mut self, each: &Use) {
        match *each {
            Use::Reads(at, len) => _ = self.reads(self.arg(at), self.len(len)),
            Use::Writes(at, len) => _ = self.writes_object(self.arg(at), 0, self.len(len)),
            Use::Sends(at, len) => {
                let (start, len) = (self.arg(at), self.len(len));
                if !bounds::fits(start, len) && is_open(self.arg(0) as c_int) {
                    self.reads(start, len);
                }
            }
            Use::Text(at, unit) => _ = self.reads_text(self.arg(at), unit, UNLIMITED),
            Use::TextUpTo(at, unit, len) => _ = self.reads_text(self.arg(at), unit, self.len(len)),
            Use::CopiesUntil => self.copies_until([0, 1, 2, 3].map(|at| self.arg(at))),
            Use::Apart(overlap, len) => {
                let (to, from, len) = (self.arg(0), self.arg(1), self.len(len));
                // Compilers assign a struct to itself with `memcpy`.
                if to != from && bounds::fits(to, len) && bounds::fits(from, len) {
                    self.keeps_apart(overlap, (to, len), (from, len));
                }
            }
            Use::Copies(overlap, unit, limit) => self.copies(overlap, unit, self.len(limit)),
            Use::Appends(overlap, unit, limit) => self.appends(overlap, unit, self.len(limit)),
            Use::Truncates { appends } => self.truncates(appends),
            Use::Compares(unit, case, limit) => self.compares(unit, case, self.len(limit)),
            Use::ParsesDecimal => self.parses_decimal(self.arg(0)),
            Use::ParsesFloat => self.parses_float(self.arg(0)),
            Use::ObjectSize(at, unit) => self.notes().object_size = unit.bytes(self.arg(at)),
            Use::Prints(format, unit, values) => print::check(self, format, unit, values),
            Use::PrintsInto(format, values, limit) => {
                print::check_into(self, format, values, self.len(limit));
            }
            Use::RegistersConversion => print::register(self.arg(0) as u32),
            // SAFETY: the function reads the string too.
            Use::RegistersModifier => print::register(unsafe { Unit::Wide.read(self.arg(0)) }),

            Use::FindsInText(unit, stop) | Use::Spans(unit, stop) => self.searches(unit, stop),
            Use::FindsInMemory(unit, len) => {
                if !bounds::fits(self.arg(0), self.len(len)) {
                    self.starts_reading(unit);
                }
            }
            Use::Parses(unit) => {
                self.writes(self.arg(1), POINTER);
                if self.starts_reading(unit) {
                    self.notes().diverted = Some(self.arg(1));
                    self.frame.integers[1] = &raw mut self.notes().kept as usize;
                }
            }
            Use::Receives(at, len)
            | Use::ReceivesMessage(at, len, _)
            | Use::StoresText(at, len) => {
                self.may_fill(self.arg(at), self.len(len));
            }
            Use::ReceivesItems(at, _, len) => self.may_fill(self.arg(at), self.len(len)),
            Use::Produces(at, unit, len) => self.may_fill(self.arg(at), unit.bytes(self.len(len))),
            Use::ReturnsText(at, _) => self.may_fill(self.arg(at), UNLIMITED),
            Use::ReceivesRecords(_) => self.may_fill(self.arg(0), UNLIMITED),
            Use::FindsFromEnd => {
                // It starts at the last byte, and the first may never be reached.
                let end = self.arg(0).wrapping_add(self.arg(2));
                self.notes().comes_back |= self.arg(2) != 0 && self.reads(end.wrapping_sub(1), 1);
            }
            Use::ReceivesLine => {
                self.notes().comes_back |=
                    self.writes(self.arg(0), POINTER) && self.writes(self.arg(1), POINTER);
            }
            Use::StoresSized(at, len) => self.offers_space(self.arg(at), self.arg(len)),
            Use::Vectors { store } => {
                self.notes().comes_back = true;
                if store {
                    self.may_scatter(self.arg(1), self.arg(2) as u32 as usize);
                }
            }
            Use::Message { store } => {
                self.notes().comes_back = true;
                let header = self.arg(1);
                if store && glance::is_readable(header, size_of::<libc::msghdr>()) {
                    // SAFETY: it was just tested.
                    let header = unsafe { (header as *const libc::msghdr).read_unaligned() };
                    self.may_scatter(header.msg_iov as usize, header.msg_iovlen as _);
                }
            }
            Use::Scans {
                format,
                unit,
                values,
                gnu,
            } => scan::prepare(self, format, unit, values, gnu),
        }
    }

    #[inline(always)]
    pub fn after(&mut self, each: &Use) {
        let (first, result) = (self.arg(0), self.frame.result);
        let count = usize::try_from(result as isize).ok();
        match *each {
            Use::FindsInText(unit, _) if result == 0 => {
                self.reads_text(first, unit, UNLIMITED);
            }
            Use::FindsInMemory(_, len) if result == 0 => _ = self.reads(first, self.len(len)),
            Use::FindsInText(unit, Stop::Substring) => {
                // SAFETY: the function has matched all of it.
                let matched = unsafe { unit.length(self.arg(1), UNLIMITED) };
                self.reads(first, result - first + unit.bytes(matched));
            }
            Use::FindsInText(unit, _) | Use::FindsInMemory(unit, _) => {
                self.reads(first, result - first + unit.bytes(1));
            }
            Use::FindsFromEnd => {
                let lowest = result.max(first);
                self.reads(lowest, first + self.arg(2) - lowest);
            }
            Use::ReceivesLine if result as isize > 0 => {
                // SAFETY: the function has just used the pointer.
                self.writes(
                    unsafe { (first as *const usize).read_unaligned() },
                    result + 1,
                );
            }
            Use::Spans(unit, _) => _ = self.reads(first, unit.bytes(result + 1)),
            Use::Parses(unit) => self.has_parsed(first, unit),
            Use::ReceivesMessage(.., flags) if self.arg(flags) as c_int & libc::MSG_TRUNC != 0 => {}
            Use::Receives(at, limit) | Use::ReceivesMessage(at, limit, _) => {
                // The kernel refuses a released block that is no longer mapped.
                let refused = || usize::from(errno() == libc::EFAULT);
                self.writes(
                    self.arg(at),
                    count.unwrap_or_else(refused).min(self.len(limit)),
                );
            }
            Use::ReceivesItems(at, size, limit) => {
                let bytes = (result as c_int).max(0) as usize * usize::from(size);
                self.writes(self.arg(at), bytes.min(self.len(limit)));
            }
            Use::ReceivesRecords(size) => _ = self.writes(first, result * self.arg(size)),
            // A function that gives an `int` fails with -1 too, and `strftime` with 0.
            Use::Produces(at, unit, limit) if result as c_int > 0 => {
                self.writes(
                    self.arg(at),
                    unit.extent(result as c_int as usize, self.len(limit)),
                );
            }
            Use::ReturnsText(at, unit) if result == self.arg(at) && result != 0 => {
                self.has_written_line(result, unit);
            }
            Use::StoresText(at, limit) if result as c_int == 0 => {
                self.has_written_text(self.arg(at), Unit::Byte, self.len(limit));
            }
            Use::StoresSized(at, len) if result as c_int >= 0 && self.notes().kept != 0 => {
                // SAFETY: the kernel has just written it.
                let needed = unsafe { (self.arg(len) as *const libc::socklen_t).read_unaligned() };
                let offered = self.notes().kept;
                self.writes(self.arg(at), offered.min(needed as usize));
            }
            Use::Vectors { store } => {
                if let Some(moved) = count.filter(|&moved| self.has_scattered(moved)) {
                    self.has_moved(self.arg(1), self.arg(2) as u32 as usize, moved, store);
                }
            }
            Use::Message { store } => {
                if let Some(moved) = count {
                    self.has_moved_message(self.arg(1), moved, store);
                }
            }
            Use::Scans {
                format, unit, gnu, ..
            } => scan::check(self, format, unit, gnu),
            _ => {}
        }
    }

    /// For a function that reads some of argument 0. Gives whether the rest is tested afterwards.
    fn starts_reading(&mut self, unit: Unit) -> bool {
        let (start, room) = (self.arg(0), bounds::room(self.arg(0)));
        // A released block may be unmapped, so this cannot wait.
        let comes_back = room != UNBOUNDED && (room != 0 || self.reads(start, unit.bytes(1)));
        self.notes().comes_back |= comes_back;
        comes_back
    }

    /// A short string is judged first, because a search can run through poison until it faults.
    fn searches(&mut self, unit: Unit, stop: Stop) {
        let (string, wanted) = (self.arg(0), self.arg(1));
        let room = bounds::room(string);
        let count = unit.within(room);
        if room > SHORT {
            self.starts_reading(unit);
        // SAFETY: the characters are in the string's object, and the function reads `wanted` too.
        } else if unsafe { !unit.search_ends(string, count, stop, wanted) } {
            self.reads(string, unit.bytes(count + 1));
        }
    }

    fn copies_until(&mut self, [to, from, last, limit]: [usize; 4]) {
        let searched = limit.min(bounds::room(from));
        // SAFETY: the function reads as much.
        let len = match unsafe { strings::memchr.call([from, last, searched, 0]) } {
            0 => limit.min(searched + 1),
            found => found - from + 1,
        };
        _ = self.reads(from, len) && self.writes(to, len);
    }

    fn copies(&mut self, overlap: Kind, unit: Unit, limit: usize) {
        let (to, from) = (self.arg(0), self.arg(1));
        // SAFETY: the function reads the string too.
        let read = unit.extent(unsafe { unit.length_in_bounds(from, limit) }, limit);
        let written = if limit == UNLIMITED {
            read
        } else {
            unit.bytes(limit)
        };
        if self.reads(from, read) && self.writes_object(to, 0, written) {
            self.keeps_apart(overlap, (to, read), (from, read));
        }
    }

    fn appends(&mut self, overlap: Kind, unit: Unit, limit: usize) {
        let (to, from) = (self.arg(0), self.arg(1));
        // SAFETY: the function reads both strings too.
        let (had, added) = unsafe {
            (
                unit.length_in_bounds(to, UNLIMITED),
                unit.length_in_bounds(from, limit),
            )
        };
        let (end, read, written) = (
            unit.bytes(had),
            unit.extent(added, limit),
            unit.bytes(added + 1),
        );
        if self.reads(to, unit.bytes(had + 1))
            && self.reads(from, read)
            && self.writes_object(to, end, written)
            && added != 0
        {
            self.keeps_apart(overlap, (to + end, written), (from, read));
        }
    }

    fn truncates(&mut self, appends: bool) {
        let [to, from, size] = [0, 1, 2].map(|at| self.arg(at));
        let searched = if appends { size } else { 0 };
        // SAFETY: the function reads as much.
        let (had, added) = unsafe {
            (
                Unit::Byte.length_in_bounds(to, searched),
                Unit::Byte.length_in_bounds(from, UNLIMITED),
            )
        };
        _ = self.reads(to, Unit::Byte.extent(had, searched))
            && self.reads(from, added + 1)
            && self.writes_object(to, had, Unit::Byte.extent(added, size - had));
    }

    fn compares(&mut self, unit: Unit, case: Case, limit: usize) {
        let strings = [self.arg(0), self.arg(1)];
        let room = bounds::room(strings[0]).min(bounds::room(strings[1]));
        let common = unit.within(room);
        // SAFETY: the function compares them too.
        if room != UNBOUNDED && common < limit && unsafe { unit.run_on(case, strings, common) } {
            let read = unit.bytes(common + 1);
            _ = self.reads(strings[0], read) && self.reads(strings[1], read);
        }
    }

    fn parses_decimal(&mut self, string: usize) {
        let room = bounds::room(string);
        if room != UNBOUNDED {
            // SAFETY: the bytes are in the string's object.
            let mut rest = (0..room)
                .map(|at| unsafe { Unit::Byte.read(string + at) } as u8)
                .peekable();
            while rest
                .next_if(|byte| matches!(byte, b' ' | b'\t'..=b'\r'))
                .is_some()
            {}
            rest.next_if(|byte| matches!(byte, b'+' | b'-'));
            if rest.all(|byte| byte.is_ascii_digit()) {
                self.reads(string, room + 1);
            }
        }
    }

    fn parses_float(&mut self, string: usize) {
        if !is_plainly_terminated(string, bounds::room(string)) && self.reads(string, 1) {
            let mut end = string;
            // SAFETY: `atof` is this call, and the number that it gives is ignored.
            keeping_errno(|| unsafe {
                strings::strtod.call([string, &raw mut end as usize, 0, 0])
            });
            self.reads(string, end - string + 1);
        }
    }

    fn has_parsed(&mut self, string: usize, unit: Unit) {
        let end = self.notes().kept;
        // With a bad base, nothing is read or stored.
        if let Some(wanted) = self.notes().diverted.filter(|_| end != 0) {
            self.reads(string, end - string + unit.bytes(1));
            if wanted != 0 {
                // SAFETY: the function would have made this store.
                unsafe { (wanted as *mut usize).write_unaligned(end) };
            }
        }
    }

    /// Gives whether it passed.
    pub fn has_written_text(&mut self, string: usize, unit: Unit, limit: usize) -> bool {
        // SAFETY: the function has just written it.
        let length = unsafe { unit.length(string, limit) };
        self.writes(string, unit.extent(length, limit))
    }

    /// Input may hold zeroes, which hide the rest from a search for the terminator.
    fn has_written_line(&mut self, string: usize, unit: Unit) {
        if self.has_written_text(string, unit, UNLIMITED) {
            let least = self.notes().fences.least_written(string);
            self.writes(string, least);
        }
    }

    /// Wild vectors are left for the kernel to refuse.
    fn may_scatter(&mut self, vectors: usize, count: usize) {
        if !glance::is_readable(vectors, count.saturating_mul(size_of::<libc::iovec>())) {
            return;
        }
        let mut part = 0..0;
        for index in 0..count {
            // SAFETY: it was just tested.
            let vector = unsafe { (vectors as *const libc::iovec).add(index).read_unaligned() };
            let (buffer, len) = (vector.iov_base as usize, vector.iov_len);
            part = part.end..len.saturating_add(part.end);
            if !bounds::fits(buffer, len) {
                self.may_fill(buffer, len);
                self.notes().short_vector = Some((buffer, part));
                return;
            }
        }
    }

    /// Whether the vectors can still be trusted, which an overflow may have run over.
    fn has_scattered(&mut self, moved: usize) -> bool {
        self.notes()
            .short_vector
            .take()
            .is_none_or(|(buffer, part)| {
                self.writes(buffer, moved.min(part.end).saturating_sub(part.start))
            })
    }

    /// Notes the length at `len`, which the function overwrites, if `buffer` could be too short.
    fn offers_space(&mut self, buffer: usize, len: usize) {
        let mut offered = [0; size_of::<libc::socklen_t>()];
        if buffer != 0
            && self.writes(len, offered.len())
            && !bounds::fits(buffer, size_of::<libc::sockaddr_storage>())
            && crate::os::read(len, &mut offered)
        {
            let notes = self.notes();
            notes.fences.add(buffer);
            (notes.kept, notes.comes_back) = (u32::from_ne_bytes(offered) as usize, true);
        }
    }

    fn has_moved(&mut self, vectors: usize, count: usize, mut moved: usize, store: bool) {
        self.reads(vectors, count.saturating_mul(size_of::<libc::iovec>()));
        for index in 0..count {
            if moved == 0 {
                break;
            }
            // SAFETY: the kernel has just read it.
            let vector = unsafe { (vectors as *const libc::iovec).add(index).read_unaligned() };
            let len = vector.iov_len.min(moved);
            self.touches(vector.iov_base as usize, len, store);
            moved -= len;
        }
    }

    fn has_moved_message(&mut self, header: usize, moved: usize, store: bool) {
        let is_discarded = store && self.arg(2) as c_int & libc::MSG_TRUNC != 0;
        let moved = if is_discarded { 0 } else { moved };
        if !self.has_scattered(moved) {
            return;
        }
        // The padding at its end does not matter.
        self.touches(
            header,
            core::mem::offset_of!(libc::msghdr, msg_flags),
            store,
        );
        // SAFETY: the kernel has just read it.
        let header = unsafe { (header as *const libc::msghdr).read_unaligned() };
        self.has_moved(
            header.msg_iov as usize,
            header.msg_iovlen as _,
            moved,
            store,
        );
        self.touches(
            header.msg_control as usize,
            header.msg_controllen as _,
            store,
        );
        // A received name's length is the whole one's, even if it was cut short.
        if !store {
            self.reads(header.msg_name as usize, header.msg_namelen as usize);
        }
    }
}

fn is_open(descriptor: c_int) -> bool {
    // SAFETY: it only asks.
    keeping_errno(|| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } >= 0)
}
