//! The kernel's view of the process's threads.

#![expect(
    deprecated,
    reason = "the successors of `thread_suspend` need the newest macOS"
)]

use mach2::kern_return::{KERN_SUCCESS, KERN_TERMINATED, kern_return_t};
use mach2::mach_port::mach_port_deallocate;
use mach2::message::MACH_SEND_INVALID_DEST;
use mach2::port::mach_port_t;
use mach2::task::task_threads;
use mach2::thread_act::{thread_get_state, thread_resume, thread_suspend};
use mach2::vm::mach_vm_deallocate;

use super::machine::STATES;
use crate::mach::suspension::{Failure, State, Threads};
use crate::os::Registers;

unsafe extern "C" {
    safe fn mach_port_type(task: mach_port_t, name: mach_port_t, rights: &mut u32)
    -> kern_return_t;
}

/// Room for the largest [`State`].
#[repr(align(16))]
struct Buffer([u32; 612]);

pub(super) fn own_task() -> mach_port_t {
    // SAFETY: libSystem sets it before any image runs, and again in a child.
    unsafe { mach2::traps::mach_task_self() }
}

/// It sends nothing to the port, whose name may be another's by now; that only delays the answer.
pub fn exists(tid: u32) -> bool {
    const SEND_RIGHT: u32 = 1 << 16;
    let mut rights = 0;
    match mach_port_type(own_task(), tid, &mut rights) {
        KERN_SUCCESS => rights & SEND_RIGHT != 0,
        error => error != mach2::kern_return::KERN_INVALID_NAME,
    }
}

pub fn is_only_thread() -> bool {
    let mut count = 0;
    OwnTask.list(|_| {
        count += 1;
        false
    });
    count == 1
}

fn outcome(result: kern_return_t) -> Result<(), Failure> {
    match result {
        KERN_SUCCESS => Ok(()),
        KERN_TERMINATED | MACH_SEND_INVALID_DEST => Err(Failure::Ended),
        _ => Err(Failure::Refused),
    }
}

/// Visits the words of a state, at every multiple of four bytes, where x86-64's vectors lie.
fn read_state(
    thread: u32,
    (flavour, mut count): State,
    buffer: &mut Buffer,
    visit: impl FnMut(usize),
) -> Result<(), Failure> {
    let words = &mut buffer.0[..count as usize];
    // SAFETY: the kernel writes at most `count` words.
    outcome(unsafe { thread_get_state(thread, flavour, words.as_mut_ptr(), &mut count) })?;
    let pairs = words.windows(2);
    (pairs.map(|pair| pair[0] as usize | (pair[1] as usize) << 32)).for_each(visit);
    Ok(())
}

pub struct OwnTask;

impl Threads for OwnTask {
    fn list(&self, mut visit: impl FnMut(u32) -> bool) -> Option<()> {
        let (mut start, mut count) = (core::ptr::null_mut(), 0);
        // SAFETY: the kernel maps an array of `count` ports, which is ours to unmap.
        unsafe {
            outcome(task_threads(own_task(), &mut start, &mut count)).ok()?;
            let ports = core::slice::from_raw_parts(start, count as usize);
            (ports.iter().filter(|&&port| !visit(port))).for_each(|&port| self.release(port));
            mach_vm_deallocate(own_task(), start as u64, size_of_val(ports) as u64);
        }
        Some(())
    }

    fn release(&self, thread: u32) {
        // SAFETY: the reference came from the list.
        unsafe { mach_port_deallocate(own_task(), thread) };
    }

    /// It returns once the thread is off its processor, and cuts no system call short.
    fn suspend(&self, thread: u32) -> Result<(), Failure> {
        // SAFETY: a sweep takes no lock that the thread may hold.
        outcome(unsafe { thread_suspend(thread) })
    }

    fn resume(&self, thread: u32) {
        // SAFETY: it undoes one suspension.
        unsafe { thread_resume(thread) };
    }

    fn registers(&self, thread: u32, mut visit: impl FnMut(usize)) -> Result<usize, Failure> {
        let buffer = &mut Buffer([0; _]);
        // A processor refuses the states of the vectors that it lacks.
        let has_vectors = (STATES[1..].iter())
            .any(|&state| read_state(thread, state, buffer, &mut visit).is_ok());
        read_state(thread, STATES[0], buffer, visit)?;
        // SAFETY: the general state starts as a signal's context does.
        let general = unsafe { &*core::ptr::from_ref(buffer).cast::<Registers>() };
        has_vectors.then_some(general.sp).ok_or(Failure::Refused)
    }
}
