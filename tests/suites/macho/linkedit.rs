//! The layout of `__LINKEDIT`. dyld wants its tables aligned and apart; `codesign` and `strip` also
//! want them in one order, with no gaps.

use anyhow::{Context, Result, ensure};
use weavec_test_macho::bytes::{Cursor, part};
use weavec_test_macho::file::{File, lc};

/// The commands that hold only an offset and a size, in the order of their tables.
pub const SIMPLE_TABLES: [u32; 7] = [
    lc::CHAINED_FIXUPS,
    lc::EXPORTS_TRIE,
    lc::SPLIT_INFO,
    lc::FUNCTION_STARTS,
    lc::DATA_IN_CODE,
    lc::SIGNING_REQUIREMENTS,
    lc::CODE_SIGNATURE,
];

struct Table {
    name: String,
    offset: u32,
    size: u32,
    alignment: u32,
}

pub fn check(file: &File<'_>) -> Result<()> {
    let segment = &file.segment("__LINKEDIT").context("no __LINKEDIT")?.file;
    let mut end = segment.start as u32;
    for Table {
        name,
        offset,
        size,
        alignment,
    } in tables(file)?
    {
        if size != 0 {
            ensure!(offset % alignment == 0, "{name} is misaligned");
            let is_next = [end, end.next_multiple_of(alignment.max(8))].contains(&offset);
            ensure!(is_next, "{name} is out of place");
            end = offset.saturating_add(size);
        }
    }
    ensure!(
        u64::from(end) == segment.end,
        "its tables do not fill __LINKEDIT"
    );
    Ok(())
}

/// In the order that they must have.
fn tables(file: &File<'_>) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    let mut add = |name: &str, [offset, size]: [u32; 2], alignment| {
        let name = name.into();
        tables.push(Table {
            name,
            offset,
            size,
            alignment,
        });
    };
    for command in file.all(&[lc::DYLD_INFO, lc::DYLD_INFO_ONLY]) {
        let mut body = command.body();
        for name in ["rebase", "bind", "weak bind", "lazy bind", "export"] {
            add(&format!("the {name} table"), body.words()?, 8);
        }
    }
    let [early @ .., signature] = SIMPLE_TABLES;
    for command in early.into_iter().filter_map(|kind| file.command(kind)) {
        add(
            &format!("table {:#x}", command.kind),
            command.body().words()?,
            8,
        );
    }
    let body = |kind| Ok::<_, anyhow::Error>(file.command(kind).context("no symbol table")?.body());
    let [symbols, count, names, names_size] = body(lc::SYMTAB)?.words()?;
    let groups: [u32; 18] = body(lc::DYSYMTAB)?.words()?;
    let [
        first,
        locals,
        defined_at,
        defined,
        undefined_at,
        undefined,
        ..,
    ] = groups;
    let [
        ..,
        indirect,
        indirect_count,
        _,
        external_relocations,
        _,
        local_relocations,
    ] = groups;
    ensure!(
        [first, defined_at, undefined_at, count]
            == [0, locals, locals + defined, locals + defined + undefined],
        "the groups of symbols do not make up their table"
    );
    ensure!(
        external_relocations | local_relocations == 0,
        "it has relocations as well as fixups"
    );
    let mut indices = Cursor(part(
        file.bytes,
        indirect.into(),
        4 * u64::from(indirect_count),
    )?);
    while let Ok(index) = indices.u32() {
        let is_local_or_absolute = index >> 30 != 0;
        ensure!(
            index < count || is_local_or_absolute,
            "an indirect symbol is missing"
        );
    }
    add("the symbol table", [symbols, count.saturating_mul(16)], 8);
    add(
        "the indirect symbol table",
        [indirect, 4 * indirect_count],
        4,
    );
    add("the string table", [names, names_size], 1);
    if let Some(command) = file.command(signature) {
        add("the signature", command.body().words()?, 16);
    }
    Ok(tables)
}
