//! A program that `weavec-run` started from its cache. It seems to be where its original is, and
//! on request its plugins and child processes come from the cache too.
//!
//! The functions that this needs are diverted at start-up, so other programs pay nothing for it.

mod children;
mod place;
mod plugins;
mod question;

use alloc::boxed::Box;
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};

use weavec_loader::follow::{CHILDREN, PLUGINS};
use weavec_loader::paths::STAND_IN_TAG;

pub use plugins::guarded_plugin;

use super::edits::Edits;
use super::first_definer;
use super::tables::Tables;
use crate::module::Module;
use crate::os;

/// The path of the file that `module` stands in for.
pub fn seeming_path(module: Module) -> Option<&'static CStr> {
    module.dynamic_text(STAND_IN_TAG)
}

/// A variable's value at start-up.
struct Setting(AtomicPtr<c_char>);

impl Setting {
    const fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    fn read(&self, name: &CStr) {
        if let Some(value) = os::unprivileged_variable(name) {
            (self.0).store(Box::<CStr>::leak(value.into()).as_ptr().cast_mut(), Relaxed);
        }
    }

    fn get(&self) -> Option<&'static CStr> {
        let text = self.0.load(Relaxed);
        // SAFETY: `read` left a C string there.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
    }
}

/// A function's name, what replaces it, and where to keep the definition that it had.
type Diversion = (&'static str, usize, &'static AtomicUsize);

/// Defines replacements for C functions. `former::NAME()` gives the function that was replaced.
macro_rules! diversions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        #[expect(non_upper_case_globals, reason = "named after their functions")]
        mod addresses {
            use core::sync::atomic::AtomicUsize;
            $(pub static $name: AtomicUsize = AtomicUsize::new(0);)*
        }
        mod former {
            use super::*;
            $(pub fn $name() -> unsafe extern "C-unwind" fn($($type),*) -> $result {
                // SAFETY: that is its C type, and it is set before the replacement can be called.
                unsafe { core::mem::transmute(addresses::$name.load(core::sync::atomic::Ordering::Relaxed)) }
            })*
        }
        $(unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the arguments are as the C function requires, and are used as it would.
            unsafe { $body }
        })*
        pub fn diversions() -> impl Iterator<Item = super::Diversion> {
            [$((stringify!($name), $name as *const () as usize, &addresses::$name)),*].into_iter()
        }
    };
}
use diversions;

/// Only the first call does anything.
pub fn start() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if HAS_RUN.swap(true, Relaxed) || super::is_spare() || super::is_guest() {
        return;
    }
    if Module::program().and_then(seeming_path).is_some() {
        divert(place::diversions());
    }
    plugins::SOCKET.read(PLUGINS);
    if plugins::SOCKET.get().is_some() {
        plugins::LIBRARY_PATH.read(c"LD_LIBRARY_PATH");
    }
    children::SOCKET.read(CHILDREN);
    if children::SOCKET.get().is_some() {
        divert(children::diversions().chain(children::listing::diversions()));
    }
}

fn divert(all: impl Iterator<Item = Diversion>) {
    let mut edits = Edits::default();
    let mut moves = alloc::vec::Vec::new();
    for (name, replacement, former) in all {
        if let Some(entry) =
            first_definer(name.as_bytes()).and_then(|it| it.export(name.as_bytes()))
        {
            former.store(entry.address(), Relaxed);
            moves.push((entry.address(), replacement));
            edits.redirect(entry, replacement);
        }
    }
    for tables in Tables::all().filter(|&it| it != Tables::own() && it != Tables::libc()) {
        edits.rebind(tables, |slot| {
            Some(moves.iter().find(|(from, _)| *from == slot.value())?.1)
        });
    }
    edits.apply();
}
