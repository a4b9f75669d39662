//! On Darwin the runtime's own calls reach the next definitions by name.

use core::ffi::{CStr, c_char, c_uint, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use libc::malloc_zone_t;
pub use libc::{dladdr, free, mmap, mprotect, munmap, pthread_create, realloc, sigaction, signal};

use super::Symbol;

unsafe extern "C" {
    pub fn backtrace(buffer: *mut usize, size: libc::c_int) -> libc::c_int;
    #[link_name = "malloc_size"]
    pub fn malloc_usable_size(block: *mut c_void) -> usize;
    pub safe fn malloc_zone_from_ptr(block: *const c_void) -> *mut malloc_zone_t;
    fn malloc_zone_memalign(zone: *mut malloc_zone_t, alignment: usize, size: usize)
    -> *mut c_void;
    fn malloc_get_all_zones(
        task: c_uint,
        reader: usize,
        zones: &mut *const *mut malloc_zone_t,
        count: &mut c_uint,
    ) -> libc::c_int;
    #[link_name = "\x01section$start$__DATA$__weavec_next"]
    safe static FIRST_INTERPOSER: [Interposer; 0];
    #[link_name = "\x01section$end$__DATA$__weavec_next"]
    safe static INTERPOSERS_END: [Interposer; 0];
}

/// What `interpose!` records of one function.
#[repr(C, align(64))]
pub struct Interposer {
    pub next: usize,
    pub ours: usize,
    name: [c_char; 48],
}

impl Interposer {
    pub fn all() -> &'static [Self] {
        let start = core::hint::black_box(FIRST_INTERPOSER.as_ptr());
        let len = (INTERPOSERS_END.as_ptr().addr() - start.addr()) / size_of::<Self>();
        // SAFETY: the section holds nothing else, and is not written once it has been bound.
        unsafe { core::slice::from_raw_parts(start, len) }
    }

    pub fn name(&self) -> &[u8] {
        // SAFETY: the assembler ended it with a zero.
        unsafe { CStr::from_ptr(self.name.as_ptr()) }.to_bytes()
    }
}

/// `dlsym` would give the runtime's own.
pub(super) fn next_definition(symbol: &Symbol) -> Option<usize> {
    Some(
        Interposer::all()
            .iter()
            .find(|it| it.name() == symbol.name())?
            .next,
    )
}

/// Mach-O has no versions of symbols.
pub(super) fn look_up(handle: *mut c_void, name: &CStr, _: Option<&CStr>) -> Option<usize> {
    // SAFETY: the name is a C string. A failure is none of the program's, and is forgotten.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr()).addr();
        if address == 0 {
            libc::dlerror();
        }
        (address != 0).then_some(address)
    }
}

/// The registered zones, of which `malloc` uses the first. A change of them ends the slice's use.
pub fn zones() -> &'static [*mut malloc_zone_t] {
    let (mut zones, mut count) = (core::ptr::dangling(), 0);
    // SAFETY: with no task and no reader it gives libmalloc's own array, which is never unmapped.
    unsafe {
        malloc_get_all_zones(0, 0, &mut zones, &mut count);
        core::slice::from_raw_parts(zones, count as usize)
    }
}

/// The zone that `malloc` used before the runtime came.
pub fn system_zone() -> *mut malloc_zone_t {
    static ZONE: AtomicPtr<malloc_zone_t> = AtomicPtr::new(core::ptr::null_mut());
    if ZONE.load(Relaxed).is_null() {
        ZONE.store(zones()[0], Relaxed);
    }
    ZONE.load(Relaxed)
}

pub fn resolve() {
    system_zone();
}

/// # Safety
/// As for the C function.
pub unsafe fn memalign(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the zone is never destroyed.
    unsafe { malloc_zone_memalign(system_zone(), alignment, size) }
}

/// Whether another allocator may have made a block that is not in the heap.
pub fn may_have_allocated(block: *mut c_void) -> bool {
    !malloc_zone_from_ptr(block).is_null()
}
