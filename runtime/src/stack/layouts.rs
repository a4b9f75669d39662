//! Finds the layout of the frame that a return address belongs to, and remembers it.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use weavec_loader::descriptor::Descriptor;
use weavec_loader::frames::FrameLayout;
use weavec_loader::image::Image;

use crate::images;

#[derive(Clone, Copy)]
pub struct Layout {
    pub image: Image<'static>,
    pub frame: &'static FrameLayout,
    /// The link-time address of the original instruction in progress.
    pub original: u64,
}

/// A descriptor, a frame layout and an original address, or zeros if the code has no layout.
type Words = [usize; 3];

/// Threads write without a lock, and the seal tells a whole entry for a `pc` from any other.
#[repr(align(32))]
struct Entry {
    seal: AtomicUsize,
    words: [AtomicUsize; 3],
}

static CACHE: [Entry; 1024] = [const {
    Entry {
        seal: AtomicUsize::new(0),
        words: [const { AtomicUsize::new(0) }; _],
    }
}; _];

#[inline(always)]
fn seal(pc: usize, [descriptor, frame, original]: Words) -> usize {
    pc ^ descriptor.rotate_left(16) ^ frame.rotate_left(47) ^ original.rotate_left(32)
}

#[inline(always)]
pub fn at(pc: usize) -> Option<Layout> {
    let entry = &CACHE[pc % CACHE.len()];
    let mut words = entry.words.each_ref().map(|word| word.load(Relaxed));
    if entry.seal.load(Relaxed) != seal(pc, words) {
        words = refill(entry, pc);
    }
    let [descriptor, frame, original] = words;
    // SAFETY: both are null or in the image of `pc`, which stays loaded while it has a frame.
    unsafe {
        Some(Layout {
            frame: (frame as *const FrameLayout).as_ref()?,
            image: Image::new(&*(descriptor as *const Descriptor))?,
            original: original as u64,
        })
    }
}

#[cold]
fn refill(entry: &Entry, pc: usize) -> Words {
    let words = look_up(pc - 1).unwrap_or_default();
    for (word, value) in entry.words.iter().zip(words) {
        word.store(value, Relaxed);
    }
    entry.seal.store(seal(pc, words), Relaxed);
    words
}

fn look_up(address: usize) -> Option<Words> {
    let image = images::at(address)?;
    Some([
        &raw const *image.descriptor() as usize,
        &raw const *image.frame_layout(address)? as usize,
        image.original(address)?.wrapping_sub(image.bias()),
    ])
}

pub fn forget() {
    for entry in CACHE.iter().filter(|entry| entry.seal.load(Relaxed) != 0) {
        entry.seal.store(0, Relaxed);
    }
}

// The numbers in the assembly that makes and releases an `alloca`.
const _: () = {
    use core::mem::offset_of;
    use weavec_loader::frames::{ALLOCATION_DATA, Allocation, Allocations, MIN_POISON_RUN};

    assert!(offset_of!(Allocation, older) == 0 && offset_of!(Allocation, size) == 8);
    assert!(offset_of!(Allocations, newest) == 0 && offset_of!(Allocations, pending_size) == 8);
    assert!(ALLOCATION_DATA == 48 && MIN_POISON_RUN == 8);
};
