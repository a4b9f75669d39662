//! Stacks of the runtime's own, for deep work where the program's stack may have no room.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;

use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering::AcqRel};

use crate::os::{self, signal::Mask};

/// Demangling recurses deeply.
const SIZE: usize = 1 << 20;

/// A thread that finds none here maps another, so nothing waits.
static SPARE: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

/// Runs `work` on a large stack, if there is memory for one. No signal handler runs meanwhile.
pub fn run(mut work: &mut dyn FnMut()) {
    unsafe extern "C" fn call(work: *mut c_void) {
        // SAFETY: `run` passes a pointer to its `work`.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    let spare = NonNull::new(SPARE.swap(ptr::null_mut(), AcqRel));
    let Some(stack) = spare.or_else(|| os::map(SIZE)) else {
        return work();
    };
    let mask = Mask::ALL.apply(libc::SIG_SETMASK);
    // SAFETY: this thread alone holds the stack.
    unsafe { machine::call_on_stack((&raw mut work).cast(), call, stack.as_ptr().add(SIZE)) };
    mask.apply(libc::SIG_SETMASK);
    if let Some(extra) = NonNull::new(SPARE.swap(stack.as_ptr(), AcqRel)) {
        // SAFETY: a spare stack is unused.
        unsafe { os::unmap(extra, SIZE) };
    }
}
