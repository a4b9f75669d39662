//! The ELF files that the dynamic loader has mapped. Nothing here allocates or locks.

use core::ffi::{CStr, c_char, c_int};
use core::mem::MaybeUninit;
use core::ops::Range;

use weavec_loader::descriptor::{DYNAMIC_TAG, Descriptor};

/// The public start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
    /// Pairs of tag and value, up to a zero tag.
    dynamic: *const [usize; 2],
}

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    mapping: [usize; 2],
    link_map: *const LinkMap,
    eh_frame_hdr: usize,
    reserved: [u64; 7],
}

unsafe extern "C" {
    fn _dl_find_object(address: usize, result: *mut Found) -> c_int;
}

fn find(address: usize) -> Option<Found> {
    let mut found = MaybeUninit::<Found>::zeroed();
    // SAFETY: the call fills `found`, for which zeroes are valid too.
    unsafe { (_dl_find_object(address, found.as_mut_ptr()) == 0).then(|| found.assume_init()) }
}

/// Valid until the file is unloaded, which a correct program does not do to running code.
#[derive(Clone, Copy)]
pub struct Module {
    link_map: &'static LinkMap,
    eh_frame_hdr: usize,
}

impl Module {
    pub fn at(address: usize) -> Option<Self> {
        find(address).map(|found| Self {
            // SAFETY: every file that is found has a link map.
            link_map: unsafe { &*found.link_map },
            eh_frame_hdr: found.eh_frame_hdr,
        })
    }

    pub fn program() -> Option<Self> {
        // SAFETY: `getauxval` has no preconditions.
        Self::at(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize)
    }

    /// The addresses of the file that holds `address`.
    pub fn extent_at(address: usize) -> Option<Range<usize>> {
        find(address).map(|found| found.mapping[0]..found.mapping[1])
    }

    /// What was added to every link-time address.
    pub fn bias(self) -> usize {
        self.link_map.bias
    }

    /// `None` for the program, whose path the dynamic loader does not keep.
    pub fn library_path(self) -> Option<&'static CStr> {
        // SAFETY: every link map has a name.
        Some(unsafe { CStr::from_ptr(self.link_map.path) }).filter(|path| !path.is_empty())
    }

    /// The address of its `.eh_frame_hdr`.
    pub fn unwind_index(self) -> Option<usize> {
        (self.eh_frame_hdr != 0).then_some(self.eh_frame_hdr)
    }

    /// `None` unless it is guarded.
    pub fn descriptor(self) -> Option<&'static Descriptor> {
        let address = self.bias().wrapping_add(self.dynamic_value(DYNAMIC_TAG)?);
        // SAFETY: our tag locates a descriptor.
        Some(unsafe { &*(address as *const Descriptor) })
    }

    /// The string that one of our dynamic tags names.
    pub fn dynamic_text(self, tag: u32) -> Option<&'static CStr> {
        let offset = self.dynamic_value(tag)?;
        // The dynamic loader relocates this entry only where it is writable.
        let mut strings = self.dynamic_value(object::elf::DT_STRTAB.0 as u32)?;
        if strings < self.bias() {
            strings += self.bias();
        }
        // SAFETY: the offset is that of a string in the table.
        Some(unsafe { CStr::from_ptr((strings + offset) as *const c_char) })
    }

    fn dynamic_value(self, wanted: u32) -> Option<usize> {
        let mut entry = self.link_map.dynamic;
        // SAFETY: the dynamic section ends with a zero tag.
        unsafe {
            loop {
                let [tag, value] = *entry.as_ref().filter(|[tag, _]| *tag != 0)?;
                if tag == wanted as usize {
                    return Some(value);
                }
                entry = entry.add(1);
            }
        }
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.link_map, other.link_map)
    }
}
