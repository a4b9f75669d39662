//! libSystem, made of glibc. A name is glibc's of the same spelling unless it is listed here.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{dl, host, machine, start};

static STACK_CANARY: u64 = 0x5EC2_E7CA_7A21_D500;

/// The address for a symbol as Mach-O spells it.
pub fn find(symbol: &str) -> Option<usize> {
    // A suffix such as `$DARWIN_EXTSN` picks a variant.
    let name = symbol
        .strip_prefix('_')
        .unwrap_or(symbol)
        .split('$')
        .next()?;
    let own = match name {
        "dlopen" => dl::dlopen as *const (),
        "dlsym" => dl::dlsym as _,
        "dlclose" => dl::dlclose as _,
        "dladdr" => dl::dladdr as _,
        "__cxa_atexit" => dl::__cxa_atexit as _,
        "atexit" => atexit as _,
        "_tlv_bootstrap" => machine::find_thread_local as _,
        // Linux grows a stack without probes.
        "___chkstk_darwin" | "__chkstk_darwin" => machine::do_nothing as _,
        "__stack_chk_guard" => (&raw const STACK_CANARY).cast(),
        "sysctlbyname" => unknown_setting as _,
        "pthread_mutex_lock" => pthread_mutex_lock as _,
        "memset_pattern16" => memset_pattern16 as _,
        "fstat" => fstat as _,
        "memset_s" => memset_s as _,
        "mmap" => mmap as _,
        "signal" => signal as _,
        "raise" => raise as _,
        _ => {
            let same = || host::find(in_glibc(name));
            return (machine::adapted(name).or_else(same))
                .or_else(|| find_in_other_libraries(name));
        }
    };
    Some(own as usize)
}

/// Debian's libc++ mangles names as Apple's does.
fn find_in_other_libraries(name: &str) -> Option<usize> {
    let is_cpp = name.starts_with("_Z") || name.starts_with("__cxa") || name.starts_with("__gxx");
    let library = if is_cpp { "libc++.so.1" } else { "libm.so.6" };
    host::Library::open(library, libc::RTLD_GLOBAL).ok()?;
    host::find(in_glibc(name))
}

fn in_glibc(name: &str) -> &str {
    match name {
        "__stdinp" => "stdin",
        "__stdoutp" => "stdout",
        "__stderrp" => "stderr",
        "__error" => "__errno_location",
        "__exp10" => "exp10",
        "__bzero" => "bzero",
        "malloc_size" => "malloc_usable_size",
        // The part of glibc's `jmp_buf` that these touch fits in Apple's.
        "sigsetjmp" => "__sigsetjmp",
        _ => name,
    }
}

unsafe extern "C" fn atexit(function: usize) -> c_int {
    // SAFETY: the function is the caller's.
    unsafe { dl::__cxa_atexit(function, 0, function) }
}

/// Stands for a function that nothing here defines, which is an error only once it is called.
pub fn untranslated(symbol: &str) -> usize {
    static SYMBOLS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    extern "C" fn called() {
        let symbols = SYMBOLS.lock().expect("no thread panics").join(" ");
        start::fail(&format!(
            "one of these was called, and is not translated: {symbols}"
        ))
    }
    SYMBOLS
        .lock()
        .expect("no thread panics")
        .push(symbol.into());
    called as *const () as usize
}

extern "C" fn unknown_setting() -> c_int {
    -1
}

/// A mutex that was initialised statically starts with a signature, where glibc wants zero.
unsafe extern "C" fn pthread_mutex_lock(mutex: &AtomicUsize) -> c_int {
    const SIGNATURE: usize = 0x32AA_ABA7;
    _ = mutex.compare_exchange(SIGNATURE, 0, Relaxed, Relaxed);
    // SAFETY: Apple's mutex is the larger.
    unsafe { libc::pthread_mutex_lock(mutex.as_ptr().cast()) }
}

unsafe extern "C" fn memset_pattern16(start: *mut u8, pattern: &[u8; 16], size: usize) {
    // SAFETY: the caller gives `size` bytes.
    (0..size).for_each(|index| unsafe { *start.add(index) = pattern[index % 16] });
}

unsafe extern "C" fn memset_s(start: *mut c_void, room: usize, byte: c_int, size: usize) -> c_int {
    // SAFETY: the caller gives `room` bytes.
    unsafe { libc::memset(start, byte, size.min(room)) };
    0
}

/// It gives only the size.
extern "C" fn fstat(file: c_int, status: &mut [i64; 18]) -> c_int {
    const SIZE_AT: usize = 12;
    *status = [0; _];
    // SAFETY: the struct holds only integers, and is glibc's.
    unsafe {
        let mut ours = std::mem::zeroed();
        let result = libc::fstat(file, &mut ours);
        status[SIZE_AT] = ours.st_size;
        result
    }
}

unsafe extern "C" fn mmap(
    start: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    const ANONYMOUS: c_int = 0x1000;
    let mut ours = flags & (libc::MAP_SHARED | libc::MAP_PRIVATE | libc::MAP_FIXED);
    if flags & ANONYMOUS != 0 {
        ours |= libc::MAP_ANONYMOUS;
    }
    // SAFETY: the mapping is the caller's.
    unsafe { libc::mmap(start, size, protection, ours, file, offset) }
}

/// `SIGUSR1`, the one signal that can be handled here.
const USER_SIGNAL: c_int = 30;
static USER_HANDLER: AtomicUsize = AtomicUsize::new(0);

fn linux_signal(number: c_int) -> c_int {
    match number {
        USER_SIGNAL => libc::SIGUSR1,
        _ => start::fail(&format!("signal {number} is not translated")),
    }
}

extern "C" fn signal(number: c_int, handler: usize) -> usize {
    extern "C" fn forward(_: c_int) {
        // SAFETY: the program gave a handler.
        let handler: extern "C" fn(c_int) =
            unsafe { std::mem::transmute(USER_HANDLER.load(Relaxed)) };
        handler(USER_SIGNAL);
    }
    let old = USER_HANDLER.swap(handler, Relaxed);
    // SAFETY: `forward` is a handler.
    unsafe { libc::signal(linux_signal(number), forward as *const () as usize) };
    old
}

extern "C" fn raise(number: c_int) -> c_int {
    // SAFETY: it takes only a number.
    unsafe { libc::raise(linux_signal(number)) }
}
