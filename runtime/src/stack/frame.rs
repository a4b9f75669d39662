//! Live frames, and the redzones and objects in them.

use core::iter::successors;
use core::ops::Range;

use weavec_loader::frames::{ALLOCATION_DATA, Allocation, Region};

use super::layouts::{self, Layout};
use super::{FOREIGN_REACH, REACH_BITS};
use crate::os::{self, RED_ZONE};
use crate::thread;
use crate::trace::{Caller, Unwinder};

/// The address of a word on the stack, and its value.
pub type Witness = (usize, usize);

/// The frames of one stack, from the innermost outwards.
pub struct Frames {
    next: Caller,
    unwinder: Option<Unwinder>,
    depth_left: usize,
}

impl Frames {
    /// There are none unless `address` may be on the same stack as `innermost`.
    #[inline(always)]
    pub fn towards(address: usize, innermost: Caller, depth_left: usize) -> Self {
        let (sp, stack) = (innermost.sp, thread::stack());
        let is_in_reach = match stack.contains(&sp) {
            true => address < stack.end,
            false => address < sp + FOREIGN_REACH && !is_side_stack(sp),
        };
        Self {
            next: innermost,
            unwinder: is_in_reach.then(|| Unwinder::new(sp)),
            depth_left,
        }
    }

    /// Where the frames so far end.
    pub fn reached(&self) -> usize {
        self.next.sp
    }

    pub fn gave_up(&self) -> bool {
        self.depth_left == 0
    }

    #[inline(always)]
    pub fn holder_of(&mut self, address: usize) -> Option<Frame> {
        let (at, cfa) = self.find(|(_, cfa)| address < *cfa)?;
        Some(Frame::new(at, cfa))
    }

    /// The first frame that overlaps `range` and in which `test` finds a byte.
    #[inline(always)]
    pub fn find_in(
        &mut self,
        range: &Range<usize>,
        test: impl Fn(&Frame) -> Option<usize>,
    ) -> Option<(Frame, usize)> {
        loop {
            let frame = self.holder_of(range.start)?;
            match test(&frame) {
                Some(byte) => return Some((frame, byte)),
                None if range.end <= frame.cfa => return None,
                None => {}
            }
        }
    }
}

/// Unwinding itself runs there, and may call guards.
fn is_side_stack(sp: usize) -> bool {
    os::private_range().contains(&sp) && !crate::heap::HEAP.contains(sp)
}

impl Iterator for Frames {
    /// A frame's registers, and its canonical frame address.
    type Item = (Caller, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.depth_left = self.depth_left.checked_sub(1)?;
        let at = self.next;
        let outer = self.unwinder.as_mut()?.outer(at)?;
        // A signal's frame may lead to another stack.
        let is_outer = outer.sp > at.sp || (outer.sp == at.sp && at.may_be_empty());
        if !is_outer || (outer.sp - at.sp) >> REACH_BITS != 0 {
            return None;
        }
        self.next = outer;
        Some((at, outer.sp))
    }
}

pub struct Frame {
    pub at: Caller,
    pub cfa: usize,
    layout: Option<Layout>,
    regions: &'static [Region],
}

/// What the program keeps in a frame.
pub enum Object {
    Variable {
        bytes: Range<usize>,
        name: &'static [u8],
        function: &'static [u8],
    },
    Allocation(Range<usize>),
    /// All that lies between two redzones.
    Locals(Range<usize>),
}

/// An `alloca` or variable-length array, with its redzones.
struct Block {
    header: usize,
    data: Range<usize>,
    end: usize,
}

impl Frame {
    #[inline(always)]
    fn new(at: Caller, cfa: usize) -> Self {
        let layout = layouts::at(at.pc);
        let regions = layout.map_or(&[][..], |it| it.image.frame_regions(it.frame));
        Self {
            at,
            cfa,
            layout,
            regions,
        }
    }

    /// Where it starts, with what a leaf keeps below the stack pointer.
    pub fn floor(&self) -> usize {
        let regions = self.regions.iter().map(|region| self.locate(region).start);
        regions.fold(self.at.sp, usize::min)
    }

    #[inline(always)]
    fn locate(&self, region: &Region) -> Range<usize> {
        let start = self.cfa.wrapping_add_signed(region.offset as isize);
        start..start + region.size as usize
    }

    /// In no order.
    #[inline(always)]
    pub fn redzones(&self) -> impl Iterator<Item = Range<usize>> {
        let fixed = self.regions.iter().filter(|region| region.is_redzone());
        let around = |block: Block| [block.header..block.data.start, block.data.end..block.end];
        (fixed.map(|region| self.locate(region))).chain(self.blocks().flat_map(around))
    }

    /// After a `longjmp` the chain may lead anywhere, so it ends at the first unlikely link.
    #[inline(always)]
    fn blocks(&self) -> impl Iterator<Item = Block> {
        let offset = self.layout.map_or(0, |layout| layout.frame.allocations);
        let (sp, root) = (self.at.sp, self.cfa.wrapping_add_signed(offset as isize));
        let block_at = move |header: usize| {
            let start = header.wrapping_add(ALLOCATION_DATA as usize);
            // SAFETY: it is inside the frame.
            let Allocation { older, size } = (sp <= header && header < root && start <= root)
                .then(|| unsafe { (header as *const Allocation).read_unaligned() })?;
            let data = start..start.saturating_add(size);
            (data.end < older && older <= root).then_some(Block {
                header,
                data,
                end: older,
            })
        };
        // SAFETY: it is inside the frame.
        let newest = (offset != 0 && sp <= root).then(|| unsafe { *(root as *const usize) });
        successors(newest.and_then(block_at), move |block| block_at(block.end))
    }

    /// The bytes of the variable that is at `address` now, and of any that may share its code.
    #[inline(always)]
    pub fn variable_at(&self, address: usize) -> Option<Range<usize>> {
        let now = self.layout?.original;
        let (mut is_in_scope, mut all) = (false, address..address);
        for (region, bytes) in self.variables().filter(|it| it.1.contains(&address)) {
            is_in_scope |= region.scope.contains(now);
            all = all.start.min(bytes.start)..all.end.max(bytes.end);
        }
        is_in_scope.then_some(all)
    }

    #[inline(always)]
    fn variables(&self) -> impl Iterator<Item = (&Region, Range<usize>)> {
        let variables = self.regions.iter().filter(|region| !region.is_redzone());
        variables.map(|region| (region, self.locate(region)))
    }

    /// The end of the object at `address`, or else the next byte of a redzone.
    #[inline(always)]
    pub fn limit(&self, address: usize) -> Option<usize> {
        (self.variable_at(address).map(|variable| variable.end)).or_else(|| {
            let ahead = self.redzones().filter(|redzone| address < redzone.end);
            ahead.map(|redzone| redzone.start.max(address)).min()
        })
    }

    /// The stretch of the frame around `address` that has no redzone. It is empty in one.
    pub fn gap_at(&self, address: usize) -> Range<usize> {
        let whole = self.at.sp - RED_ZONE..self.cfa;
        self.redzones().fold(whole, |gap, redzone| match address {
            _ if redzone.end <= address => gap.start.max(redzone.end)..gap.end,
            _ => gap.start..gap.end.min(redzone.start),
        })
    }

    /// A word that is likely to change when `bytes` come to lie in another object.
    pub fn witness_for(&self, bytes: &Range<usize>) -> Option<Witness> {
        Some(match self.blocks().find(|block| bytes.start < block.end) {
            Some(block) => (
                block.header + core::mem::offset_of!(Allocation, size),
                block.data.len(),
            ),
            None => self.at.return_slot()?,
        })
    }

    /// The object that a touch from `start` was most likely meant for.
    pub fn object_near(&self, start: usize, bad: usize) -> Option<Object> {
        let Layout {
            image, original, ..
        } = self.layout?;
        let distance = |bytes: &Range<usize>| match start {
            _ if bytes.contains(&start) => 0,
            _ if bad < bytes.start => bytes.start - bad,
            _ => bad.saturating_sub(bytes.end) + 1,
        };
        if let Some(block) = self.blocks().find(|block| bad < block.end) {
            return Some(Object::Allocation(block.data));
        }
        let redzone = self.redzones().find(|redzone| redzone.contains(&bad));
        let beside = redzone.map_or([start; 2], |it| [it.start - 1, it.end]);
        let is_enclosed =
            |gap: &Range<usize>| self.at.sp - RED_ZONE < gap.start && gap.end < self.cfa;
        let gaps = beside.map(|byte| self.gap_at(byte)).into_iter();
        let gap = gaps.filter(is_enclosed).min_by_key(distance);
        let is_candidate = |(region, bytes): &(&Region, Range<usize>)| {
            region.scope.contains(original)
                && gap.as_ref().is_none_or(|it| it.contains(&bytes.start))
        };
        let nearest = self
            .variables()
            .filter(is_candidate)
            .min_by_key(|it| distance(&it.1));
        let variable = nearest.map(|(region, bytes)| Object::Variable {
            bytes,
            name: image.frame_name(region.name),
            function: image.frame_name(region.function),
        });
        variable.or(gap.map(Object::Locals))
    }
}
