//! Turns the laid-out copies into the bytes that a file format has to add.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use weavec_arch::buffer::{Assembled, FixupKind};
use weavec_arch::{Address, Architecture, Routine, TableFormat};
use weavec_loader::address_map::{self, Run};
use weavec_loader::descriptor::{self, Descriptor, Span};
use zerocopy::IntoBytes;

use super::layout::{Layout, Placement, Slot};
use super::{PartCopy, translation};
use crate::Checks;
use crate::error::{Error, Result};
use crate::frames::FrameTables;
use crate::lift::Lifted;
use crate::plan::Redirect;
use crate::program::{LibraryHooks, Program, Ranges};
use crate::unwind::{FrameCopy, FrameWriter, Rows, Steps};

pub struct Section {
    pub address: Address,
    pub bytes: Vec<u8>,
}

impl Section {
    pub fn end(&self) -> Address {
        self.address + self.bytes.len() as u64
    }

    fn at(&mut self, address: Address) -> &mut [u8] {
        &mut self.bytes[(address - self.address) as usize..]
    }

    pub(super) fn pad_to_word(&mut self) {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Range<Address> {
        let start = self.end();
        self.bytes.extend_from_slice(bytes);
        start..self.end()
    }
}

/// In address order: `pointers`, then on new pages `code`, then on new pages the rest.
pub struct Additions {
    pub pointers: Range<Address>,
    /// What the loader must put in the words of `pointers`.
    pub slots: Vec<(Address, Slot)>,
    pub code: Section,
    /// Starts with the descriptor.
    pub constants: Section,
    pub frames: Section,
    pub frame_search_table: Section,
    /// Jumps to write over the original code.
    pub patches: Vec<Section>,
    /// What a library now runs when it is loaded and unloaded.
    pub hooks: LibraryHooks,
}

pub fn link<A: Architecture>(
    program: &Program,
    lifted: &Lifted,
    mut copies: Vec<PartCopy>,
    redirects: &BTreeMap<Address, Redirect>,
    checks: Checks,
    excluded: &Ranges,
) -> Result<Additions> {
    copies.sort_by_key(|copy| copy.part);
    let steps: Vec<_> = copies.iter_mut().map(|copy| copy.steps.take()).collect();
    let layout = &Layout::new::<A>(program, lifted, &copies, checks != Checks::None);

    let write_data = || -> Result<_> {
        let mut constants = Section {
            address: layout.descriptor,
            bytes: vec![0; (layout.translation_table - layout.descriptor) as usize],
        };
        let slots = write_tables(layout, &mut constants)?;
        constants.append(&translation::build(layout, &program.code.span()));
        let address_map = constants.append(&encode_address_map(layout));
        constants.pad_to_word();
        let only_reads = crate::exclude::only_reads::<A>(program, lifted, excluded);
        let excluded = constants.append(Vec::from_iter(excluded.iter().map(span)).as_bytes());
        let mut descriptor = describe(program, layout, address_map, excluded, checks);
        if only_reads {
            descriptor.flags |= descriptor::flags::EXCLUDED_CODE_ONLY_READS;
        }
        write_frame_tables(layout, &mut constants, &mut descriptor);
        super::globals::describe(&program.globals, &mut constants, &mut descriptor);
        constants.bytes[..size_of::<Descriptor>()].copy_from_slice(descriptor.as_bytes());
        let unwinding = write_unwinding::<A>(program, lifted, layout, steps, &mut constants);
        let unwinding =
            unwinding.map_err(|error| Error::Limit(format!("its unwind tables: {error}")))?;
        Ok((slots, constants, unwinding))
    };
    let (code, data) = rayon::join(|| write_code::<A>(layout), write_data);
    let (slots, constants, [frames, frame_search_table]) = data?;
    Ok(Additions {
        pointers: layout.pointers.clone(),
        slots,
        code: code?,
        constants,
        frames,
        frame_search_table,
        patches: redirects
            .iter()
            .map(|(&at, &redirect)| write_patch::<A>(layout, at, redirect))
            .collect::<Result<_>>()?,
        hooks: LibraryHooks {
            initialiser: layout.routine_address(|routine| matches!(routine, Routine::Load { .. })),
            finaliser: layout.routine_address(|routine| matches!(routine, Routine::Unload { .. })),
        },
    })
}

fn write_code<A: Architecture>(layout: &Layout) -> Result<Section> {
    let length = (layout.code_end - layout.code.start) as usize;
    let mut section = Section {
        address: layout.code.start,
        bytes: vec![A::FILLER; length],
    };

    let copies = layout
        .copies
        .iter()
        .map(|copy| &copy.assembled)
        .zip(&layout.placements);
    let routines = layout
        .routines
        .iter()
        .map(|(_, code, placement)| (code, placement));
    let (mut bodies, mut stubs) = section
        .bytes
        .split_at_mut((layout.stubs.start - layout.code.start) as usize);
    let mut position = layout.code.start;
    let mut jobs = Vec::new();
    for (code, placement) in copies.chain(routines) {
        let padding = (placement.start - position) as usize;
        let body = bodies
            .split_off_mut(..padding + code.code.len())
            .expect("it was laid out");
        let own_stubs = stubs
            .split_off_mut(..code.stubs.len() * A::STUB_SIZE)
            .expect("they were laid out");
        position = placement.start + code.code.len() as u64;
        jobs.push((code, placement, &mut body[padding..], own_stubs));
    }
    jobs.into_par_iter()
        .try_for_each(|(code, placement, body, stubs)| {
            place::<A>(layout, code, placement, body, stubs)
        })?;

    for (shape, &at) in &layout.thunk_addresses {
        A::write_thunk(
            section.at(at),
            at,
            shape,
            layout.slots[&Slot::Import(shape.entry())],
        )?;
    }
    for (&target, &at) in &layout.veneers {
        A::write_entry_jump(&mut section.at(at)[..layout.jump_sizes[1]], at, target)?;
    }
    Ok(section)
}

fn place<A: Architecture>(
    layout: &Layout,
    code: &Assembled,
    placement: &Placement,
    body: &mut [u8],
    stubs: &mut [u8],
) -> Result<()> {
    body.copy_from_slice(&code.code);
    for fixup in &code.fixups {
        let target = layout
            .resolve(fixup.target, code, placement)
            .offset(fixup.addend);
        let veneer = (layout.veneers.get(&target)).filter(|_| fixup.kind == FixupKind::Branch);
        let target = veneer.copied().unwrap_or(target);
        let field = placement.start + fixup.offset.into();
        fixup
            .kind
            .apply(&mut body[fixup.offset as usize..], field, target)?;
    }
    let mut at = placement.first_stub;
    for (stub, bytes) in code.stubs.iter().zip(stubs.chunks_exact_mut(A::STUB_SIZE)) {
        let resume = placement.start + code.offset_of(stub.resume).into();
        A::write_stub(bytes, at, layout.thunk_addresses[&stub.shape], resume)?;
        at += A::STUB_SIZE as u64;
    }
    Ok(())
}

fn write_patch<A: Architecture>(
    layout: &Layout,
    at: Address,
    redirect: Redirect,
) -> Result<Section> {
    let [near, far] = layout.jump_sizes;
    let (length, target) = match redirect {
        Redirect::ToCopy(entry) => (far, layout.copy_of(entry)),
        Redirect::ToHop(hop) => (near, hop),
    };
    let mut bytes = vec![0; length];
    A::write_entry_jump(&mut bytes, at, target)?;
    Ok(Section { address: at, bytes })
}

/// Fills in the relative jump tables, and returns the pointers, absolute tables included.
fn write_tables(layout: &Layout, constants: &mut Section) -> Result<Vec<(Address, Slot)>> {
    let mut slots: Vec<_> = layout.slots.iter().map(|(&slot, &at)| (at, slot)).collect();
    for (copy, placement) in layout.copies.iter().zip(&layout.placements) {
        for (table, &start) in copy.tables.iter().zip(&placement.tables) {
            for (index, &entry) in (0..).zip(&table.entries) {
                let at = start + index * table.format.entry_size();
                let target = layout.resolve(entry, &copy.assembled, placement);
                match table.format {
                    TableFormat::Absolute => slots.push((at, Slot::Address(target))),
                    TableFormat::Relative => {
                        FixupKind::Relative32.apply(constants.at(at), table.original, target)?
                    }
                }
            }
        }
    }
    Ok(slots)
}

fn encode_address_map(layout: &Layout) -> Vec<u8> {
    let offset_of = |placement: &Placement| (placement.start - layout.code.start) as u32;
    let runs = layout
        .copies
        .iter()
        .zip(&layout.placements)
        .flat_map(|(copy, placement)| {
            copy.assembled.runs.iter().map(|run| Run {
                offset: run.offset + offset_of(placement),
                ..*run
            })
        });
    // The padding before a function goes to the run before it.
    let mut runs = runs.peekable();
    address_map::encode(std::iter::from_fn(|| {
        let run = runs.next()?;
        Some(Run {
            length: runs
                .peek()
                .map_or(run.length, |next| next.offset - run.offset),
            ..run
        })
    }))
}

pub(super) fn span(range: &Range<Address>) -> Span {
    Span {
        start: range.start.0,
        end: range.end.0,
    }
}

fn describe(
    program: &Program,
    layout: &Layout,
    address_map: Range<Address>,
    excluded: Range<Address>,
    checks: Checks,
) -> Descriptor {
    Descriptor {
        magic: descriptor::MAGIC,
        version: descriptor::VERSION,
        flags: if checks == Checks::Shadow {
            descriptor::flags::SHADOW_CHECKS
        } else {
            0
        },
        address: layout.descriptor.0,
        code: span(&layout.code),
        stubs: span(&layout.stubs),
        address_map: span(&address_map),
        frame_layouts: Span::default(),
        frame_regions: Span::default(),
        frame_names: Span::default(),
        sealed: span(&(program.free_space..layout.code.start)),
        excluded: span(&excluded),
        globals: Span::default(),
        global_redzones: Span::default(),
        mirrored_accesses: Span::default(),
        global_names: Span::default(),
    }
}

fn write_frame_tables(layout: &Layout, constants: &mut Section, descriptor: &mut Descriptor) {
    let mut tables = FrameTables::default();
    for (copy, placement) in layout.copies.iter().zip(&layout.placements) {
        let start = (placement.start - layout.code.start) as u32;
        copy.frame
            .as_ref()
            .inspect(|frame| tables.add(start..start + copy.assembled.code.len() as u32, frame));
    }
    constants.pad_to_word();
    descriptor.frame_regions = span(&constants.append(tables.regions.as_bytes()));
    descriptor.frame_layouts = span(&constants.append(tables.layouts.as_bytes()));
    descriptor.frame_names = span(&constants.append(&tables.names));
    if tables.has_variables() {
        descriptor.flags |= descriptor::flags::FRAME_VARIABLES;
    }
}

/// Appends the exception tables to `constants`, and returns the frames and their search table.
fn write_unwinding<A: Architecture>(
    program: &Program,
    lifted: &Lifted,
    layout: &Layout,
    steps: Vec<Option<Steps>>,
    constants: &mut Section,
) -> gimli::write::Result<[Section; 2]> {
    let range_of = |code: &Assembled, placement: &Placement| {
        placement.start..placement.start + code.code.len() as u64
    };
    let mut frames = Vec::new();
    for ((copy, placement), steps) in layout.copies.iter().zip(&layout.placements).zip(steps) {
        let (Some(steps), Some(frame)) = (steps, lifted.parts[copy.part].frame) else {
            continue;
        };
        let frame = &program.frames.all[frame];
        let exception_table = copy.exceptions.as_ref().map(|_| constants.end());
        if let Some(table) = &copy.exceptions {
            let offset_from = |address: Address| {
                let first = copy.places.partition_point(|place| {
                    i64::from(place.original) < address - frame.range.start
                });
                copy.places
                    .get(first)
                    .map_or(copy.body_size, |place| place.offset)
            };
            table.write(
                &mut constants.bytes,
                constants.address,
                placement.start,
                offset_from,
                |pad| layout.copy_of(pad),
            )?;
        }
        let (personality, is_signal_frame) = (frame.personality, frame.is_signal_frame);
        frames.push(FrameCopy {
            range: range_of(&copy.assembled, placement),
            steps,
            personality,
            exception_table,
            is_signal_frame,
        });
    }
    for (_, code, placement) in &layout.routines {
        let steps = Rows::on_entry(&A::CONVENTION).steps(&code.frame_marks, &A::CONVENTION);
        frames.push(FrameCopy {
            range: range_of(code, placement),
            steps,
            ..FrameCopy::default()
        });
    }

    let address = constants.end().align_up(8);
    let mut writer = FrameWriter::new(address, &A::CONVENTION);
    frames.into_iter().for_each(|frame| writer.add(frame));
    writer.add_stubs(
        layout.stubs.clone(),
        layout.thunks.clone(),
        A::stub_unwinding(),
    );
    let (bytes, search_table) = writer.finish(&program.frames)?;
    let frames = Section { address, bytes };
    let search_table = Section {
        address: frames.end(),
        bytes: search_table,
    };
    Ok([frames, search_table])
}
