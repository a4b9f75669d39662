//! What a program may ask to be told of errors.

use alloc::boxed::Box;
use alloc::ffi::CString;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::error::{Action, Error};
use crate::images;
use crate::trace::Caller;

static DEATH_CALLBACK: AtomicUsize = AtomicUsize::new(0);
/// Each is kept for good, since the program may hold its text. A site is reported only once.
static LAST_ERROR: AtomicPtr<Reported> = AtomicPtr::new(null_mut());

pub struct Reported {
    pub kind: CString,
    pub address: usize,
    pub size: usize,
    pub is_store: bool,
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

pub(super) fn remember(error: &Error<'_>, caller: &Caller) {
    let (size, is_store) = match error.action {
        Action::Access(access) => (access.size, access.store),
        _ => (0, false),
    };
    let reported = Reported {
        kind: CString::new(error.kind.name()).unwrap_or_default(),
        address: error.address,
        size,
        is_store,
        pc: images::original(caller.pc.wrapping_sub(1)),
        sp: caller.sp,
        fp: caller.fp,
    };
    LAST_ERROR.store(Box::leak(Box::new(reported)), Release);
}

pub fn last_error() -> Option<&'static Reported> {
    // SAFETY: it is null or leaked.
    unsafe { LAST_ERROR.load(Acquire).as_ref() }
}

pub fn set_death_callback(callback: Option<extern "C" fn()>) {
    DEATH_CALLBACK.store(callback.map_or(0, |callback| callback as usize), Release);
}

/// At most once, in case it makes an error of its own.
pub(super) fn before_death() {
    let callback = DEATH_CALLBACK.swap(0, AcqRel);
    // SAFETY: it is zero or came from such a function.
    unsafe { core::mem::transmute::<usize, Option<extern "C" fn()>>(callback) }.inspect(|it| it());
}
