//! The C symbols by which the runtime takes libc's place.

mod blocking;
mod cxx;
mod exit;
mod loader;
mod malloc;
mod open;
mod signal;
mod stack;
mod thread;
mod x86_64;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = finish;

/// Other libraries' constructors run first, and an export that needs to may call this early.
extern "C" fn start() {
    if crate::process::has_started() {
        return;
    }
    blocking::resolve();
    open::DLOPEN.address();
    cxx::resolve();
    thread::MAKECONTEXT.address();
    crate::process::start();
}

extern "C" fn finish() {
    crate::process::finish();
}
