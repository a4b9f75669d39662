//! Looks up every guarded function as libunwind would, and compares the answer with the original's.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;

use anyhow::{Context, Result, bail, ensure};
use gimli::{CfaRule, Pointer, Register, RegisterRule, UnwindContext};
use weavec_loader::address_map::{Run, RunKind};
use weavec_loader::descriptor::Descriptor;
use weavec_loader::frames::FrameLayout;
use weavec_test_macho::bytes::Cursor;
use weavec_test_macho::compact::Frame;
use weavec_test_macho::file::{ARM64, File};
use weavec_test_macho::unwind::{Found, Tables, dwarf_error};

use crate::handlers::Handler;
use crate::pair::Pair;

/// How to unwind from one address. Its addresses are those of the original file.
#[derive(Debug, PartialEq)]
struct Step {
    /// `None` for an expression.
    cfa: Option<(Register, i64)>,
    saved: BTreeMap<Register, i64>,
    personality: Option<u64>,
    handler: Option<Handler>,
}

struct Side<'p, 'a> {
    file: &'p File<'a>,
    tables: Tables<'a>,
    shift: u64,
}

impl Side<'_, '_> {
    fn step(&self, address: u64) -> Result<Option<Step>> {
        let Some(found) = self.tables.find(address)? else {
            return Ok(None);
        };
        let (cfa, saved, personality, lsda, function) = match found {
            Found::Compact(entry) => {
                let Frame { base, size, saved } = Frame::of(&entry, self.file)?;
                let saved = saved
                    .iter()
                    .map(|&(register, words)| (register, -8 * words as i64));
                (
                    Some((base, size as i64)),
                    saved.collect(),
                    entry.personality,
                    entry.lsda,
                    entry.code.start,
                )
            }
            Found::Dwarf(fde) => {
                let (
                    Tables {
                        eh_frame, bases, ..
                    },
                    mut context,
                ) = (&self.tables, UnwindContext::new());
                let row = fde.unwind_info_for_address(eh_frame, bases, &mut context, address);
                let row = row.map_err(dwarf_error)?;
                let cfa = match *row.cfa() {
                    CfaRule::RegisterAndOffset { register, offset } => Some((register, offset)),
                    CfaRule::Expression(_) => None,
                };
                let saved = row.registers().filter_map(|(register, rule)| match rule {
                    RegisterRule::Offset(offset) => Some((*register, *offset)),
                    _ => None,
                });
                let personality = match fde.personality() {
                    Some(Pointer::Indirect(place)) => Some(place),
                    Some(Pointer::Direct(_)) => bail!("a personality routine is named directly"),
                    None => None,
                };
                (
                    cfa,
                    saved.collect(),
                    personality,
                    fde.lsda().map(Pointer::pointer),
                    fde.initial_address(),
                )
            }
        };
        let handler = lsda.map(|lsda| Handler::find(self.file, lsda, function, address));
        Ok(Some(Step {
            cfa,
            saved,
            personality: personality.map(|place| place - self.shift),
            handler: handler
                .transpose()?
                .map(|handler| handler.moved(|it| it - self.shift)),
        }))
    }
}

pub fn check(pair: &Pair<'_>) -> Result<()> {
    let side = |file, shift| {
        Tables::read(file).map(|tables| Side {
            file,
            tables,
            shift,
        })
    };
    let (before, after) = (side(&pair.original, 0)?, side(&pair.guarded, pair.shift)?);

    let starts = BTreeSet::from_iter(pair.original.function_starts()?);
    for &start in &starts {
        let (old, new) = (before.step(start)?, after.step(start + pair.shift)?);
        ensure!(
            old == new,
            "the original at {start:#x} had {old:x?} and has {new:x?}"
        );
    }

    let (runs, code) = (pair.runs()?, pair.code()?);
    let original_of = |address: u64| {
        let offset = (address + pair.shift).wrapping_sub(code) as u32;
        let run = runs.get(runs.partition_point(|run| run.end() <= offset));
        run.map_or(address, |run| run.original_at(offset))
    };
    let (grown, mut calls) = (grown_frames(pair)?, 0);
    for run in &runs {
        let copy = code + u64::from(run.offset);
        if before.tables.find(run.original)?.is_some() && !is_padding(pair, run, copy)? {
            let is_found = matches!(after.tables.find(copy)?, Some(Found::Dwarf(_)));
            ensure!(
                is_found,
                "the copy at {copy:#x} of {:#x} cannot be unwound",
                run.original
            );
        }
        for (offset, call) in calls_in(pair, run, &starts)? {
            let (copy, old) = (code + u64::from(offset), before.step(call)?);
            let mut new = after.step(copy)?;
            if let Some(new) = &mut new {
                new.handler = new.handler.take().map(|it| it.landing_at(original_of));
            }
            let is_grown = grown.iter().any(|it| (it[0]..it[1]).contains(&offset));
            let agrees = match (&old, &new) {
                (Some(old), Some(new)) if is_grown => {
                    old.saved.keys().eq(new.saved.keys())
                        && (old.personality, &old.handler) == (new.personality, &new.handler)
                }
                (None, _) => true,
                _ => old == new,
            };
            ensure!(
                agrees,
                "the call at {call:#x} had {old:x?}, and its copy at {copy:#x} has {new:x?}"
            );
            calls += 1;
        }
    }
    ensure!(calls > 0, "no call was found");
    Ok(())
}

/// The offsets of the copies whose frames got redzones, and so have another size.
fn grown_frames(pair: &Pair<'_>) -> Result<Vec<[u32; 2]>> {
    let layouts = pair.table(offset_of!(Descriptor, frame_layouts))?;
    (layouts
        .chunks(size_of::<FrameLayout>())
        .map(|it| Cursor(it).words()))
    .collect()
}

/// Copies are aligned with traps.
fn is_padding(pair: &Pair<'_>, run: &Run, copy: u64) -> Result<bool> {
    let bytes = pair
        .guarded
        .contents(&(copy..copy + u64::from(run.length)))?;
    Ok(bytes.iter().all(|byte| [0xCC, 0].contains(byte)))
}

/// The direct calls of a run, each as its offset among the copies and its original address.
fn calls_in(pair: &Pair<'_>, run: &Run, functions: &BTreeSet<u64>) -> Result<Vec<(u32, u64)>> {
    let is_arm64 = pair.original.cpu == ARM64;
    let size = if is_arm64 { 4 } else { 5 };
    let target = |file: &File<'_>, address: u64| {
        let mut code = file.at(address).ok()?;
        match is_arm64 {
            true => (code.u32().ok().filter(|word| word >> 26 == 0x25))
                .map(|word| address.wrapping_add_signed(((word << 6) as i32 >> 4).into())),
            false => (code.u8().ok()? == 0xE8).then(|| {
                Some((address + 5).wrapping_add_signed((code.u32().ok()? as i32).into()))
            })?,
        }
    };
    let stubs = pair
        .original
        .section("__TEXT", "__stubs")
        .map_or(0..0, |it| it.memory.clone());
    let last = run.end().saturating_sub(size);
    let offsets = match run.kind {
        RunKind::Copied => run.offset..last + 1,
        RunKind::Inserted => last.max(run.offset)..last + 1,
        RunKind::Probe | RunKind::ProvenProbe => 0..0,
    };
    let code = pair.code().context("no code")?;
    // The copy of a call to a stub may call through the stub's pointer.
    let is_a_call = |copy: u64| {
        let is_indirect = |word: u32| {
            if is_arm64 {
                word >> 10 == 0x35_8FC0
            } else {
                word as u8 == 0x15
            }
        };
        let word = pair.guarded.at(copy).and_then(|mut it| it.u32());
        target(&pair.guarded, copy).is_some() || word.is_ok_and(is_indirect)
    };
    let is_call = |&(offset, original): &(u32, u64)| {
        // On x86-64, where the opcode may be part of another instruction, the target vouches for it.
        target(&pair.original, original)
            .is_some_and(|it| functions.contains(&it) || stubs.contains(&it))
            && is_a_call(code + u64::from(offset))
    };
    let offsets = offsets.step_by(if is_arm64 { 4 } else { 1 });
    Ok(offsets
        .map(|offset| (offset, run.original_at(offset)))
        .filter(is_call)
        .collect())
}
