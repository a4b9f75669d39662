//! The images that dyld has announced. Lookups take no lock, and allocate nothing.

use alloc::boxed::Box;
use alloc::ffi::CString;
use core::ffi::CStr;
use core::ops::Range;

use weavec_loader::descriptor::{Descriptor, MACHO_SECTION, MACHO_SEGMENT};

use crate::mach::image::Mapped;
use crate::mach::range_table::RangeTable;
use crate::os::mappings::CACHE_VARIABLES;

/// Leads to each image's [`Loaded`]. dyld announces one image at a time.
static IMAGES: RangeTable = RangeTable::new();

/// Kept for good, since a lookup may still have it.
struct Loaded {
    image: Mapped,
    extent: Range<usize>,
    path: &'static CStr,
    descriptor: Option<&'static Descriptor>,
}

/// Valid until the image is unloaded, which a correct program does not do to running code.
#[derive(Clone, Copy)]
pub struct Module(&'static Loaded);

impl Module {
    /// For dyld's callback alone. `path` is dyld's, and lasts as long as the image.
    pub fn add(image: Mapped, path: &'static CStr) -> Self {
        let section = image.section(MACHO_SEGMENT, MACHO_SECTION);
        let section = section.filter(|bytes| bytes.len() >= size_of::<Descriptor>());
        let loaded = Box::leak(Box::new(Loaded {
            image,
            extent: image.extent(),
            path,
            // SAFETY: our section starts with a descriptor.
            descriptor: section.map(|bytes| unsafe { &*bytes.as_ptr().cast() }),
        }));
        IMAGES.insert(
            image.extent(),
            core::ptr::from_ref(loaded).expose_provenance(),
        );
        if image.is_in_shared_cache() {
            image
                .variables()
                .for_each(|segment| CACHE_VARIABLES.insert(segment, 0));
        }
        Self(loaded)
    }

    /// For dyld's callback alone. Images of the shared cache are never unloaded.
    pub fn remove(image: Mapped) {
        IMAGES.remove(image.base());
    }

    /// Of the shared cache's images, only the code is found.
    pub fn at(address: usize) -> Option<Self> {
        // SAFETY: the table holds only these.
        Some(Self(unsafe { &*(IMAGES.get(address)? as *const Loaded) }))
    }

    /// The addresses of the image that holds `address`.
    pub fn extent_at(address: usize) -> Option<Range<usize>> {
        Some(Self::at(address)?.0.extent.clone())
    }

    /// What was added to every address of the original file. Guarding it has moved them all up.
    pub fn bias(self) -> usize {
        self.0.descriptor.map_or(self.0.image.slide, |descriptor| {
            (core::ptr::from_ref(descriptor).addr()).wrapping_sub(descriptor.address as usize)
        })
    }

    pub fn image(self) -> Mapped {
        self.0.image
    }

    pub fn path(self) -> CString {
        self.0.path.into()
    }

    /// `None` unless it is guarded.
    pub fn descriptor(self) -> Option<&'static Descriptor> {
        self.0.descriptor
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.0, other.0)
    }
}
