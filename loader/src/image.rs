//! A guarded image as it lies in a running process.

use core::ffi::CStr;
use core::ops::Range;

use zerocopy::{FromBytes, Immutable};

use crate::address_map::{self, Run, RunKind};
use crate::descriptor::{Descriptor, MAGIC, Span, VERSION};
use crate::frames::{FrameLayout, Region};
use crate::globals::{Global, MirroredAccess};

/// Takes and gives run-time addresses. No method allocates or locks.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    descriptor: &'a Descriptor,
}

impl<'a> Image<'a> {
    /// `None` if the image was guarded in a format that this runtime does not know.
    ///
    /// # Safety
    /// `descriptor` is the one inside a guarded image that stays mapped for `'a`.
    pub unsafe fn new(descriptor: &'a Descriptor) -> Option<Self> {
        (descriptor.magic == MAGIC && descriptor.version == VERSION).then_some(Self { descriptor })
    }

    pub fn descriptor(self) -> &'a Descriptor {
        self.descriptor
    }

    /// What the dynamic loader added to every link-time address.
    pub fn bias(self) -> usize {
        (&raw const *self.descriptor as usize).wrapping_sub(self.descriptor.address as usize)
    }

    /// Where one of the descriptor's spans lies in memory.
    pub fn locate(self, span: Span) -> Range<usize> {
        let bias = self.bias();
        bias.wrapping_add(span.start as usize)..bias.wrapping_add(span.end as usize)
    }

    /// The address in the program's own code that a guarded `pc` stands for.
    pub fn original(self, pc: usize) -> Option<usize> {
        let (run, offset) = self.run_at(pc)?;
        Some(self.bias().wrapping_add(run.original_at(offset) as usize))
    }

    /// The return address that the program would have had in place of a guarded one.
    pub fn original_return(self, return_address: usize) -> Option<usize> {
        Some(self.original(return_address.wrapping_sub(1))? + 1)
    }

    /// Whether the user excluded the code at this original address from checking.
    pub fn is_excluded(self, address: usize) -> bool {
        let spans: &[Span] = self.table(self.descriptor.excluded);
        let address = address.wrapping_sub(self.bias()) as u64;
        let next = spans.get(spans.partition_point(|span| span.end <= address));
        next.is_some_and(|span| span.contains(address))
    }

    /// The frame of the guarded instruction at `pc`, if it has redzones or known variables.
    pub fn frame_layout(self, pc: usize) -> Option<&'a FrameLayout> {
        let offset =
            u32::try_from(pc.checked_sub(self.locate(self.descriptor.code).start)?).ok()?;
        let layouts: &[FrameLayout] = self.table(self.descriptor.frame_layouts);
        let next = layouts.get(layouts.partition_point(|layout| layout.code_end <= offset));
        next.filter(|layout| layout.code_start <= offset)
    }

    #[inline]
    pub fn frame_regions(self, layout: &FrameLayout) -> &'a [Region] {
        let indices = layout.regions_start as usize..layout.regions_end as usize;
        (self.table(self.descriptor.frame_regions).get(indices)).unwrap_or_default()
    }

    /// The text that a region names, or none for [`crate::frames::NO_NAME`].
    pub fn frame_name(self, offset: u32) -> &'a [u8] {
        let rest = self
            .table(self.descriptor.frame_names)
            .get(offset as usize..);
        let name = rest.and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
        name.unwrap_or_default().to_bytes()
    }

    pub fn globals(self) -> &'a [Global] {
        self.table(self.descriptor.globals)
    }

    pub fn global_redzones(self) -> &'a [Span] {
        self.table(self.descriptor.global_redzones)
    }

    /// `None` unless the access of the guarded instruction at `pc` is checked in a mirror.
    pub fn mirrored_access(self, pc: usize) -> Option<&'a MirroredAccess> {
        let all: &[MirroredAccess] = self.table(self.descriptor.mirrored_accesses);
        all.first()?;
        let original = self.original(pc)?.wrapping_sub(self.bias()) as u64;
        all.get((all.binary_search_by_key(&original, |it| it.instruction)).ok()?)
    }

    pub fn name_of(self, global: &Global) -> &'a [u8] {
        let offsets = global.name_start as usize..global.name_end as usize;
        (self.table(self.descriptor.global_names).get(offsets)).unwrap_or_default()
    }

    /// Whether `pc` is in a probe that was proven needless.
    pub fn is_proven(self, pc: usize) -> bool {
        (self.run_at(pc)).is_some_and(|(run, _)| run.kind == RunKind::ProvenProbe)
    }

    /// Where to go on if the instruction at `pc` faulted and is a probe.
    pub fn after_probe(self, pc: usize) -> Option<usize> {
        let (run, offset) = self.run_at(pc)?;
        run.kind
            .is_probe()
            .then(|| pc + (run.end() - offset) as usize)
    }

    /// Where the stub that holds `pc` resumes. Taken as a return address, that names the access
    /// being checked, and unwinds with the stack pointer that the stub was entered with.
    #[cfg(target_arch = "x86_64")]
    pub fn stub_resume(self, pc: usize) -> Option<usize> {
        use crate::abi::x86_64_stub::{JUMP_END, SIZE};

        self.locate(self.descriptor.stubs).contains(&pc).then(|| {
            let jump_end = pc - pc % SIZE + JUMP_END;
            // SAFETY: the stubs are mapped and readable, as `new` requires.
            let displacement = unsafe { ((jump_end - 4) as *const i32).read_unaligned() };
            jump_end.wrapping_add_signed(displacement as isize)
        })
    }

    /// Where the stub whose call returns to `pc` resumes. Taken as a return address, that names the
    /// access being checked, and unwinds with the `sp` and `x30` that the stub was entered with.
    #[cfg(target_arch = "aarch64")]
    pub fn stub_resume(self, pc: usize) -> Option<usize> {
        use crate::abi::aarch64_stub::JUMP_AFTER_RETURN;

        let jump = pc + JUMP_AFTER_RETURN;
        self.locate(self.descriptor.code).contains(&jump).then(|| {
            // SAFETY: the code is mapped, readable and aligned, as `new` requires.
            let word = unsafe { (jump as *const i32).read() };
            // The low 26 bits count instructions.
            jump.wrapping_add_signed((word << 6 >> 4) as isize)
        })
    }

    fn run_at(self, pc: usize) -> Option<(Run, u32)> {
        let code = self.locate(self.descriptor.code);
        let offset = code.contains(&pc).then(|| (pc - code.start) as u32)?;
        let map = self.table(self.descriptor.address_map);
        Some((address_map::find(map, offset)?, offset))
    }

    /// Empty if the span is no aligned array of `T`.
    #[inline]
    fn table<T: FromBytes + Immutable>(self, span: Span) -> &'a [T] {
        let bytes = self.locate(span);
        if bytes.is_empty() {
            return &[];
        }
        // SAFETY: tables lie in the image's read-only memory, which `new` requires be mapped.
        let bytes = unsafe { core::slice::from_raw_parts(bytes.start as *const u8, bytes.len()) };
        <[T]>::ref_from_bytes(bytes).unwrap_or_default()
    }
}
