//! The globals of guarded images: their redzones, their bounds and their names.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use weavec_loader::abi::POISON;
use weavec_loader::descriptor::flags;
use weavec_loader::globals::REDZONE_REACH;
use weavec_loader::image::Image;

use crate::images;
use crate::os::PAGE;
use crate::shadow::{self, Reason};

/// A bit for each page that has held a global, shared with distant pages. It spares most library
/// calls the search for an image.
static PAGES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

fn page_bit(address: usize) -> (&'static AtomicU64, u64) {
    let page = address / PAGE;
    (&PAGES[page / 64 % PAGES.len()], 1 << (page % 64))
}

pub struct Variable {
    pub extent: Range<usize>,
    /// As the file has it.
    pub name: &'static [u8],
}

/// Puts a relocated image's redzones in the shadow. They leave it with the image's other marks.
pub fn adopt(image: Image<'static>) {
    for global in image.globals() {
        let extent = image.locate(global.extent);
        for address in (extent.start / PAGE * PAGE..extent.end).step_by(PAGE) {
            let (word, bit) = page_bit(address);
            word.fetch_or(bit, Relaxed);
        }
    }
    for &redzone in image.global_redzones() {
        let redzone = image.locate(redzone);
        for byte in redzone.clone().map(|address| address as *mut u8) {
            // SAFETY: a redzone is mapped, holds no data, and is writable unless it holds poison.
            unsafe {
                if byte.read_volatile() != POISON {
                    byte.write_volatile(POISON);
                }
            }
        }
        shadow::mark(redzone, Reason::GlobalRedzone);
    }
}

/// `false` if no global is on the same page.
#[inline(always)]
pub fn may_hold(address: usize) -> bool {
    let (word, bit) = page_bit(address);
    word.load(Relaxed) & bit != 0
}

/// The end of the global that holds `address`.
#[inline(always)]
pub fn end_of(address: usize) -> Option<usize> {
    if !may_hold(address) {
        return None;
    }
    let extent = nearest(address)?.extent;
    extent.contains(&address).then_some(extent.end)
}

/// The global that holds `address`, or else the closest in its image.
#[inline(never)]
pub fn nearest(address: usize) -> Option<Variable> {
    let image = images::at(address)?;
    let globals = image.globals();
    let next = globals.partition_point(|it| image.locate(it.extent).end <= address);
    let distance = |extent: Range<usize>| {
        (extent.start.saturating_sub(address)).max((address + 1).saturating_sub(extent.end))
    };
    let around = globals.iter().take(next + 1).skip(next.saturating_sub(1));
    let global = around.min_by_key(|it| distance(image.locate(it.extent)))?;
    Some(Variable {
        extent: image.locate(global.extent),
        name: image.name_of(global),
    })
}

/// How the check of one access stands to the access itself.
pub struct Mirror {
    shift: isize,
    bounds: Range<usize>,
}

impl Mirror {
    /// `None` if the guarded instruction at `pc` is checked at its own address.
    pub fn of(pc: usize) -> Option<Self> {
        let image = images::at(pc)?;
        let access = image.mirrored_access(pc)?;
        Some(Self {
            shift: access.shift as isize,
            bounds: image.locate(access.bounds),
        })
    }

    /// The address that a `checked` one stands for.
    pub fn real(&self, checked: usize) -> usize {
        checked.wrapping_sub(self.shift as usize)
    }

    /// The global that a real address overruns. A check that went further has met other poison.
    pub fn overrun_by(&self, address: usize) -> Option<Variable> {
        let closest = address.clamp(self.bounds.start, self.bounds.end - 1);
        nearest(self.bounds.start).filter(|_| closest.abs_diff(address) <= REDZONE_REACH as usize)
    }
}

/// Whether the code at `pc` is in an image that reads whole data segments, as collectors do.
pub fn is_scanner(pc: usize) -> bool {
    images::at(pc).is_some_and(|image| image.descriptor().flags & flags::SCANS_DATA != 0)
}
