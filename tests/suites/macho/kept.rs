//! What guarding must leave as it was, but for one shift of every address.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use weavec_test_macho::exports::{self, Definition};
use weavec_test_macho::file::{File, Section, holds, lc};
use weavec_test_macho::fixups::{self, Fixup, Target};

use crate::pair::Pair;
use crate::rules;

pub fn check(pair: &Pair<'_>) -> Result<()> {
    check_commands(pair)?;
    check_names(pair)?;
    let pointers = check_fixups(pair)?;
    check_sections(pair, &pointers)
}

fn check_commands(
    Pair {
        original, guarded, ..
    }: &Pair<'_>,
) -> Result<()> {
    let header = |file: &File<'_>| [file.subtype, file.kind, file.flags];
    ensure!(header(original) == header(guarded), "the header changed");
    let commands = |file: &File<'_>, kinds: &[u32]| {
        Vec::from_iter(file.all(kinds).map(|it| it.bytes.to_vec()))
    };
    for (what, kinds) in [
        ("UUID", &[lc::UUID][..]),
        ("install name", &[lc::ID_DYLIB]),
        ("search path", &[lc::RPATH]),
        ("platform", &[lc::BUILD_VERSION, lc::VERSION_MIN_MACOSX]),
    ] {
        ensure!(
            commands(original, kinds) == commands(guarded, kinds),
            "the {what} changed"
        );
    }
    let (mut libraries, names) = (
        commands(guarded, lc::DEPENDENCIES),
        guarded.paths(lc::DEPENDENCIES)?,
    );
    libraries.pop();
    ensure!(
        libraries == commands(original, lc::DEPENDENCIES),
        "the library ordinals changed"
    );
    let is_runtime = |name: &&str| name.starts_with("@loader_path/libweavec-rt-");
    ensure!(
        names.last().is_some_and(is_runtime),
        "the last library is not the runtime"
    );
    Ok(())
}

fn check_names(
    pair @ Pair {
        original,
        guarded,
        shift,
        ..
    }: &Pair<'_>,
) -> Result<()> {
    let shifted = |addresses: Vec<u64>| Vec::from_iter(addresses.iter().map(|it| it + shift));
    ensure!(
        shifted(rules::entry_points(original)?) == rules::entry_points(guarded)?,
        "an entry point or initialiser changed"
    );
    let starts = BTreeSet::from_iter(guarded.function_starts()?);
    ensure!(
        shifted(original.function_starts()?)
            .iter()
            .all(|start| starts.contains(start)),
        "a function start is gone"
    );
    ensure!(
        shifted(data_in_code(original)?) == data_in_code(guarded)?,
        "the data in code changed"
    );

    let (before, after) = (exports::read(original)?, exports::read(guarded)?);
    ensure!(before.keys().eq(after.keys()), "the exported names changed");
    for ((name, before), after) in before.iter().zip(after.values()) {
        let is_kept = match (before.definition, after.definition) {
            (Definition::Local(old), Definition::Local(new)) => is_same_place(pair, old, new),
            (Definition::Resolved(stub, resolver), new) => {
                new == Definition::Resolved(stub + shift, resolver + shift)
            }
            (old, new) => old == new,
        };
        ensure!(
            is_kept && before.flags == after.flags,
            "the export {name} changed"
        );
    }
    let (before, after) = (original.symbols()?, guarded.symbols()?);
    ensure!(before.len() == after.len(), "the symbols changed");
    for (old, new) in before.iter().zip(after) {
        let is_kept = old.section.is_none() || is_same_place(pair, old.address, new.address);
        ensure!(
            is_kept && old.name == new.name,
            "the symbol {} changed",
            old.name
        );
    }
    Ok(())
}

/// The old header and the new one both stand for the image.
fn is_same_place(pair: &Pair<'_>, old: u64, new: u64) -> bool {
    new == old + pair.shift || (old, new) == (pair.original.base(), pair.guarded.base())
}

fn data_in_code(file: &File<'_>) -> Result<Vec<u64>> {
    let (entries, _) = file.table(lc::DATA_IN_CODE)?.as_chunks();
    let start = |entry: &[u8; 8]| file.base() + u64::from(u64::from_le_bytes(*entry) as u32);
    Ok(entries.iter().map(start).collect())
}

/// Gives the original's addresses of the pointers that dyld writes.
fn check_fixups(pair: &Pair<'_>) -> Result<BTreeSet<u64>> {
    let mut before = fixups::read(&pair.original)?;
    let mut after = fixups::read(&pair.guarded)?;
    let is_added = |it: &Fixup<'_>| {
        pair.guarded
            .segment_at(it.address)
            .is_some_and(|it| it.name.starts_with("__WEAVEC"))
    };
    after.retain(|fixup| !is_added(fixup));
    before.sort();
    after.sort();
    ensure!(before.len() == after.len(), "the number of fixups changed");
    for (old, new) in before.iter().zip(after) {
        let is_kept = match (old.target, new.target) {
            (Target::Local(old), Target::Local(new)) => is_same_place(pair, old, new),
            (old, new) => old == new,
        };
        ensure!(
            is_kept && new.address == old.address + pair.shift,
            "{old:x?} became {new:x?}"
        );
    }
    Ok(before.iter().map(|fixup| fixup.address).collect())
}

/// Objective-C's and Swift's metadata is data like any other: its pointers are fixups, and its
/// relative offsets hold because nothing moves alone.
fn check_sections(pair: &Pair<'_>, pointers: &BTreeSet<u64>) -> Result<()> {
    for segment in &pair.original.segments {
        for old in &segment.sections {
            let name = old.name;
            if matches!(name, "__unwind_info" | "__eh_frame") {
                continue;
            }
            let new = pair.guarded.section(segment.name, name);
            let new = new.with_context(|| format!("{name} is gone"))?;
            let place = old.memory.start + pair.shift..old.memory.end + pair.shift;
            ensure!(
                (&new.memory, new.holds) == (&place, old.holds),
                "{name} moved"
            );
            if is_plain_data(old) {
                let bytes = (pair.original.contents(&old.memory)?.iter())
                    .zip(pair.guarded.contents(&place)?);
                for (address, _) in old
                    .memory
                    .clone()
                    .zip(bytes)
                    .filter(|(_, (old, new))| old != new)
                {
                    let is_pointer = pointers.range(address - 7..=address).next().is_some();
                    ensure!(is_pointer, "{name} changed at {address:#x}");
                }
            }
        }
    }
    Ok(())
}

fn is_plain_data(section: &Section<'_>) -> bool {
    let others = [
        holds::ZEROES,
        holds::THREAD_ZEROES,
        holds::INITIALISER_OFFSETS,
    ];
    !section.has_code && !others.contains(&section.holds)
}
