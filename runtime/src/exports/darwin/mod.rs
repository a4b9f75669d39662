//! How the runtime takes libSystem's place.

mod images;
mod zone;

use core::ffi::c_void;
use core::sync::atomic::Ordering::Release;

use super::gates::{self, interpose};
use super::{exit, loader, malloc, mapping, signal, stack, thread};
use crate::heap::HEAP;
use crate::{guards, os, process, sweep, trace};

// libmalloc sends every `malloc_type_*` through these, but only if none of them is interposed.
interpose! {
    malloc = malloc::malloc,
    calloc = malloc::calloc,
    realloc = malloc::realloc,
    free = malloc::free,
    valloc = malloc::valloc,
    aligned_alloc = malloc::aligned_alloc,
    posix_memalign = malloc::posix_memalign,
    malloc_size = zone::malloc_size,
    malloc_good_size = zone::malloc_good_size,
    malloc_zone_free = zone::malloc_zone_free,
    malloc_zone_realloc = zone::malloc_zone_realloc,
}

interpose! {
    mmap = mapping::mmap,
    munmap = mapping::munmap,
    mprotect = malloc::mprotect,
    pthread_create = thread::pthread_create,
    makecontext = makecontext,
    sigaction = signal::sigaction,
    signal = signal::signal,
    sigaltstack = stack::sigaltstack,
    __stack_chk_fail = stack::__stack_chk_fail,
    dladdr = loader::dladdr,
    backtrace = loader::backtrace,
    _exit = exit::_exit,
    _Exit = exit::_Exit,
}

/// Passes its arguments on untouched, whatever their number.
#[unsafe(naked)]
unsafe extern "C" fn makecontext() {
    core::arch::naked_asm!(os::flag_and_jump!("makecontext"), flag = sym sweep::STACKS_MAY_NEST)
}

/// dyld runs it before the initialisers of any image that depends on the runtime.
#[used]
#[unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")]
static CONSTRUCTOR: extern "C" fn() = start;

extern "C" fn start() {
    extern "C" fn finish() {
        process::finish();
    }
    if zone::is_registered_by_another_copy() {
        return;
    }
    guards::resolve();
    process::start();
    os::at_exit(finish);
    zone::register();
    gates::ARE_OPEN.store(true, Release);
    // It is not if the runtime came by `dlopen`, or if the system's policy forbids it.
    let is_interposed = serves_libc();
    if !is_interposed && let Err(obstacle) = take_default_zone() {
        os::say(format_args!(
            "only blocks that guarded files allocate are checked, since {obstacle}"
        ));
    }
    images::follow(is_interposed);
    trace::forget_rules();
}

/// Whether libSystem's own calls of `malloc` come to the heap.
fn serves_libc() -> bool {
    // SAFETY: the block is released once, by way of the zone that has it.
    unsafe {
        let block: *mut c_void = core::hint::black_box(libc::strdup(c"".as_ptr())).cast();
        let is_ours = HEAP.contains(block.addr());
        libc::free(block);
        is_ours
    }
}

fn take_default_zone() -> Result<(), &'static str> {
    // For a moment the system's zone is not registered, and none of its blocks can be released.
    if !os::tasks::is_only_thread() {
        return Err("other threads are already at work");
    }
    zone::become_default();
    serves_libc()
        .then_some(())
        .ok_or("malloc does not use the default zone")
}
