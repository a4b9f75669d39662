//! Images coming and going.
//!
//! dyld announces each image once it is bound and before its initialisers run, and begins with
//! those that are loaded already. So every guarded image gets its redzones, whenever it came.

use alloc::vec::Vec;
use core::ffi::{CStr, c_void};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use mach2::dyld::{_dyld_get_image_header, _dyld_get_image_vmaddr_slide, _dyld_image_count};
use weavec_loader::image::Image;

use crate::exports::cxx;
use crate::mach::image::Mapped;
use crate::mach::rebind::Rebinding;
use crate::module::Module;
use crate::next::{self, Interposer};
use crate::os::{self, mappings::shared_cache};
use crate::{images, shadow, stack, trace};

static IS_INTERPOSED: AtomicBool = AtomicBool::new(false);
/// The runtime's own handle.
static OWN: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());

unsafe extern "C" {
    safe fn _dyld_register_func_for_add_image(callback: extern "C" fn(usize, usize));
    safe fn _dyld_register_func_for_remove_image(callback: extern "C" fn(usize, usize));
}

/// Unless dyld has interposed the runtime, it rebinds images itself.
pub fn follow(is_interposed: bool) {
    IS_INTERPOSED.store(is_interposed, Relaxed);
    // Blocks, handlers and thread records outlive any one image that depends on the runtime.
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE | libc::RTLD_FIRST;
    // SAFETY: the path is a C string, and nothing is loaded.
    OWN.store(
        unsafe { libc::dlopen(describe(own_address()).dli_fname, flags) },
        Relaxed,
    );
    _dyld_register_func_for_remove_image(removed);
    _dyld_register_func_for_add_image(added);
}

fn own_address() -> usize {
    follow as *const () as usize
}

/// What is not known is null.
fn describe(address: usize) -> libc::Dl_info {
    // SAFETY: zeroes are a valid record, which the call fills.
    unsafe {
        let mut info = core::mem::zeroed();
        next::dladdr(address as *const c_void, &mut info);
        info
    }
}

/// # Safety
/// It is null, or a name from [`describe`].
unsafe fn text(name: *const libc::c_char) -> &'static CStr {
    // SAFETY: as the caller promises.
    unsafe { name.as_ref().map_or(c"", |name| CStr::from_ptr(name)) }
}

extern "C" fn added(header: usize, slide: usize) {
    // SAFETY: dyld gave all three.
    let (image, path) = unsafe { (Mapped::new(header, slide), text(describe(header).dli_fname)) };
    let descriptor = Module::add(image, path).descriptor();
    if image.is_in_shared_cache() || image.extent().contains(&own_address()) {
        return;
    }
    let mut pairs = Vec::new();
    if !IS_INTERPOSED.load(Relaxed) {
        // An unguarded image must not take away the handler for faults either.
        let is_wanted = |it: &&Interposer| descriptor.is_some() || it.name().starts_with(b"sig");
        pairs.extend(
            Interposer::all()
                .iter()
                .filter(is_wanted)
                .map(|it| (it.next, it.ours)),
        );
    }
    if descriptor.is_some() {
        pairs.extend(operators().into_iter().flatten());
    }
    if !pairs.is_empty() {
        let rebinding = Rebinding::new(pairs);
        (image.bound_data()).for_each(|data| rebind(data, |word| rebinding.replacement(word)));
    }
    if let Some(descriptor) = descriptor {
        // SAFETY: the descriptor is that of a loaded image.
        if let Some(guarded) = unsafe { Image::new(descriptor) } {
            rebind(guarded.locate(descriptor.sealed), own_entry_point);
        }
        images::adopt(descriptor);
    }
}

extern "C" fn removed(header: usize, slide: usize) {
    // SAFETY: dyld gave both, and has yet to unmap the image.
    let image = unsafe { Mapped::new(header, slide) };
    shadow::unmark(image.extent());
    Module::remove(image);
    trace::forget_rules();
    stack::forget_code();
}

fn rebind(data: Range<usize>, replacement: impl Fn(usize) -> Option<usize>) {
    const WORD: usize = size_of::<usize>();
    for address in (data.start.next_multiple_of(WORD)..data.end / WORD * WORD).step_by(WORD) {
        // SAFETY: the data is mapped, and a replacement does what the function did.
        unsafe {
            if let Some(new) = replacement((address as *const usize).read_volatile()) {
                os::memory::overwrite(address, new);
            }
        }
    }
}

/// This runtime's entry point, for one of another copy. That copy has no heap and no shadow.
fn own_entry_point(address: usize) -> Option<usize> {
    (address != 0).then_some(())?;
    // SAFETY: the name is from dyld.
    let name = unsafe { text(describe(address).dli_sname) };
    name.to_bytes().starts_with(b"__weavec_").then_some(())?;
    next::find_in(OWN.load(Relaxed), name.to_bytes()).filter(|&own| own != address)
}

/// The C++ library's operators `new` and `delete`, each with the runtime's. `None` if an image has
/// one of its own, which the library's may call.
fn operators() -> Option<Vec<(usize, usize)>> {
    let is_operator = |name: &[u8]| cxx::all().any(|(operator, _)| operator == name);
    // SAFETY: dyld's list stays as it is during a callback. It has those still to be announced.
    let mut loaded = (0..unsafe { _dyld_image_count() }).filter_map(|index| unsafe {
        let (header, slide) = (
            _dyld_get_image_header(index),
            _dyld_get_image_vmaddr_slide(index),
        );
        (!header.is_null()).then(|| Mapped::new(header.addr(), slide as usize))
    });
    if loaded.any(|it| !it.is_in_shared_cache() && it.overriding_exports().any(is_operator)) {
        return None;
    }
    // A stripped program's are only found this way.
    let theirs = |name| next::find_first(name).filter(|at| shared_cache().contains(at));
    cxx::all()
        .map(|(name, ours)| Some((theirs(name)?, ours)))
        .collect()
}
