//! The definitions that the runtime's exports stand in front of.

use core::ffi::{CStr, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::linking;
use crate::module::Module;

/// A function of another image, found by name.
///
/// All are looked up together at start-up. A later `dlsym` would be unsafe in a signal handler,
/// and would free the message that the program got from `dlerror`.
pub struct Symbol {
    /// Ends with a zero byte.
    name: &'static str,
    version: Option<&'static CStr>,
    address: AtomicUsize,
}

impl Symbol {
    pub const fn new(name: &'static str, version: Option<&'static CStr>) -> Self {
        assert!(name.as_bytes()[name.len() - 1] == 0);
        Self {
            name,
            version,
            address: AtomicUsize::new(0),
        }
    }

    /// Looks it up as `dlsym` would with this handle.
    pub(crate) fn resolve_in(&self, handle: *mut c_void) -> Option<usize> {
        let name = CStr::from_bytes_until_nul(self.name.as_bytes()).ok()?;
        let address = look_up(handle, name, self.version);
        self.address.store(address.unwrap_or(0), Relaxed);
        address
    }

    pub fn name(&self) -> &'static [u8] {
        &self.name.as_bytes()[..self.name.len() - 1]
    }

    #[inline]
    pub fn known(&self) -> Option<usize> {
        Some(self.address.load(Relaxed)).filter(|&address| address != 0)
    }

    /// The next definition after the runtime's.
    #[inline]
    pub fn address(&self) -> usize {
        extern "C" fn missing() -> isize {
            crate::os::set_errno(libc::ENOSYS);
            -1
        }
        (self.known().or_else(|| self.resolve_next())).unwrap_or(missing as *const () as usize)
    }

    #[cold]
    fn resolve_next(&self) -> Option<usize> {
        let address = linking::next_definition(self.name(), || self.resolve_in(libc::RTLD_NEXT));
        self.address.store(address.unwrap_or(0), Relaxed);
        address
    }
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

use libc::{c_int, pthread_attr_t, pthread_t, sighandler_t, sigset_t};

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

/// The definition that a call from the program would reach.
pub(crate) fn find_first(name: &[u8]) -> Option<usize> {
    find_in(libc::RTLD_DEFAULT, name)
}

fn find_in(handle: *mut c_void, name: &[u8]) -> Option<usize> {
    let name = alloc::ffi::CString::new(name).ok()?;
    look_up(handle, &name, None)
}

/// A lookup that fails makes libc allocate, which it must not do with parts of two allocators.
fn look_up(handle: *mut c_void, name: &CStr, version: Option<&CStr>) -> Option<usize> {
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
