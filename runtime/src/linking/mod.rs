//! The runtime's place among the files of a process.
//!
//! In a guarded program it is the first dependency, and lookups find it unaided. Otherwise it
//! rebinds: it rewrites the slots that the dynamic loader has filled, and the symbol entries from
//! which it will fill more. Who allocates is settled before the first block is handed out.

pub mod copies;
mod detour;
pub mod early;
mod edits;
mod guest;
mod libc_names;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
mod rivals;
pub mod stand_in;
mod tables;

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

pub use libc_names::{before_opening, bind_guards};

use crate::next;
use crate::report::Printable;
use crate::report::system::keeping_errno;
use detour::take_over_libc;
use edits::Edits;
use tables::{Entry, Tables};

/// The functions that are given blocks, and those that only make them.
const TAKERS: [&str; 3] = ["free", "malloc_usable_size", "realloc"];
const GIVERS: [&str; 7] = [
    "malloc",
    "calloc",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "valloc",
    "pvalloc",
];

/// How the exports that stand in front of nothing begin.
const OWN_NAMES: [&str; 4] = ["__weavec_", "__asan_", "__lsan_", "__sanitizer_"];

static IS_SETTLED: AtomicBool = AtomicBool::new(false);

/// The exports that the runtime gives up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Withdrawn {
    Nothing,
    Operators,
    /// The operators too.
    Allocator,
}

fn is_operator_name(name: &[u8]) -> bool {
    name.starts_with(b"_Z")
}

fn is_allocator_name(name: &[u8]) -> bool {
    (TAKERS.iter().chain(&GIVERS)).any(|known| known.as_bytes() == name)
        || matches!(name, b"cfree" | b"free_sized" | b"free_aligned_sized")
}

fn first_definer(name: &[u8]) -> Option<Tables> {
    Tables::all().find(|tables| tables.export(name).is_some())
}

fn definer_after(tables: Tables, name: &[u8]) -> Option<Tables> {
    let mut later = Tables::all().skip_while(|&other| other != tables).skip(1);
    later.find(|&other| interposes(other, name))
}

/// Whether a file other than a runtime defines `name`.
fn interposes(tables: Tables, name: &[u8]) -> bool {
    tables.export(name).is_some() && !tables.is_runtime()
}

fn path_of(tables: Tables) -> String {
    match tables.0.path() {
        Some(path) => Printable(&path.to_string_lossy()).to_string(),
        None => "the program itself".into(),
    }
}

/// Whether libc comes before the runtime, as it does in an unguarded program.
fn is_guest() -> bool {
    let libc = Tables::libc();
    Tables::own().earlier().any(|tables| tables == libc)
}

/// Whether an earlier copy of the runtime, from another folder, serves the process.
fn is_spare() -> bool {
    Tables::own().earlier().any(Tables::is_runtime)
}

/// The definition that the runtime's export of `name` stands in front of, given what `RTLD_NEXT`
/// finds. That is no use after libc, or if it leads to another copy.
pub fn next_definition(name: &[u8], next: impl FnOnce() -> Option<usize>) -> Option<usize> {
    let in_libc = || Some(Tables::libc().export(name)?.address());
    if is_guest() {
        return in_libc();
    }
    // A failed lookup allocates its message, which would be a fifth of the cost of starting.
    let libc = Tables::libc();
    if !crate::process::has_started() && libc.export(name).is_none() && !is_defined(name, false) {
        return None;
    }
    let next = next()?;
    match Tables::holding(next).filter(|&tables| tables != libc && tables.is_runtime()) {
        Some(copy) => Some(definer_after(copy, name)?.export(name)?.address()),
        None => Some(next),
    }
}

/// Whether a file after the runtime defines `name`, or with `anywhere`, any file at all.
pub fn is_defined(name: &[u8], anywhere: bool) -> bool {
    let own = Tables::own();
    let mut files = Tables::all().skip_while(|&tables| !anywhere && tables != own);
    files.any(|tables| (anywhere || tables != own) && tables.export(name).is_some())
}

/// Whether libc may allocate on the runtime's behalf. It may not if some file replaces only part
/// of the allocator, and relies on the rest never being called.
pub fn allocators_are_whole() -> bool {
    static IS_WHOLE: AtomicU8 = AtomicU8::new(0);
    if IS_WHOLE.load(Relaxed) == 0 {
        let is_whole = |tables: Tables| {
            let names: [&[u8]; 4] = [b"malloc", b"calloc", b"realloc", b"free"];
            let [first, rest @ ..] = names.map(|name| tables.definition(name).is_some());
            rest == [first; 3]
        };
        IS_WHOLE.store(1 + u8::from(Tables::all().all(is_whole)), Relaxed);
    }
    IS_WHOLE.load(Relaxed) == 2
}

/// Whether lookups still find the runtime's definition of `name`.
pub fn is_exported(name: &[u8]) -> bool {
    Tables::own().export(name).is_some()
}

/// Makes lookups pass over these exports of the runtime.
pub fn withdraw<'a>(names: impl Iterator<Item = &'a [u8]>) {
    let mut edits = Edits::default();
    let entries = Vec::from_iter(names.filter_map(|name| Tables::own().export(name)));
    entries.iter().for_each(|&entry| edits.withdraw(entry));
    // A weak reference has been bound already, and is how a program asks whether they exist.
    let addresses = Vec::from_iter(entries.iter().map(Entry::address));
    for tables in Tables::all().filter(|_| !entries.is_empty()) {
        edits.rebind(tables, |slot| {
            (slot.symbol.is_weak() && addresses.contains(&slot.value())).then_some(0)
        });
    }
    edits.apply();
}

/// Sends the runtime's own calls of each name to its target. It allocates nothing.
pub fn bind_own_calls(targets: &[(&[u8], usize)]) {
    use crate::os::{memory, page_size};
    let changes = || {
        Tables::own().slots().filter_map(|slot| {
            let found = targets.iter().find(|it| slot.symbol.is_called(it.0));
            Some((slot.address, found?.1))
        })
    };
    let slots = changes().map(|(address, _)| address..address + size_of::<usize>());
    let Some(slots) = slots.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
        return;
    };
    let pages = slots.start / page_size() * page_size()..slots.end;
    // SAFETY: the runtime is bound at once, so its slots lie together in pages that are only read.
    unsafe {
        if memory::protect(&pages, libc::PROT_READ | libc::PROT_WRITE) {
            changes().for_each(|(address, target)| machine::store(address, target));
            memory::protect(&pages, libc::PROT_READ);
        }
    }
}

/// Decides who allocates. `true` the first time only, and only if that is no longer this `malloc`.
#[inline]
pub fn settle() -> bool {
    cfg!(feature = "shared")
        && !IS_SETTLED.load(Relaxed)
        && !IS_SETTLED.swap(true, Relaxed)
        && keeping_errno(decide)
}

#[cold]
fn decide() -> bool {
    let own = Tables::own();
    let mut copies = Tables::all().filter(|tables| tables.is_runtime());
    if let Some(first) = copies.next() {
        copies.for_each(|copy| retire(copy, first));
    }
    let withdrawn = match () {
        () if is_spare() => return true,
        () if is_guest() => Withdrawn::Allocator,
        () => rivals::settle(),
    };
    if withdrawn != Withdrawn::Nothing {
        let is_leaving = |entry: &Entry| {
            is_operator_name(entry.name())
                || (withdrawn == Withdrawn::Allocator && is_allocator_name(entry.name()))
        };
        // Another copy of the runtime is no successor.
        let exists = |name: &[u8]| Tables::all().any(|other| interposes(other, name));
        let successor = |name: &[u8]| exists(name).then(|| next::find(name))?;
        hand_over(own, own.exports().filter(is_leaving).collect(), successor);
    }
    withdrawn == Withdrawn::Allocator
}

/// Withdraws some exports of a copy of the runtime, and rebinds what was bound to them.
fn hand_over(copy: Tables, exports: Vec<Entry>, successor: impl Fn(&[u8]) -> Option<usize>) {
    let mut edits = Edits::default();
    for tables in Tables::all() {
        edits.rebind(tables, |slot| {
            let name = copy.holds(slot.value()).then(|| slot.symbol.name())?;
            (exports.iter().any(|entry| entry.name() == name)).then(|| successor(name))?
        });
    }
    for entry in exports {
        // Nothing else in a library's scope may define the runtime's own names.
        let name = entry.name();
        let is_own = OWN_NAMES.iter().any(|own| name.starts_with(own.as_bytes()));
        match is_own.then(|| successor(name)).flatten() {
            Some(target) => edits.redirect(entry, target),
            None => edits.withdraw(entry),
        }
    }
    edits.apply();
}

/// Leaves a later copy of the runtime with nothing bound to it.
fn retire(copy: Tables, first: Tables) {
    if copy.export(b"malloc").is_none() {
        return;
    }
    hand_over(copy, copy.exports().collect(), |name| {
        let ours = first.export(name).map(|entry| entry.address());
        ours.or_else(|| {
            Some(
                definer_after(copy, name)
                    .or(first_definer(name))?
                    .export(name)?
                    .address(),
            )
        })
    });
}

/// The block for the one call that was already on its way in when the runtime withdrew.
pub fn allocate_elsewhere(size: usize, alignment: usize) -> *mut c_void {
    type Function = extern "C" fn(usize, usize) -> *mut c_void;
    let (name, first): (&[u8], _) = match alignment <= crate::heap::GRANULE {
        true => (b"malloc", size),
        false => (b"memalign", alignment),
    };
    let Some(entry) = first_definer(name).and_then(|tables| tables.export(name)) else {
        return crate::allocator::out_of_memory();
    };
    // SAFETY: `malloc` ignores a second argument, and a block has `size` bytes.
    unsafe {
        let block = core::mem::transmute::<usize, Function>(entry.address())(first, size);
        if !block.is_null() {
            block.write_bytes(0, size);
        }
        block
    }
}

/// Takes the runtime's place in the process. `resolve` finds what its exports stand in front of,
/// before any of that is redirected, and `start` makes sweeps possible.
pub fn join(resolve: impl FnOnce(), start: impl FnOnce()) {
    settle();
    if is_spare() {
        return;
    }
    resolve();
    if is_guest() {
        return guest::move_in(start);
    }
    start();
    libc_names::redirect_takers();
    rivals::say_if_unprotected();
    stand_in::start();
}
