//! On Linux the next definitions are looked up, since their names lead to the runtime's own.

use core::ffi::{CStr, c_void};
use core::sync::atomic::Ordering::Relaxed;

use libc::{c_int, pthread_attr_t, pthread_t, sighandler_t, sigset_t};

use super::{Symbol, find_in};
use crate::linking;
use crate::module::Module;

pub(super) fn next_definition(symbol: &Symbol) -> Option<usize> {
    linking::next_definition(symbol.name(), || symbol.resolve_in(libc::RTLD_NEXT))
}

/// Declares functions that call the next definition of the same name, and `resolve` for them all.
macro_rules! next_definitions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[expect(non_upper_case_globals, reason = "named after their functions")]
        mod symbols {
            $(pub static $name: super::Symbol = super::Symbol::new(concat!(stringify!($name), "\0"), None);)*
        }

        pub fn resolve() {
            $(symbols::$name.address();)*
        }

        $(
            /// # Safety
            /// As for the C function.
            pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                // SAFETY: that is the function's C type.
                unsafe { core::mem::transmute::<usize, Function>(symbols::$name.address())($($argument),*) }
            }
        )*
    };
}

next_definitions! {
    fn memalign(alignment: usize, size: usize) -> *mut c_void;
    fn realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn free(block: *mut c_void);
    fn malloc_usable_size(block: *mut c_void) -> usize;
    fn dlclose(handle: *mut c_void) -> c_int;
    fn mmap(start: *mut c_void, len: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    fn mmap64(start: *mut c_void, len: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    fn mremap(start: *mut c_void, len: usize, new_len: usize, flags: c_int, target: *mut c_void) -> *mut c_void;
    fn munmap(start: *mut c_void, len: usize) -> c_int;
    fn mprotect(start: *mut c_void, len: usize, protection: c_int) -> c_int;
    fn pthread_create(id: *mut pthread_t, attributes: *const pthread_attr_t, routine: crate::thread::Routine, argument: *mut c_void) -> c_int;
    fn __register_atfork(prepare: usize, parent: usize, child: usize, image: usize) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int;
    fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn signal(number: c_int, handler: sighandler_t) -> sighandler_t;
    fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t;
}

/// # Safety
/// As for the C function.
pub unsafe fn dladdr(address: *const c_void, info: *mut libc::Dl_info) -> c_int {
    // SAFETY: without flags this is `dladdr`.
    unsafe { libc::dladdr1(address, info, core::ptr::null_mut(), 0) }
}

unsafe extern "C" {
    /// By glibc's other name for it.
    #[link_name = "__backtrace"]
    pub fn backtrace(buffer: *mut usize, size: c_int) -> c_int;
}

/// Whether another allocator may have made a block that is not in the heap.
pub fn may_have_allocated(_block: *mut c_void) -> bool {
    crate::os::libc_has_allocated() || allocator_is_replaced()
}

/// Whether `free` goes on to an allocator other than libc's.
pub fn allocator_is_replaced() -> bool {
    let module = Module::at(symbols::free.address());
    module.is_some() && module != Module::at(crate::os::libc_address())
}

/// Makes the runtime enter one of libc's allocator functions at `bypass`.
pub(crate) fn reroute(entry: usize, bypass: usize) {
    use symbols::{free, malloc_usable_size, memalign, realloc};
    for symbol in [&free, &malloc_usable_size, &memalign, &realloc] {
        if symbol.address() == entry {
            symbol.address.store(bypass, Relaxed);
        }
    }
}

/// What `RTLD_NEXT` gives for any name.
pub(crate) fn find(name: &[u8]) -> Option<usize> {
    find_in(libc::RTLD_NEXT, name)
}

/// A lookup that fails makes libc allocate, which it must not do with parts of two allocators.
pub(super) fn look_up(handle: *mut c_void, name: &CStr, version: Option<&CStr>) -> Option<usize> {
    let anywhere = handle != libc::RTLD_NEXT;
    (linking::allocators_are_whole() || linking::is_defined(name.to_bytes(), anywhere))
        .then_some(())?;
    // SAFETY: the name and the version are C strings.
    let address = unsafe {
        match version {
            Some(version) => libc::dlvsym(handle, name.as_ptr(), version.as_ptr()),
            None => libc::dlsym(handle, name.as_ptr()),
        }
    };
    if address.is_null() {
        // SAFETY: a lookup that succeeds forgets the failure. `dlerror` would first word it.
        unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"dlsym".as_ptr()) };
    }
    Some(address.addr()).filter(|&address| address != 0)
}
