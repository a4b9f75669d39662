//! The guarded images in this process.
//!
//! The index of modules is the registry, so lookups take no lock, and work in signal handlers and
//! after `dlclose`.

use core::sync::atomic::{AtomicBool, Ordering};

use weavec_loader::descriptor::{Descriptor, flags};
use weavec_loader::image::Image;

use crate::module::Module;
use crate::os;

static ANY_EXCLUDED_WRITER: AtomicBool = AtomicBool::new(false);

/// Whether the program has poisoned some file's data.
static ANY_POISONED: AtomicBool = AtomicBool::new(false);

/// Adopts the program. Libraries announce themselves.
#[cfg(target_os = "linux")]
pub fn init() {
    if let Some(descriptor) = Module::program().and_then(Module::descriptor) {
        adopt(descriptor);
    }
}

/// The guarded image that holds `address`.
pub fn at(address: usize) -> Option<Image<'static>> {
    // SAFETY: the descriptor is that of a loaded image.
    unsafe { Image::new(Module::at(address)?.descriptor()?) }
}

/// The address in the program's own code that `pc` stands for: itself, unless it is guarded.
pub fn original(pc: usize) -> usize {
    at(pc).and_then(|image| image.original(pc)).unwrap_or(pc)
}

/// Whether the user excluded the code at this original address from checking.
pub fn is_excluded(address: usize) -> bool {
    at(address).is_some_and(|image| image.is_excluded(address))
}

/// Whether any image so far has had excluded code that may write to the heap.
pub fn any_excluded_writer() -> bool {
    ANY_EXCLUDED_WRITER.load(Ordering::Relaxed)
}

/// Makes the pointers that the rewriter added to a relocated image read-only.
pub fn adopt(descriptor: &'static Descriptor) {
    // SAFETY: callers pass the descriptor of a loaded image.
    let Some(image) = (unsafe { Image::new(descriptor) }) else {
        return os::say(format_args!(
            "a file in this process was guarded by another version; guard all files with one"
        ));
    };
    let only_reads = descriptor.flags & flags::EXCLUDED_CODE_ONLY_READS != 0;
    if !only_reads && !image.locate(descriptor.excluded).is_empty() {
        ANY_EXCLUDED_WRITER.store(true, Ordering::Relaxed);
    }
    crate::stack::adopt(image);
    crate::globals::adopt(image);
    let sealed = image.locate(descriptor.sealed);
    if !sealed.is_empty() {
        // SAFETY: these whole pages are written only by relocation, which is over.
        unsafe { os::memory::protect(&sealed, libc::PROT_READ) };
    }
}

/// The program is poisoning memory at `address`.
pub fn note_poisoned(address: usize) {
    if !crate::heap::HEAP.contains(address) && Module::at(address).is_some() {
        ANY_POISONED.store(true, Ordering::Relaxed);
    }
}

/// Takes the program's poison off the files that `close` unloads. Unguarded ones give no notice.
#[cfg(target_os = "linux")]
pub fn unpoisoning_unloaded<T>(close: impl FnOnce() -> T) -> T {
    let mut segments = alloc::vec::Vec::new();
    if ANY_POISONED.load(Ordering::Relaxed) {
        crate::module::for_each_segment(|segment, _| segments.push(segment));
    }
    let result = close();
    segments.retain(|segment| Module::at(segment.start).is_none());
    segments.into_iter().for_each(crate::shadow::unmark);
    result
}
