//! Finding the definitions behind the guards, and keeping the runtime's own calls out of them.

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::frame::Frame;
use super::machine;
use super::{Guard, Onward, stand_in, table};
use crate::linking::early;
use crate::module::Module;
use crate::report::system::keeping_errno;
use crate::{linking, os};

/// The version of `memcpy` that forbids overlap.
const STRICT_MEMCPY: Option<&[u8]> = on_x86_64(b"GLIBC_2.14" as &[u8]);
/// The `realpath` that can allocate. Some `dlsym`s prefer the older one.
pub const REALPATH_VERSION: Option<&CStr> = on_x86_64(c"GLIBC_2.3");

/// On arm64, libc has only one version of each.
const fn on_x86_64<T: Copy>(version: T) -> Option<T> {
    if cfg!(target_arch = "x86_64") {
        Some(version)
    } else {
        None
    }
}

/// Binds every guard, so that none has to in a signal handler.
pub fn resolve() {
    bypass_own_calls();
    table::all().for_each(|guard| _ = bind(guard, guard.next.address()));
    // A program may look for a function to learn whether this libc has it.
    let missing = table::all().filter(|guard| guard.next.known().is_none());
    linking::withdraw(missing.map(|guard| guard.next.name()));
}

pub extern "C" fn before(frame: &mut Frame) -> Onward {
    let guard = frame.guard;
    let is_bound = guard.in_libc.load(Relaxed) != 0;
    let mut stack_words = Onward::JUMP;
    if !is_bound && !early::is_relocated() {
        let caller = frame.caller();
        // SAFETY: only the first thread exists while the first files are relocated.
        let function = unsafe { early::definition_behind(caller.pc, caller.sp as _) };
        return Onward {
            function: function.unwrap_or(0),
            stack_words,
        };
    }
    if is_bound || bind_late(frame) {
        stack_words = guard.begin(frame);
    }
    let function = match guard.parks {
        true => machine::parked as *const () as usize,
        false => (guard.next.known().or_else(|| stand_in::of(guard)))
            .unwrap_or_else(|| guard.next.address()),
    };
    Onward {
        function,
        stack_words,
    }
}

/// For a guard that is not known to lead to libc. Gives whether this call is to be checked.
#[cold]
fn bind_late(frame: &Frame) -> bool {
    let is_new = frame.guard.next.known().is_none();
    let function = keeping_errno(|| frame.guard.next.address());
    if !is_new && crate::process::has_started() {
        return false;
    }
    keeping_errno(bypass_own_calls);
    // The allocator's first `memset` may be the very call that got here.
    bind(frame.guard, function) && Module::at(frame.return_address()) != runtime()
}

fn runtime() -> Option<Module> {
    Module::at(resolve as *const () as usize)
}

fn bind(guard: &Guard, function: usize) -> bool {
    // SAFETY: it has no preconditions. libc hands out some of the kernel's functions as its own.
    let kernel = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    let libc = os::libc_address();
    let module = Module::at(function);
    let is_libc = module.is_some()
        && [libc, kernel]
            .into_iter()
            .any(|own| Module::at(own) == module);
    // Before libc had these, many libraries supplied them, all to one contract.
    let is_libc = is_libc || (guard.next.known().is_some() && stand_in::of(guard).is_some());
    if is_libc {
        guard.in_libc.store(function, Relaxed);
    }
    is_libc
}

/// The compiler calls `memset` and its kin by name, even to write poison. This points the
/// runtime's own table of addresses past the guards.
fn bypass_own_calls() {
    static DONE: AtomicBool = AtomicBool::new(false);
    if !DONE.swap(true, Relaxed) {
        use table::strings::{bcmp, memcmp, memcpy, memmove, memset, strlen};
        let guards = [&memset, &memcpy, &memmove, &memcmp, &bcmp, &strlen];
        linking::bind_own_calls(&guards.map(|guard| (guard.next.name(), guard.next.address())));
    }
}

/// Whether the caller was linked against the old `memcpy`, which is `memmove`. One export stands
/// for both versions, so only the caller's own names can tell.
#[cold]
pub fn memcpy_may_overlap(frame: &Frame) -> bool {
    static LAST_EXCUSED: AtomicUsize = AtomicUsize::new(0);
    let site = frame.return_address();
    let is_excused = LAST_EXCUSED.load(Relaxed) == site
        || Module::at(site).is_some_and(|module| {
            let names = || module.dynamic_names();
            let lacks = |version| !names().any(|name| name == version);
            STRICT_MEMCPY.is_some_and(lacks) && names().any(|name| name == b"memcpy")
        });
    if is_excused {
        LAST_EXCUSED.store(site, Relaxed);
    }
    is_excused
}
