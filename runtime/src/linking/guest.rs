//! A guarded library in an unguarded program, where every lookup finds libc before the runtime.

use alloc::format;
use alloc::string::String;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use super::edits::Edits;
use super::tables::Tables;
use super::{first_definer, libc_names, path_of};
use crate::os::{self, tasks};

/// Puts the runtime in front of libc for the whole process, calling `start` on the way, or says
/// why not.
pub fn move_in(start: impl FnOnce()) {
    let taken = obstacle().map_or_else(|| super::take_over_libc().map_err(String::from), Err);
    if let Err(obstacle) = taken {
        return os::say(format_args!(
            "heap checks are off, since {obstacle}; to turn them on, run with LD_PRELOAD={}",
            path_of(Tables::own())
        ));
    }
    start();
    let mut edits = Edits::default();
    libc_names::redirect(&mut edits, Tables::own().exports());
    for tables in Tables::all() {
        edits.rebind(tables, |slot| {
            let name = slot.symbol.name();
            let ours = Tables::own().export(name)?;
            let theirs = Tables::libc().export(name)?;
            (!theirs.is_indirect() && slot.value() == theirs.address()).then(|| ours.address())
        });
    }
    edits.apply();
}

fn obstacle() -> Option<String> {
    if !Tables::all().any(Tables::is_program) {
        return Some("dlmopen gave this library a libc of its own".into());
    }
    if let Some(other) = first_definer(b"malloc").filter(|&first| first != Tables::libc()) {
        return Some(format!("malloc comes from {}", path_of(other)));
    }
    // A sweep's signal would cut short any other wait that began before the runtime came.
    (!os::single_threaded() && !others_come_to_rest())
        .then(|| "other threads are already at work".into())
}

/// Gives the other threads a moment, since one may have just been started or woken.
fn others_come_to_rest() -> bool {
    const PATIENCE: Duration = Duration::from_millis(250);
    const INTERVAL: Duration = Duration::from_millis(2);
    let deadline = os::now() + PATIENCE;
    loop {
        // If none ran between two looks, there was a moment at which all were waiting.
        let first = tasks::others_waiting_on_futexes();
        if first.is_some() && first == tasks::others_waiting_on_futexes() {
            return true;
        }
        if os::now() > deadline {
            return false;
        }
        os::wait(&AtomicU32::new(0), 0, Some(INTERVAL));
    }
}
