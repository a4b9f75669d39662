//! Allocation as the program sees it: the heap, with the calling thread's cache, stack traces,
//! reports and sweeps.

use core::ffi::c_void;
use core::ptr::null;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use crate::heap::{
    Cache, Class, Event, Failure, Family, GRANULE, HEAP, Misuse, Request, SHORT_BLOCK,
};
use crate::os::{self, Lock};
use crate::thread::{self, Thread};
use crate::trace::{self, Caller, Entry, Origin, TraceId};
use crate::{next, report, shadow, sweep};

/// For a signal handler that interrupted its thread's use of its own cache. Taken before the heap's lock.
pub static SHARED_CACHE: Lock<Cache> = Lock::new(Cache::EMPTY);

/// The functions that release a block.
#[derive(Clone, Copy)]
pub struct Releaser {
    pub family: Family,
    pub name: &'static str,
}

#[inline(always)]
fn event(trace: TraceId) -> Event {
    Event {
        trace,
        thread: os::local().number.get(),
    }
}

/// The calling thread's cache, on loan.
struct OwnCache(&'static Thread);

impl OwnCache {
    /// `None` if the thread has no record yet, or a frame further out has the cache.
    #[inline(always)]
    fn borrow() -> Option<Self> {
        // SAFETY: records are never unmapped.
        let thread = unsafe { os::local().idle_thread.replace(null()).as_ref() }?;
        compiler_fence(SeqCst);
        Some(Self(thread))
    }

    #[inline(always)]
    fn get(&mut self) -> &mut Cache {
        // SAFETY: there is one loan at a time.
        unsafe { &mut *self.0.cache.get() }
    }
}

impl Drop for OwnCache {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        os::local().idle_thread.set(self.0);
    }
}

/// [`allocate`] for the usual case, or else `None`. It calls nothing, so few registers are saved.
#[inline(always)]
pub fn try_allocate(size: usize, family: Family, entry: Entry) -> Option<*mut c_void> {
    if size > SHORT_BLOCK {
        return None;
    }
    from_own_cache(size, GRANULE, family, trace::recall(entry)?)
}

/// Zeroed memory, or null with `errno` set. `alignment` is a power of two.
#[inline(always)]
pub fn allocate(size: usize, alignment: usize, family: Family, origin: impl Origin) -> *mut c_void {
    allocate_for(size, alignment, family, origin.capture(), origin)
}

#[inline(always)]
fn allocate_for(
    size: usize,
    alignment: usize,
    family: Family,
    trace: TraceId,
    origin: impl Origin,
) -> *mut c_void {
    from_own_cache(size, alignment, family, trace)
        .unwrap_or_else(|| allocate_slowly(size, alignment, family, trace, &origin.caller()))
}

#[inline(always)]
fn from_own_cache(
    size: usize,
    alignment: usize,
    family: Family,
    trace: TraceId,
) -> Option<*mut c_void> {
    let request = Request {
        size,
        alignment,
        family,
        event: event(trace),
    };
    let class = Class::of(size, alignment)?;
    let start = OwnCache::borrow()?.get().allocate(class, request)?;
    Some(start as *mut c_void)
}

#[cold]
#[inline(never)]
fn allocate_slowly(
    size: usize,
    alignment: usize,
    family: Family,
    trace: TraceId,
    caller: &Caller,
) -> *mut c_void {
    #[cfg(target_os = "linux")]
    if crate::linking::settle() {
        return crate::linking::allocate_elsewhere(size, alignment);
    }
    if HEAP.central.held_by_me() || SHARED_CACHE.held_by_me() {
        // SAFETY: `memalign` has no preconditions, and gives `size` bytes or null.
        unsafe {
            // This is a signal or fork handler, and the lock's holder cannot go on before it ends.
            // With a lesser alignment libc would call its `malloc`, which may lead back here.
            let block = next::memalign(alignment.max(2 * GRANULE), size);
            if !block.is_null() {
                block.write_bytes(0, size);
            }
            return block;
        }
    }
    let event = Event {
        trace,
        thread: thread::number(),
    };
    let request = Request {
        size,
        alignment,
        family,
        event,
    };
    let mut swept = false;
    loop {
        let result = match OwnCache::borrow() {
            Some(mut cache) => HEAP.allocate(cache.get(), request),
            None => HEAP.allocate(&mut SHARED_CACHE.lock(), request),
        };
        match result {
            Ok(start) => return start as *mut c_void,
            Err(Failure::Damaged(address)) => report::damaged_poison(address, caller),
            Err(Failure::OutOfMemory) if swept => return out_of_memory(),
            Err(Failure::OutOfMemory) => {
                sweep::run_for_memory(caller);
                swept = true;
            }
        }
    }
}

pub fn out_of_memory() -> *mut c_void {
    os::set_errno(libc::ENOMEM);
    core::ptr::null_mut()
}

/// [`release`] for the usual case, like [`try_allocate`]. Otherwise it does nothing.
#[inline(always)]
pub fn try_release(block: usize, releaser: &Releaser, entry: Entry) -> Option<()> {
    let released = &thread::registered()?.released;
    if released.get() >= sweep::RELEASE_BATCH || shadow::heap_is_marked() {
        return None;
    }
    let event = event(trace::recall(entry)?);
    let bytes = HEAP.release_quickly(block, SHORT_BLOCK, releaser.family, event)?;
    released.set(released.get() + bytes);
    Some(())
}

/// Releases a block that is not null.
#[inline(always)]
pub fn release(block: *mut c_void, releaser: &Releaser, origin: impl Origin) {
    let block = block.map_addr(os::untagged);
    shadow::unmark_block(block as usize);
    release_for(block, releaser, origin.capture(), origin);
}

#[inline(always)]
fn release_for(block: *mut c_void, releaser: &Releaser, trace: TraceId, origin: impl Origin) {
    if let Some(thread) = thread::registered()
        && let Some(bytes) =
            HEAP.release_quickly(block as usize, usize::MAX, releaser.family, event(trace))
    {
        thread.released.set(thread.released.get() + bytes);
        if thread.released.get() >= sweep::RELEASE_BATCH {
            count_released(thread.released.take(), &origin.caller());
        }
    } else {
        release_slowly(block, releaser, trace, &origin.caller());
    }
}

#[cold]
#[inline(never)]
fn release_slowly(block: *mut c_void, releaser: &Releaser, trace: TraceId, caller: &Caller) {
    let event = Event {
        trace,
        thread: thread::number(),
    };
    let release = |family| HEAP.release(block as usize, family, event);
    match despite_misuse(release, block, releaser, caller) {
        Ok(bytes) => count_released(bytes, caller),
        // SAFETY: the next allocator's own checks apply.
        Err(Misuse::Foreign) => unsafe { next::free(block) },
        Err(_) => {}
    }
}

#[cold]
#[inline(never)]
fn count_released(bytes: usize, caller: &Caller) {
    HEAP.usage.release_small(bytes);
    sweep::run_if_due(caller);
}

/// `realloc` of a block that is not null, to a size that is not zero.
///
/// # Safety
/// As for `realloc`.
#[inline(always)]
pub unsafe fn reallocate(block: *mut c_void, size: usize, origin: impl Origin) -> *mut c_void {
    const REALLOC: Releaser = Releaser {
        family: Family::Malloc,
        name: "realloc",
    };
    let block = block.map_addr(os::untagged);
    let (address, family) = (block as usize, REALLOC.family);
    let caller = &origin.caller();
    let measure = |family| HEAP.releasable_size(address, family);
    let old_size = match despite_misuse(measure, block, &REALLOC, caller) {
        Ok(size) => size,
        // SAFETY: the next allocator's own checks apply.
        Err(Misuse::Foreign) => return unsafe { next::realloc(block, size) },
        Err(_) => return out_of_memory(),
    };
    shadow::unmark_block(address);
    let trace = origin.capture();
    let request = Request {
        size,
        alignment: GRANULE,
        family,
        event: event(trace),
    };
    if let Some(start) = HEAP.resize(address, old_size, request) {
        HEAP.note_resized(start, size);
        sweep::run_if_due(caller);
        return start as *mut c_void;
    }
    let moved = allocate_for(size, GRANULE, family, trace, caller);
    if !moved.is_null() {
        // SAFETY: both blocks are live, and at least that long.
        unsafe { moved.copy_from_nonoverlapping(block, old_size.min(size)) };
        HEAP.note_resized(moved as usize, size);
        release_for(block, &REALLOC, trace, caller);
    }
    moved
}

/// As requested, so that a program that trusts it stays out of the redzone.
///
/// # Safety
/// As for `malloc_usable_size`.
pub unsafe fn usable_size(block: *mut c_void) -> usize {
    let address = os::untagged(block as usize);
    if !HEAP.contains(address) && may_be_foreign_block(block) {
        // SAFETY: the next allocator's own checks apply.
        return unsafe { next::malloc_usable_size(block) };
    }
    HEAP.live_end(address).map_or(0, |end| end - address)
}

/// Whether another allocator may have made a block, as libc's does in an unguarded program.
#[cold]
fn may_be_foreign_block(block: *mut c_void) -> bool {
    next::may_have_allocated(block) && !thread::stack().contains(&(block as usize))
}

/// Whether `malloc` or `free` may have been standing in for `new` or `delete`. An image linked
/// with its own C++ library calls them, and rightly trades objects with images that use ours.
#[cfg(target_os = "linux")]
#[cold]
fn may_use_private_operators(block: *mut c_void, releaser: &Releaser, caller: &Caller) -> bool {
    use crate::module::Module;

    let image_at = |pc: usize| Module::at(pc).map(Module::bias);
    let calling_image = |trace: TraceId| image_at(*trace.frames().get(1)?);
    HEAP.describe(block as usize).is_some_and(|block| {
        let allocating = calling_image(block.allocated.trace);
        let releasing = calling_image(trace::capture(caller));
        let using_malloc = match (block.family, releaser.family) {
            (Family::Malloc, _) => allocating,
            (_, Family::Malloc) => releasing,
            _ => return false,
        };
        // A tail call hides the image that made it, so the two may seem to be the same.
        using_malloc != image_at(os::libc_address())
            && (allocating != releasing || os::some_image_hides_its_operators())
    })
}

/// Only guarded images are bound to the runtime's operators. All others use the C++ library's,
/// which call `malloc` and `free`.
#[cfg(target_os = "macos")]
fn may_use_private_operators(block: *mut c_void, releaser: &Releaser, _: &Caller) -> bool {
    releaser.family == Family::Malloc
        || HEAP.releasable_size(block as usize, Family::Malloc).is_ok()
}

/// Reports each misuse that stops `attempt`. Where a report returns and the block is live, it
/// tries again, so that the program neither leaks nor sees `realloc` fail.
#[inline(always)]
fn despite_misuse(
    attempt: impl Fn(Family) -> Result<usize, Misuse>,
    block: *mut c_void,
    releaser: &Releaser,
    caller: &Caller,
) -> Result<usize, Misuse> {
    let mut family = releaser.family;
    loop {
        let misuse = match attempt(family) {
            Err(Misuse::Foreign) if !may_be_foreign_block(block) => Misuse::NotABlock,
            result @ (Ok(_) | Err(Misuse::Foreign)) => return result,
            Err(misuse) => misuse,
        };
        if !matches!(misuse, Misuse::AllocatedBy(_))
            || !may_use_private_operators(block, releaser, caller)
        {
            report_misuse(misuse, block, releaser, caller);
        }
        match misuse {
            Misuse::AllocatedBy(allocated_by) => family = allocated_by,
            // SAFETY: the byte is in a live block's redzone.
            Misuse::Damaged(byte) => unsafe { (byte as *mut u8).write(weavec_loader::abi::POISON) },
            _ => return Err(misuse),
        }
    }
}

#[cold]
fn report_misuse(misuse: Misuse, block: *mut c_void, releaser: &Releaser, caller: &Caller) {
    let address = block as usize;
    match misuse {
        Misuse::Foreign | Misuse::NotABlock => report::invalid_free(address, caller),
        Misuse::AlreadyReleased => report::double_free(address, caller),
        Misuse::Damaged(damaged) => report::damaged_poison(damaged, caller),
        Misuse::AllocatedBy(family) => {
            let allocator = match family {
                Family::Malloc => "malloc",
                Family::New => "operator new",
                Family::NewArray => "operator new []",
            };
            report::mismatch(address, allocator, releaser.name, caller);
        }
    }
}
