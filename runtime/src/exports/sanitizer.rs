//! AddressSanitizer's public interface, for programs that call it where they find it.
//!
//! Names that would promise more are left out: `__asan_init`, by which programs tell that they
//! were compiled for it, and `__asan_get_shadow_mapping`, since there is no such mapping.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use crate::heap::HEAP;
use crate::report::{self, hooks};
use crate::shadow::{self, Reason};
use crate::trace::Caller;
use crate::{images, sweep, thread};

fn bytes(start: usize, len: usize) -> Range<usize> {
    start..start.saturating_add(len)
}

/// Nothing would take poison off a frame when its function returns, so stacks get none.
fn is_on_stack(address: usize) -> bool {
    let fiber = thread::current().map(|thread| thread.fiber.get());
    thread::stack().contains(&address)
        || fiber.is_some_and(|(bottom, size)| bytes(bottom, size).contains(&address))
}

fn poison(range: Range<usize>, reason: Reason) {
    if !range.is_empty() && !is_on_stack(range.start) {
        images::note_poisoned(range.start);
        shadow::mark(range, reason);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __asan_poison_memory_region(start: usize, len: usize) {
    poison(bytes(start, len), Reason::UserPoison);
}

#[unsafe(no_mangle)]
extern "C" fn __asan_unpoison_memory_region(start: usize, len: usize) {
    shadow::unmark(bytes(start, len));
}

#[unsafe(no_mangle)]
extern "C" fn __asan_address_is_poisoned(address: usize) -> c_int {
    shadow::first_bad(address, 1).is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn __asan_region_is_poisoned(start: usize, len: usize) -> usize {
    shadow::first_bad(start, len).unwrap_or(0)
}

/// Only what changes is marked, so that growing a container by one element takes constant time.
fn resize_container(old: Range<usize>, new: Range<usize>) {
    let without = |whole: &Range<usize>, hole: &Range<usize>| match hole.is_empty() {
        true => [whole.clone(), 0..0],
        false => [
            whole.start..whole.end.min(hole.start),
            whole.start.max(hole.end)..whole.end,
        ],
    };
    for lost in without(&old, &new) {
        poison(lost, Reason::Container);
    }
    without(&new, &old).into_iter().for_each(shadow::unmark);
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_annotate_contiguous_container(
    start: usize,
    _end: usize,
    old_middle: usize,
    new_middle: usize,
) {
    resize_container(start..old_middle, start..new_middle);
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_annotate_double_ended_contiguous_container(
    _start: usize,
    _end: usize,
    old_start: usize,
    old_end: usize,
    new_start: usize,
    new_end: usize,
) {
    resize_container(old_start..old_end, new_start..new_end);
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_double_ended_contiguous_container_find_bad_address(
    start: usize,
    used_start: usize,
    used_end: usize,
    end: usize,
) -> usize {
    if is_on_stack(start) {
        return 0;
    }
    let addressable = |&address: &usize| shadow::first_bad(address, 1).is_none();
    ((start..used_start).find(addressable))
        .or_else(|| shadow::first_bad(used_start, used_end.saturating_sub(used_start)))
        .or_else(|| (used_end..end).find(addressable))
        .unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_contiguous_container_find_bad_address(
    start: usize,
    middle: usize,
    end: usize,
) -> usize {
    __sanitizer_double_ended_contiguous_container_find_bad_address(start, start, middle, end)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_verify_double_ended_contiguous_container(
    start: usize,
    used_start: usize,
    used_end: usize,
    end: usize,
) -> c_int {
    let find = __sanitizer_double_ended_contiguous_container_find_bad_address;
    (find(start, used_start, used_end, end) == 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_verify_contiguous_container(
    start: usize,
    middle: usize,
    end: usize,
) -> c_int {
    __sanitizer_verify_double_ended_contiguous_container(start, start, middle, end)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_start_switch_fiber(
    fake_stack: Option<&mut usize>,
    bottom: usize,
    size: usize,
) {
    sweep::STACKS_MAY_NEST.store(true, Relaxed);
    fake_stack.into_iter().for_each(|saved| *saved = 0);
    thread::current().inspect(|thread| thread.next_fiber.set((bottom, size)));
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_finish_switch_fiber(
    _fake_stack: usize,
    old_bottom: Option<&mut usize>,
    old_size: Option<&mut usize>,
) {
    let left = thread::current().map(|thread| thread.fiber.replace(thread.next_fiber.get()));
    let own = thread::stack();
    let (bottom, size) = (left.filter(|&(_, size)| size != 0)).unwrap_or((own.start, own.len()));
    old_bottom.into_iter().for_each(|old| *old = bottom);
    old_size.into_iter().for_each(|old| *old = size);
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_allocated_begin(address: usize) -> usize {
    let block = HEAP
        .describe(address)
        .filter(|block| block.released.is_none());
    let holds = |start, size: usize| bytes(start, size.max(1)).contains(&address);
    (block.filter(|block| holds(block.start, block.size))).map_or(0, |block| block.start)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_ownership(block: usize) -> c_int {
    (block != 0 && __sanitizer_get_allocated_begin(block) == block).into()
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_allocated_size(block: usize) -> usize {
    HEAP.live_end(block).map_or(0, |end| end - block)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_estimated_allocated_size(size: usize) -> usize {
    size
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_print_stack_trace() {
    report::print_stack(&Caller::here());
}

#[unsafe(no_mangle)]
extern "C" fn __asan_describe_address(address: usize) {
    report::print_address(address);
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_set_death_callback(callback: Option<extern "C" fn()>) {
    hooks::set_death_callback(callback);
}

#[unsafe(no_mangle)]
extern "C" fn __asan_set_death_callback(callback: Option<extern "C" fn()>) {
    hooks::set_death_callback(callback);
}

#[unsafe(no_mangle)]
extern "C" fn __asan_report_present() -> c_int {
    hooks::last_error().is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn __asan_get_report_description() -> *const core::ffi::c_char {
    hooks::last_error().map_or(c"".as_ptr(), |error| error.kind.as_ptr())
}

macro_rules! report_fields {
    ($($name:ident $field:ident: $type:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $type {
            hooks::last_error().map_or(0, |error| error.$field.into())
        }
    )*};
}

report_fields! {
    __asan_get_report_pc pc: usize;
    __asan_get_report_bp fp: usize;
    __asan_get_report_sp sp: usize;
    __asan_get_report_address address: usize;
    __asan_get_report_access_size size: usize;
    __asan_get_report_access_type is_store: c_int;
}

/// Exports functions that ignore their arguments and give zero.
macro_rules! nothing_to_do {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            0
        }
    )*};
}

// Every mapping is a root already.
nothing_to_do! { __lsan_register_root_region __lsan_unregister_root_region }

// Frames stay on the real stack, and what an abandoned one leaves there is never reported.
nothing_to_do! {
    __asan_get_current_fake_stack __asan_addr_is_in_fake_stack __asan_handle_no_return
}
