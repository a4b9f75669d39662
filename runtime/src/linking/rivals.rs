//! Programs and libraries that bring a `malloc` or an `operator new` of their own.

use core::ffi::c_void;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::edits::Edits;
use super::tables::Tables;
use super::{
    Withdrawn, allocate_elsewhere, definer_after, first_definer, is_allocator_name, path_of,
};
use crate::allocator::{self, out_of_memory};
use crate::heap::{Family, GRANULE, HEAP};
use crate::os;
use crate::trace::Caller;

/// Calls that only tune an allocator or ask for its figures. They stay with it.
const HARMLESS: [&str; 8] = [
    "mallctl",
    "malloc_stats",
    "MallocExtension_GetNumericProperty",
    "MallocExtension_SetNumericProperty",
    "MallocExtension_Release",
    "tc_version",
    "mi_version",
    "mi_option_",
];

/// jemalloc's own, for arenas that the program has set up.
static MALLOCX: AtomicUsize = AtomicUsize::new(0);
static RALLOCX: AtomicUsize = AtomicUsize::new(0);

/// Takes a linked allocator over whole, or else says what the runtime must withdraw in its favour.
pub fn settle() -> Withdrawn {
    let own = Tables::own();
    if first_definer(b"malloc") != Some(own) {
        // The C++ library's operators call that `malloc`.
        return Withdrawn::Operators;
    }
    let library = definer_after(own, b"malloc").filter(|&next| next != Tables::libc());
    match library {
        Some(library) if is_wrapper(library) => {
            // If this fails, `say_if_unprotected` finds out.
            let _ = super::take_over_libc();
            Withdrawn::Allocator
        }
        Some(library) if unmatched_import(library).is_some() => Withdrawn::Allocator,
        Some(library) => {
            take_over(library);
            Withdrawn::Nothing
        }
        None => match definer_after(own, b"_Znwm") {
            Some(next) if next.export(b"_ZSt15get_new_handlerv").is_none() => Withdrawn::Operators,
            _ => Withdrawn::Nothing,
        },
    }
}

/// Whether its `malloc` seems to pass calls on to libc's.
fn is_wrapper(library: Tables) -> bool {
    let known: [&[u8]; 3] = [b"mallctl", b"tc_malloc", b"mi_malloc"];
    !known.iter().any(|name| library.export(name).is_some())
        && (library.imports()).any(|name| matches!(name, b"dlsym" | b"dlvsym" | b"__libc_malloc"))
}

/// Something that the process uses of an allocator, and that may not work with the runtime's blocks.
fn unmatched_import(library: Tables) -> Option<&'static [u8]> {
    let others = Tables::all().filter(|&other| other != library && !other.is_runtime());
    others.flat_map(Tables::imports).find(|name| {
        library.export(name).is_some_and(|entry| !entry.is_weak())
            && Tables::own().definition(name).is_none()
            && Tables::libc().definition(name).is_none()
            && stand_in(name).is_none()
            && !HARMLESS
                .iter()
                .any(|start| name.starts_with(start.as_bytes()))
    })
}

fn take_over(library: Tables) {
    for (name, original) in [(b"mallocx", &MALLOCX), (b"rallocx", &RALLOCX)] {
        original.store(library.export(name).map_or(0, |it| it.address()), Relaxed);
    }
    let mut edits = Edits::default();
    for entry in library.exports().filter(|entry| !entry.is_indirect()) {
        stand_in(entry.name()).inspect(|&ours| edits.redirect(entry, ours));
    }
    for tables in Tables::all() {
        edits.rebind(tables, |slot| {
            let name = library.holds(slot.value()).then(|| slot.symbol.name())?;
            stand_in(name).filter(|_| tables != library)
        });
    }
    edits.apply();
}

/// The runtime's function for one of jemalloc's, tcmalloc's or mimalloc's own names. They are not
/// exported, since programs that find such a name take it for the whole allocator.
fn stand_in(name: &[u8]) -> Option<usize> {
    let standard: &[u8] = match name {
        b"mallocx" => return Some(mallocx as *const () as usize),
        b"rallocx" => return Some(rallocx as *const () as usize),
        b"nallocx" | b"tc_nallocx" | b"mi_good_size" => return Some(nallocx as *const () as usize),
        b"dallocx" | b"sdallocx" => b"free",
        b"sallocx" | b"xallocx" | b"tc_malloc_size" | b"mi_usable_size" => b"malloc_usable_size",
        b"MallocExtension_GetAllocatedSize" => b"malloc_usable_size",
        b"mi_zalloc" => b"malloc",
        _ => (name.strip_prefix(b"tc_").or(name.strip_prefix(b"mi_")))
            .filter(|rest| is_allocator_name(rest))?,
    };
    Some(Tables::own().definition(standard)?.address())
}

/// The alignment in jemalloc's flags. `None` if they choose an arena, whose memory may be special.
fn alignment(flags: u32) -> Option<usize> {
    (flags >> 20 == 0).then(|| GRANULE.max(1 << (flags & 0x3f)))
}

extern "C" fn nallocx(size: usize) -> usize {
    if size <= isize::MAX as usize { size } else { 0 }
}

extern "C" fn mallocx(size: usize, flags: u32) -> *mut c_void {
    type Original = extern "C" fn(usize, u32) -> *mut c_void;
    match alignment(flags) {
        Some(alignment) => allocator::allocate(size, alignment, Family::Malloc, &Caller::here()),
        // SAFETY: this stands in only for a function that exists, and that is its type.
        None => unsafe {
            core::mem::transmute::<usize, Original>(MALLOCX.load(Relaxed))(size, flags)
        },
    }
}

unsafe extern "C" fn rallocx(block: *mut c_void, size: usize, flags: u32) -> *mut c_void {
    type Original = unsafe extern "C" fn(*mut c_void, usize, u32) -> *mut c_void;
    // SAFETY: the program's own call, and as in `mallocx`. The copy is within both blocks.
    unsafe {
        if !HEAP.contains(block.addr()) {
            return core::mem::transmute::<usize, Original>(RALLOCX.load(Relaxed))(
                block, size, flags,
            );
        }
        if alignment(flags) == Some(GRANULE) {
            return allocator::reallocate(block, size.max(1), &Caller::here());
        }
        let moved = mallocx(size, flags);
        if moved.is_null() {
            return out_of_memory();
        }
        moved.copy_from_nonoverlapping(block, allocator::usable_size(block).min(size));
        libc::free(block);
        moved
    }
}

/// Tries a library's `malloc` that comes before the runtime's. The rewriter's summary has already
/// told of one in the program itself.
pub fn say_if_unprotected() {
    let Some(library) = first_definer(b"malloc") else {
        return;
    };
    if library == Tables::own() || library.is_program() {
        return;
    }
    let block = allocate_elsewhere(1, 1);
    if let Some(free) = library.export(b"free") {
        // SAFETY: that is its type, and the block is the library's.
        unsafe { core::mem::transmute::<usize, extern "C" fn(*mut c_void)>(free.address())(block) };
    }
    if HEAP.contains(block.addr()) {
        return;
    }
    let why = match unmatched_import(library) {
        Some(name) => alloc::format!("whose {} is in use", name.escape_ascii()),
        None => "which comes before the runtime".into(),
    };
    let path = path_of(library);
    os::say(format_args!(
        "heap checks are off, since malloc comes from {path}, {why}"
    ));
}
