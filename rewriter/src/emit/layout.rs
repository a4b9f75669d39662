//! Gives an address to every added piece of code and data.
//!
//! After the image come three groups of pages: pointers (written only by the loader), code
//! (copies, routines, stubs, thunks), and constants.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use weavec_arch::buffer::{Assembled, FUNCTION_ALIGNMENT, FixupKind, Target};
use weavec_arch::{Address, Architecture, Routine, Shape, TableFormat};
use weavec_loader::abi::Entry;
use weavec_loader::descriptor::Descriptor;

use super::PartCopy;
use crate::globals::Globals;
use crate::lift::Lifted;
use crate::plan::jump_sizes;
use crate::program::Program;

/// What a word among the added pointers holds once the image is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Address(Address),
    Import(Entry),
}

/// The addresses that belong to one copy.
#[derive(Default)]
pub struct Placement {
    pub start: Address,
    pub first_stub: Address,
    pub tables: Vec<Address>,
}

pub struct Layout<'a> {
    lifted: &'a Lifted,
    globals: &'a Globals,
    pub copies: &'a [PartCopy<'a>],
    pub placements: Vec<Placement>,
    pub routines: Vec<(Routine, Assembled, Placement)>,
    pub slots: BTreeMap<Slot, Address>,
    pub thunk_addresses: HashMap<Shape, Address>,
    /// For each place in the original that a copy's branch cannot reach, a far jump to it. They lie
    /// among the thunks, which have no frame either.
    pub veneers: BTreeMap<Address, Address>,
    pub jump_sizes: [usize; 2],
    pub pointers: Range<Address>,
    pub code: Range<Address>,
    pub stubs: Range<Address>,
    pub thunks: Range<Address>,
    pub code_end: Address,
    pub descriptor: Address,
    /// After the descriptor and the relative jump tables.
    pub translation_table: Address,
    stub_size: u64,
}

/// Hands out consecutive addresses.
struct Cursor(Address);

impl Cursor {
    fn take(&mut self, size: usize, alignment: u64) -> Address {
        let start = self.0.align_up(alignment);
        self.0 = start + size as u64;
        start
    }
}

impl<'a> Layout<'a> {
    pub fn new<A: Architecture>(
        program: &'a Program,
        lifted: &'a Lifted,
        copies: &'a [PartCopy<'a>],
        has_runtime: bool,
    ) -> Self {
        let routines = needed_routines(program, copies, has_runtime);
        let mut routines: Vec<_> = (routines.into_iter())
            .filter_map(|routine| {
                A::routine(&routine).map(|code| (routine, code, Placement::default()))
            })
            .collect();
        let mut placements: Vec<Placement> = (copies.iter())
            .map(|copy| Placement {
                tables: vec![Address(0); copy.tables.len()],
                ..Placement::default()
            })
            .collect();
        let place_tables =
            |cursor: &mut Cursor, placements: &mut [Placement], format: TableFormat| {
                for (copy, placement) in copies.iter().zip(placements) {
                    for (table, address) in copy.tables.iter().zip(&mut placement.tables) {
                        if table.format == format {
                            let size = format.entry_size();
                            *address = cursor.take(table.entries.len() * size as usize, size);
                        }
                    }
                }
            };

        let mut shapes = Vec::new();
        let mut thunk_addresses = HashMap::new();
        for stub in copies.iter().flat_map(|copy| &copy.assembled.stubs) {
            if thunk_addresses.insert(stub.shape, Address(0)).is_none() {
                shapes.push(stub.shape);
            }
        }
        let all_code = copies
            .iter()
            .map(|copy| &copy.assembled)
            .chain(routines.iter().map(|routine| &routine.1));
        let named_slots = all_code
            .flat_map(|code| &code.fixups)
            .filter_map(|fixup| slot_of(fixup.target));
        let mut slots = BTreeMap::new();
        for slot in named_slots.chain(shapes.iter().map(|shape| Slot::Import(shape.entry()))) {
            slots.insert(slot, Address(0));
        }

        let mut cursor = Cursor(program.free_space + program.reserved_writable);
        let pointers_start = cursor.take(8, 8);
        slots
            .values_mut()
            .for_each(|address| *address = cursor.take(8, 8));
        place_tables(&mut cursor, &mut placements, TableFormat::Absolute);
        let pointers = pointers_start..cursor.0;

        let code_start = cursor.take(0, program.page_size);
        for (copy, placement) in copies.iter().zip(&mut placements) {
            placement.start = cursor.take(copy.assembled.code.len(), FUNCTION_ALIGNMENT.into());
        }
        let code = code_start..cursor.0;
        for (_, assembled, placement) in &mut routines {
            placement.start = cursor.take(assembled.code.len(), FUNCTION_ALIGNMENT.into());
        }
        let stub_size = A::STUB_SIZE as u64;
        let stubs_start = cursor.take(0, stub_size);
        for (copy, placement) in copies.iter().zip(&mut placements) {
            placement.first_stub =
                cursor.take(copy.assembled.stubs.len() * A::STUB_SIZE, stub_size);
        }
        let stubs = stubs_start..cursor.0;
        thunk_addresses.extend(
            shapes
                .into_iter()
                .map(|shape| (shape, cursor.take(A::THUNK_SIZE, stub_size))),
        );
        let jump_sizes @ [near, far] = jump_sizes::<A>(program);
        let mut veneers = BTreeMap::new();
        let all_code =
            (copies.iter().map(|it| &it.assembled)).chain(routines.iter().map(|it| &it.1));
        let fixups = all_code.flat_map(|code| &code.fixups);
        for fixup in fixups.filter(|it| it.kind == FixupKind::Branch && near != far) {
            let original = match fixup.target {
                Target::Copy(at) if place_of(lifted, copies, at).is_none() => at,
                Target::Original(at) => at,
                _ => continue,
            };
            (veneers.entry(original)).or_insert_with(|| cursor.take(far, stub_size));
        }
        let thunks = stubs.end..cursor.0;
        // A segment may not be empty, even where there is no code to copy.
        cursor.take(usize::from(cursor.0 == code_start), 1);
        let code_end = cursor.0;

        let descriptor = cursor.take(size_of::<Descriptor>(), program.page_size);
        place_tables(&mut cursor, &mut placements, TableFormat::Relative);
        Self {
            lifted,
            globals: &program.globals,
            copies,
            placements,
            routines,
            slots,
            thunk_addresses,
            veneers,
            jump_sizes,
            pointers,
            code,
            stubs,
            thunks,
            code_end,
            descriptor,
            translation_table: cursor.take(0, 4),
            stub_size,
        }
    }

    /// Where the part's original starts.
    pub fn original_start(&self, copy: &PartCopy) -> Address {
        self.lifted.parts[copy.part].range.start
    }

    /// The copy of the instruction at `address`, or `address` itself if it has none.
    pub fn copy_of(&self, address: Address) -> Address {
        let place = place_of(self.lifted, self.copies, address);
        place.map_or(address, |(copy, offset)| {
            self.placements[copy].start + offset.into()
        })
    }

    pub fn routine_address(&self, wanted: impl Fn(&Routine) -> bool) -> Option<Address> {
        self.routines
            .iter()
            .find(|(routine, ..)| wanted(routine))
            .map(|(.., placement)| placement.start)
    }

    /// The address of what `code`, placed at `placement`, refers to.
    pub fn resolve(&self, target: Target, code: &Assembled, placement: &Placement) -> Address {
        match target {
            Target::Label(label) => placement.start + code.offset_of(label).into(),
            Target::Original(address) => self.globals.place_of(address),
            Target::Copy(address) => self.copy_of(address),
            Target::Stub(number) => placement.first_stub + u64::from(number) * self.stub_size,
            Target::Table(number) => placement.tables[number as usize],
            Target::PointerTo(address) => self.slots[&Slot::Address(address)],
            Target::Import(entry) => self.slots[&Slot::Import(entry)],
            Target::Translator { keeps_flags: wanted } => self
                .routine_address(|routine| matches!(routine, Routine::Translator { keeps_flags, .. } if *keeps_flags == wanted))
                .expect("each translator that is referred to was laid out"),
            Target::TranslationTable => self.translation_table,
            Target::Descriptor => self.descriptor,
        }
    }
}

/// Which copy has the instruction at `address`, and at what offset.
fn place_of(lifted: &Lifted, copies: &[PartCopy], address: Address) -> Option<(usize, u32)> {
    let part = lifted.part_at(address)?;
    let index = copies.binary_search_by_key(&part, |copy| copy.part).ok()?;
    let places = &copies[index].places;
    let place = match (address - lifted.parts[part].range.start) as u32 {
        0 => places.first().filter(|first| first.original == 0)?,
        original => &places[(places.binary_search_by_key(&original, |it| it.original)).ok()?],
    };
    Some((index, place.offset))
}

fn slot_of(target: Target) -> Option<Slot> {
    match target {
        Target::PointerTo(address) => Some(Slot::Address(address)),
        Target::Import(entry) => Some(Slot::Import(entry)),
        _ => None,
    }
}

fn needed_routines(program: &Program, copies: &[PartCopy], has_runtime: bool) -> Vec<Routine> {
    let is_used = |&keeps_flags: &bool| {
        let mut fixups = copies.iter().flat_map(|copy| &copy.assembled.fixups);
        fixups.any(|fixup| fixup.target == Target::Translator { keeps_flags })
    };
    let translators = [false, true].into_iter().filter(is_used);
    let translators = translators.map(|keeps_flags| Routine::Translator {
        keeps_flags,
        code: program.code.span(),
    });
    let hooks = program
        .library
        .filter(|_| has_runtime)
        .into_iter()
        .flat_map(|hooks| {
            [
                Routine::Load {
                    initialiser: hooks.initialiser,
                },
                Routine::Unload {
                    finaliser: hooks.finaliser,
                },
            ]
        });
    translators.chain(hooks).collect()
}
