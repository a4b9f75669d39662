//! Surrounds each `alloca` and variable-length array with redzones.
//!
//! The newest one's header lies at the stack pointer, or just above the outgoing arguments if the
//! compiler keeps room for those. The program sees its data where it would have seen that header.

use std::collections::BTreeMap;
use std::mem::offset_of;

use weavec_arch::{Architecture, Convention, FrameStep, Operand, Register, StackAllocation};
use weavec_loader::abi::Entry;
use weavec_loader::frames::{ALLOCATION_DATA, ALLOCATION_OVERHEAD, Allocations};

use super::depth::Depths;
use super::layout::Layout;
use super::{Edit, Obstacle, add};
use crate::analyse::Analysis;

pub struct Allocator<'a> {
    analysis: &'a Analysis<'a>,
    depths: &'a Depths,
    convention: Convention,
    growth: i64,
    /// Where the frame's [`Allocations`] lie, and the same from the frame pointer.
    root: i64,
    newest: Operand,
    /// The room for outgoing arguments, which stays at the stack pointer.
    outgoing: i64,
}

impl<'a> Allocator<'a> {
    /// `None` if the frame has no allocations.
    pub fn new<A: Architecture>(
        analysis: &'a Analysis<'a>,
        depths: &'a Depths,
        layout: &Layout,
        frame_pointer_shift: i64,
    ) -> Result<Option<Self>, Obstacle> {
        let Some((&first, root)) = depths.allocations.keys().next().zip(layout.allocations())
        else {
            return Ok(None);
        };
        let frame = analysis.function.cfa(first).zip(depths.at[first]);
        let ((frame_pointer, cfa), depth) = frame.ok_or(Obstacle::StackPointer)?;
        let is_level = (depths.allocations.keys()).all(|&write| depths.at[write] == Some(depth));
        // Where arguments are pushed, no room is kept for them.
        let keeps_room = depth < depths.body && A::CONVENTION.entry_stack_depth == 0;
        if !is_level || depths.body % 16 != 0 || depth != depths.body && !keeps_room {
            return Err(Obstacle::StackPointer);
        }
        Ok(Some(Self {
            analysis,
            depths,
            convention: A::CONVENTION,
            growth: layout.growth(),
            root,
            newest: Operand::at(frame_pointer, (root + cfa + frame_pointer_shift) as i32),
            outgoing: depths.body - depth,
        }))
    }

    /// Says that there are none yet, once the frame is grown and the original is at `depth`.
    pub fn start(&self, depth: i64) -> FrameStep {
        let sp = self.convention.stack_pointer;
        let distance = (self.root - (depth - self.growth)) as i32;
        FrameStep::Store {
            at: Operand::at(sp, distance),
            register: sp,
            less: -distance,
        }
    }

    fn call(&self, entry: Entry, first: Operand, indirect: bool, less: i64) -> FrameStep {
        FrameStep::Call {
            entry,
            first,
            indirect,
            less: less as i32,
            allocations: self.newest,
        }
    }

    pub fn release_all(&self) -> FrameStep {
        self.call(Entry::Release, self.newest, false, 0)
    }

    /// What precedes a return to a `saved` stack pointer, and how far below that it must go.
    pub fn restore(&self, saved: Operand, indirect: bool) -> (FrameStep, i64) {
        let lower = match self.outgoing {
            0 => ALLOCATION_DATA.into(),
            _ => 0,
        };
        let release = self.call(Entry::Release, saved, indirect, lower - self.outgoing);
        (release, lower)
    }

    pub fn surround_all(&self, edits: &mut BTreeMap<usize, Edit>) -> Result<(), Obstacle> {
        let mut all = self.depths.allocations.iter();
        all.try_for_each(|(&write, allocation)| self.surround(write, allocation, edits))
    }

    fn surround(
        &self,
        write: usize,
        allocation: &StackAllocation,
        edits: &mut BTreeMap<usize, Edit>,
    ) -> Result<(), Obstacle> {
        let sp = self.convention.stack_pointer;
        let (at, store_size) = self.note_size(write, allocation)?;
        edits.entry(at).or_default().before.push(store_size);

        let edit = edits.entry(allocation.subtraction).or_default();
        edit.before.push(FrameStep::Store {
            at: self.newest,
            register: sp,
            less: -self.outgoing as i32,
        });
        let overhead = i64::from(ALLOCATION_OVERHEAD);
        match allocation.is_negated {
            true => edit.before.extend(add(allocation.size, overhead)),
            false => edit.after.extend(add(allocation.pointer, -overhead)),
        }

        let edit = edits.entry(write).or_default();
        if allocation.pointer != sp {
            edit.after.extend(add(sp, -i64::from(ALLOCATION_DATA)));
        }
        let header = Operand::at(sp, self.outgoing as i32);
        edit.after
            .push(self.call(Entry::Allocate, header, false, 0));
        Ok(())
    }

    /// Stores the size that was asked for, or else the rounded one, before the given instruction.
    fn note_size(
        &self,
        write: usize,
        allocation: &StackAllocation,
    ) -> Result<(usize, FrameStep), Obstacle> {
        let (function, subtraction) = (self.analysis.function, allocation.subtraction);
        let size = allocation.size;
        // A size that the program reads again may be how it finds the data, or how much it uses.
        let is_read = |next| self.analysis.read_here().before(next).contains(size);
        let size_is_kept = !allocation.is_negated
            && !function.instructions[subtraction].overwrites.contains(size)
            && function.next(subtraction).is_some_and(is_read);
        let is_direct = allocation.pointer == self.convention.stack_pointer;
        if size_is_kept && !is_direct || !self.has_frame(subtraction) {
            return Err(Obstacle::StackPointer);
        }
        let is_undisturbed = |&(at, ..): &(usize, Register, i32)| {
            let mut between = function.instructions[at + 1..subtraction].iter();
            let others =
                (self.depths.allocations.values()).filter(|it| it.subtraction != subtraction);
            let mut their_steps = others.flat_map(|it| {
                it.request
                    .map(|it| it.0)
                    .into_iter()
                    .chain([it.subtraction])
            });
            between.all(|step| step.changes.contains(size) || !step.reads.contains(size))
                && !their_steps.any(|step| (at..write).contains(&step))
        };
        let request = (allocation.request).filter(|it| !size_is_kept && is_undisturbed(it));
        let store = |(index, register, less)| {
            let at = self.pending_size(index)?;
            Some((index, FrameStep::Store { at, register, less }))
        };
        let mut choices = request.into_iter().chain([(subtraction, size, 0)]);
        choices.find_map(store).ok_or(Obstacle::StackPointer)
    }

    fn is_grown(&self, index: usize) -> bool {
        self.depths.at[index].is_some_and(|depth| depth <= self.depths.body)
    }

    /// Whether the frame is grown, and its frame pointer set up, on reaching an instruction.
    fn has_frame(&self, index: usize) -> bool {
        let base = self.analysis.function.cfa_register(index);
        self.is_grown(index) && base == self.newest.base
    }

    /// Where an allocation's size goes. It may be worked out in the prologue, when its place is
    /// still under the stack pointer, and safe only within the red zone.
    fn pending_size(&self, index: usize) -> Option<Operand> {
        let field = offset_of!(Allocations, pending_size) as i64;
        if self.has_frame(index) {
            return self.newest.moved(field);
        }
        let growth = if self.is_grown(index) { self.growth } else { 0 };
        let distance = self.root + field - (self.depths.at[index]? - growth);
        let place = Operand::at(self.convention.stack_pointer, 0).moved(distance);
        place.filter(|_| distance >= -self.convention.red_zone)
    }
}
