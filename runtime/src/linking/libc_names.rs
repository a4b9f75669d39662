//! Lookups that reach libc without passing the runtime: under `RTLD_DEEPBIND`, through a handle or
//! `RTLD_NEXT`, and all of those in an unguarded program.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::edits::Edits;
use super::tables::{Entry, Tables};
use super::{TAKERS, interposes, is_guest};
use crate::module::Module;
use crate::os::Lock;

static HAS_OPENED: AtomicBool = AtomicBool::new(false);

/// Makes libc's own entries for these exports lead to the runtime's.
pub fn redirect(edits: &mut Edits, exports: impl Iterator<Item = Entry>) {
    let (own, libc) = (Tables::own(), Tables::libc());
    for ours in exports {
        let name = ours.name();
        // The runtime calls a library that stands between them, which must still find libc's.
        let mut between = libc.earlier().take_while(|&tables| tables != own);
        let is_wrapped = !is_guest() && between.any(|other| interposes(other, name));
        if let Some(theirs) = libc.export(name)
            && !theirs.is_indirect()
            && !is_wrapped
        {
            edits.redirect(theirs, ours.address());
        }
    }
}

/// Keeps the runtime's blocks from libc. It is all that start-up pays for.
pub fn redirect_takers() {
    let (own, mut edits) = (Tables::own(), Edits::default());
    let takers = TAKERS.iter().filter_map(|name| own.export(name.as_bytes()));
    redirect(&mut edits, takers);
    edits.apply();
}

/// The program is about to open a library, which may look things up in libc first.
pub fn before_opening() {
    static FIRST: Lock<()> = Lock::new(());
    if !HAS_OPENED.load(Relaxed)
        && !is_guest()
        && let Some(_first) = FIRST.lock_unless_mine()
    {
        let mut edits = Edits::default();
        redirect(&mut edits, Tables::own().exports());
        edits.apply();
        HAS_OPENED.store(true, Relaxed);
    }
}

/// Gives a guarded library the guards of libc's indirect functions, whose entries cannot be
/// redirected in one store.
pub fn bind_guards(library: Module) {
    if !HAS_OPENED.load(Relaxed) && !is_guest() {
        return;
    }
    let (own, libc, library) = (Tables::own(), Tables::libc(), Tables(library.link_map()));
    let mut edits = Edits::default();
    edits.rebind(library, |slot| {
        let name = slot.symbol.name();
        let ours = own.export(name)?;
        let theirs = libc.export(name).filter(Entry::is_indirect)?;
        let will_be_theirs = || {
            let mut rivals = libc.earlier().chain([library]);
            library.holds(slot.value()) && !rivals.any(|other| interposes(other, name))
        };
        (slot.value() == theirs.address() || will_be_theirs()).then(|| ours.address())
    });
    edits.apply();
}
